//! Drives one operation: `advance` says what it needs next, and `apply_reply` takes the broker's reply.
//!
//! Limits are judged only when a reply comes. So after a long pause or outage the broker is always asked once
//! more, and something that succeeded meanwhile is never cleaned up as a failure.

mod deletion;

use sutler_api::{LifecycleReason, Timestamp};

use super::{
    context::{Context, Decision, Schedule, Step},
    record::{Action, Operation, PendingOperation, Phase, Uncertainty},
    report,
};
use crate::{
    osb::{BrokerRequest, Meaning, Reply, RequestKind},
    support::clock,
};

/// How often a fetch may fail before a bind that brought no credentials is given up for a new one.
const MOST_RECOVERY_FETCHES: u32 = 3;

/// How an operation ended. Unless it succeeded, `Operation::failure` has the words. A delete only succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Succeeded,
    Refused,
    Unreadable,
    Unknown,
    Failed,
    Expired,
}

impl Completion {
    pub fn reason(self) -> LifecycleReason {
        match self {
            Self::Refused => LifecycleReason::BrokerRefused,
            Self::Unreadable => LifecycleReason::MalformedReply,
            Self::Failed => LifecycleReason::OperationFailed,
            Self::Expired => LifecycleReason::DeadlineExceeded,
            Self::Unknown | Self::Succeeded => LifecycleReason::OutcomeUnknown,
        }
    }
}

/// Reconciles a stored operation with what this process knows of it. A restart and a wake-up differ only here.
pub fn resume(operation: &mut Operation, context: &Context<'_>) {
    let id = operation.target.id();
    let is_unsent = (context.transient.unsent.as_ref())
        .is_some_and(|(unsent, attempt)| unsent == id && *attempt == operation.attempts);
    match operation.phase {
        Phase::Sent if is_unsent => {
            operation.phase = Phase::Due(context.now);
            operation.attempts = operation.attempts.saturating_sub(1);
        }
        Phase::Sent if operation.action != Action::Delete => {
            operation.doubt = Uncertainty::MayStillArrive
        }
        // An earlier process may have been shown the credentials, once.
        Phase::Fetching(_) if !context.transient.polls.contains_key(id) => {
            raise_doubt(operation, Uncertainty::MayHaveActed)
        }
        _ => {}
    }
}

/// The operation's next step. If that is to send it, the record now says so, and must be saved first.
pub fn advance(operation: &mut Operation, context: &mut Context<'_>) -> Step {
    let kind = match &operation.phase {
        Phase::Due(at) if context.now < *at => return Step::WaitUntil(*at),
        Phase::Due(_) | Phase::Sent => {
            operation.phase = Phase::Sent;
            operation.attempts = operation.attempts.saturating_add(1);
            context.transient.unsent = Some((operation.target.id().to_owned(), operation.attempts));
            let body = operation.body.clone().unwrap_or_default();
            match operation.action {
                Action::Create => RequestKind::Create(body),
                Action::Update => RequestKind::Update(body),
                Action::Delete => RequestKind::Delete,
            }
        }
        _ if let Some(schedule) = context.transient.polls.get(operation.target.id())
            && context.now < schedule.at =>
        {
            return Step::WaitUntil(schedule.at);
        }
        Phase::Polling(pending)
        | Phase::PollingAfterConflict(pending)
        | Phase::AwaitingCreate(pending) => RequestKind::Poll(pending.token.clone()),
        Phase::Fetching(_) | Phase::RefetchingCredentials(_) | Phase::CheckingAbsence => {
            RequestKind::Fetch
        }
        Phase::CheckingInstance => RequestKind::FetchInstance,
        Phase::CheckingBroker => RequestKind::Catalog,
    };
    Step::call(BrokerRequest {
        kind,
        target: operation.target.clone(),
        author: Some(operation.origin.author.clone()),
        sensitive_values: operation.sensitive_values.clone(),
    })
}

/// Advances an operation that is all that its object is doing.
pub fn work_on(operation: &mut Operation, context: &mut Context<'_>) -> Decision {
    let step = advance(operation, context);
    Decision {
        step,
        summary: report::working_on(operation),
    }
}

/// For a create that a replay has just completed: until when the unanswered original may still land,
/// and bring back what has been deleted by then.
pub fn late_create_until(create: &Operation, context: &Context<'_>) -> Option<Timestamp> {
    (create.doubt == Uncertainty::MayStillArrive).then(|| context.after_calls_have_landed())
}

/// Takes the reply to what `advance` asked.
pub fn apply_reply(
    operation: &mut Operation,
    reply: &Reply,
    context: &mut Context<'_>,
) -> Option<Completion> {
    if operation.phase == Phase::Sent && may_be_about_catalog(operation, reply) {
        context.stale_catalog = Some(operation.target.broker.clone());
    }
    if reply.status.is_none() {
        context.silent_broker = Some(operation.target.broker.clone());
    }
    if reply.meaning == Meaning::Done && !reply.words.is_empty() {
        operation.last_message = Some(reply.words.clone());
    }
    if !reply.warnings.is_empty() {
        let is_new = |warning: &&String| !operation.warnings.contains(warning);
        for warning in reply.warnings.iter().filter(is_new) {
            context.warn(LifecycleReason::BrokerWarning, warning);
        }
        operation.warnings.clone_from(&reply.warnings);
    }
    let mut engine = Engine {
        operation,
        reply,
        context,
    };
    let completion = match (engine.operation.phase.clone(), engine.operation.action) {
        (Phase::Due(_), _) => None,
        (Phase::Sent, Action::Create) => engine.create_answered(),
        (Phase::Sent, Action::Update) => engine.update_answered(),
        (Phase::Sent, Action::Delete) => engine.delete_answered(),
        (Phase::Polling(pending), Action::Delete) => engine.delete_polled(&pending),
        (Phase::Polling(pending), _) => engine.polled(&pending),
        (Phase::PollingAfterConflict(pending), _) => engine.probed(&pending),
        (Phase::AwaitingCreate(pending), _) => engine.interrupted_create_polled(&pending),
        (Phase::Fetching(pending), _) => engine.fetched(&pending),
        (Phase::RefetchingCredentials(failures), _) => engine.recovered(failures),
        (Phase::CheckingInstance, _) => engine.instance_checked(),
        (Phase::CheckingBroker, _) => engine.broker_checked(),
        (Phase::CheckingAbsence, _) => engine.absence_checked(),
    };
    if completion.is_some() || operation.is_due() {
        context.transient.polls.remove(operation.target.id());
    }
    completion
}

/// A plan or version that the broker no longer offers has no status of its own: brokers answer 400, 422 or 500.
fn may_be_about_catalog(operation: &Operation, reply: &Reply) -> bool {
    let is_refused = reply.meaning == Meaning::Refused;
    is_refused && operation.action != Action::Delete
        || operation.attempts == 1 && (is_refused || reply.status == Some(500))
}

fn raise_doubt(operation: &mut Operation, doubt: Uncertainty) {
    operation.doubt = operation.doubt.max(doubt);
}

struct Engine<'a, 'context> {
    operation: &'a mut Operation,
    reply: &'a Reply,
    context: &'a mut Context<'context>,
}

impl Engine<'_, '_> {
    fn create_answered(&mut self) -> Option<Completion> {
        let is_replay = self.operation.doubt != Uncertainty::None;
        match self.reply.meaning {
            Meaning::Done if self.lacks_credentials() => self.recover(),
            Meaning::Done => Some(Completion::Succeeded),
            Meaning::Working => self.accepted(),
            Meaning::TryLater => self.retry_until_deadline(),
            Meaning::Conflict if is_replay => {
                self.poll_at_once(Phase::PollingAfterConflict(PendingOperation {
                    token: None,
                    since: self.context.now,
                }))
            }
            Meaning::Conflict | Meaning::Refused => {
                self.end(Completion::Refused, Uncertainty::None)
            }
            Meaning::Unreadable => self.end(Completion::Unreadable, Uncertainty::MayHaveActed),
            Meaning::Unanswered => self.end(Completion::Unknown, Uncertainty::MayStillArrive),
            _ => self.end(Completion::Unknown, Uncertainty::MayHaveActed),
        }
    }

    fn update_answered(&mut self) -> Option<Completion> {
        let doubt = match self.reply.meaning {
            Meaning::Done => return Some(Completion::Succeeded),
            Meaning::Working => return self.accepted(),
            Meaning::Refused => return self.end(Completion::Refused, Uncertainty::None),
            Meaning::TryLater => Uncertainty::None,
            _ => Uncertainty::MayHaveActed,
        };
        if self.reply.says_unrepeatable() {
            return self.end(Completion::Failed, doubt);
        }
        raise_doubt(self.operation, doubt);
        self.retry_until_deadline()
    }

    /// A poll of a create or an update.
    fn polled(&mut self, pending: &PendingOperation) -> Option<Completion> {
        let is_create = self.operation.action == Action::Create;
        match self.reply.meaning {
            Meaning::Done if self.operation.target.is_binding() => {
                self.poll_at_once(Phase::Fetching(PendingOperation {
                    token: None,
                    since: self.context.now,
                }))
            }
            Meaning::Done => Some(Completion::Succeeded),
            Meaning::Failed => {
                let doubt = if is_create {
                    Uncertainty::MayHaveActed
                } else {
                    Uncertainty::None
                };
                self.end_with(Completion::Failed, doubt, self.reported_failure())
            }
            // The broker may be working on it still, and finish after the clean-up.
            _ if self.is_past_limit(pending) => self.end_with(
                Completion::Expired,
                Uncertainty::MayStillFinish,
                self.limit_passed(),
            ),
            _ => self.poll_again(pending),
        }
    }

    fn probed(&mut self, pending: &PendingOperation) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::TryLater => self.polled(pending),
            // The first bind may have been synchronous, so the broker owes no fetch.
            Meaning::Done if self.operation.target.is_binding() => self.recover(),
            Meaning::Done | Meaning::Working | Meaning::Failed => {
                self.operation.phase = Phase::Polling(pending.clone());
                self.polled(pending)
            }
            _ => {
                let words = format!(
                    "the broker answered 409 to a replay, and to a poll {}",
                    self.reply.words
                );
                self.end_with(Completion::Unknown, Uncertainty::MayHaveActed, words)
            }
        }
    }

    fn fetched(&mut self, pending: &PendingOperation) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::Done if self.lacks_credentials() => self.credentials_lost(),
            Meaning::Done => Some(Completion::Succeeded),
            _ if self.is_past_limit(pending) => self.end_with(
                Completion::Expired,
                Uncertainty::MayHaveActed,
                self.limit_passed(),
            ),
            Meaning::Unanswered | Meaning::Unclear => {
                // That may have been the one time that the credentials were shown.
                raise_doubt(self.operation, Uncertainty::MayHaveActed);
                self.poll_again(pending)
            }
            _ => self.poll_again(pending),
        }
    }

    /// The binding exists, but its credentials did not come.
    fn recover(&mut self) -> Option<Completion> {
        if self.operation.bind_terms.can_fetch {
            self.poll_at_once(Phase::RefetchingCredentials(0))
        } else {
            self.credentials_lost()
        }
    }

    fn recovered(&mut self, failures: u32) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::Done if self.reply.has_binding() => Some(Completion::Succeeded),
            Meaning::TryLater | Meaning::Unclear | Meaning::Unanswered
                if failures + 1 < MOST_RECOVERY_FETCHES =>
            {
                self.operation.phase = Phase::RefetchingCredentials(failures + 1);
                self.schedule(Timestamp::MAX)
            }
            _ => self.credentials_lost(),
        }
    }

    fn accepted(&mut self) -> Option<Completion> {
        let pending = PendingOperation {
            token: self.reply.token(),
            since: self.context.now,
        };
        let limit = self.limit_of(&pending);
        self.operation.phase = Phase::Polling(pending);
        self.operation.progress = Some(self.reply.words.clone()).filter(|words| !words.is_empty());
        if self.operation.action != Action::Delete {
            self.operation.failure = None;
        }
        let message = format!(
            "broker {} accepted the request for {}",
            self.operation.target.broker,
            self.operation.target.id()
        );
        self.context.note(report::doing(self.operation), message);
        self.schedule(limit)
    }

    fn poll_at_once(&mut self, phase: Phase) -> Option<Completion> {
        self.operation.phase = phase;
        self.context.transient.polls.insert(
            self.operation.target.id().to_owned(),
            Schedule::first(self.context.now),
        );
        None
    }

    fn poll_again(&mut self, pending: &PendingOperation) -> Option<Completion> {
        self.operation.progress = Some(self.reply.words.clone()).filter(|words| !words.is_empty());
        self.schedule(self.limit_of(pending))
    }

    fn poll_schedule(&mut self) -> &mut Schedule {
        let polls = &mut self.context.transient.polls;
        (polls.entry(self.operation.target.id().to_owned()))
            .or_insert(Schedule::first(self.context.now))
    }

    fn schedule(&mut self, limit: Timestamp) -> Option<Completion> {
        let (now, backoff) = (self.context.now, self.context.settings.poll);
        let retry_after = self.reply.retry_after;
        let schedule = self.poll_schedule();
        // `Retry-After: 0` must not make a tight loop.
        let delay = retry_after.map_or(backoff.plain(schedule.count), |asked| {
            asked.max(backoff.plain(0))
        });
        schedule.at = clock::after(now, delay).min(limit);
        schedule.count = schedule.count.saturating_add(1);
        None
    }

    fn retry_until_deadline(&mut self) -> Option<Completion> {
        let length = self.context.settings.operation_deadline;
        let deadline = clock::after(self.operation.started_at, length);
        if self.context.now >= deadline {
            let words = format!(
                "gave up after retrying for {length:?}; {}",
                self.reply.words
            );
            return self.end_with(Completion::Expired, Uncertainty::None, words);
        }
        self.retry(self.reply.words.clone(), deadline)
    }

    fn retry(&mut self, failure: String, latest: Timestamp) -> Option<Completion> {
        let backoff = self
            .context
            .settings
            .retry
            .delay(self.operation.attempts.saturating_sub(1));
        let at = self
            .context
            .after(backoff.max(self.reply.retry_after.unwrap_or_default()));
        self.context.warn(
            LifecycleReason::Retrying,
            format!("{}: {failure}", report::type_of(self.operation)),
        );
        self.operation.phase = Phase::Due(at.min(latest));
        self.operation.failure = Some(failure);
        self.operation.progress = None;
        None
    }

    /// Some services have no credentials, but a broker may also have shown them once already.
    fn lacks_credentials(&self) -> bool {
        let operation = &self.operation;
        let expects_them =
            operation.doubt != Uncertainty::None || operation.bind_terms.needs_credentials;
        operation.target.is_binding() && expects_them && !self.reply.has_binding()
    }

    fn credentials_lost(&mut self) -> Option<Completion> {
        let words = "the broker has made the binding, but does not show its credentials";
        self.end_with(
            Completion::Unknown,
            Uncertainty::MayHaveActed,
            words.to_owned(),
        )
    }

    fn end(&mut self, completion: Completion, doubt: Uncertainty) -> Option<Completion> {
        self.end_with(completion, doubt, self.reply.words.clone())
    }

    /// Leaves the operation not in flight, so that its doubt alone says whether clean-up is owed.
    fn end_with(
        &mut self,
        completion: Completion,
        doubt: Uncertainty,
        failure: String,
    ) -> Option<Completion> {
        raise_doubt(self.operation, doubt);
        self.operation.phase = Phase::Due(self.context.now);
        self.operation.failure = Some(failure);
        Some(completion)
    }

    fn limit_of(&self, pending: &PendingOperation) -> Timestamp {
        clock::after(pending.since, self.context.polling_limit())
    }

    fn is_past_limit(&self, pending: &PendingOperation) -> bool {
        self.context.now >= self.limit_of(pending)
    }

    fn limit_passed(&self) -> String {
        let passed = format!(
            "the polling limit of {:?} passed",
            self.context.polling_limit()
        );
        match self.reply.words.as_str() {
            "" => passed,
            words => format!("{passed}; the last word was: {words}"),
        }
    }

    fn reported_failure(&self) -> String {
        match self.reply.words.as_str() {
            "" => "the broker reports that the operation failed".to_owned(),
            words => format!("the broker reports that the operation failed: {words}"),
        }
    }
}
