//! Drives one operation: `advance` says what it needs next, and `absorb` takes the broker's reply.
//!
//! Limits are judged only when a reply comes. So after a long pause or outage the broker is always asked once
//! more, and something that succeeded meanwhile is never cleaned up as a failure.

use sutler_api::{LifecycleReason, Timestamp};

use super::{
    context::{Decision, Pace, Step, Turn},
    record::{Action, Doubt, Operation, Phase, Ticket},
    report,
};
use crate::{
    osb::{Inquiry, Meaning, Question, Reply},
    support::clock,
};

/// How often a fetch may fail before a bind that brought no credentials is given up for a new one.
const MOST_RECOVERY_FETCHES: u32 = 3;

/// How an operation ended. Unless it succeeded, `Operation::failure` has the words. A delete only succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Refused,
    Unreadable,
    Unknown,
    Failed,
    Expired,
}

impl Ending {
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

/// Squares a stored operation with what this process knows of it. A restart and a wake-up differ only here.
pub fn recall(operation: &mut Operation, turn: &Turn<'_>) {
    let id = operation.target.id();
    let is_unsent = (turn.memory.unsent.as_ref())
        .is_some_and(|(unsent, attempt)| unsent == id && *attempt == operation.attempts);
    match operation.phase {
        Phase::Sent if is_unsent => {
            operation.phase = Phase::Due(turn.now);
            operation.attempts = operation.attempts.saturating_sub(1);
        }
        Phase::Sent if operation.action != Action::Delete => {
            operation.doubt = Doubt::MayStillArrive
        }
        // An earlier process may have been shown the credentials, once.
        Phase::Fetching(_) if !turn.memory.polls.contains_key(id) => {
            raise_doubt(operation, Doubt::MayHaveActed)
        }
        _ => {}
    }
}

/// The operation's next step. If that is to send it, the record now says so, and must be saved first.
pub fn advance(operation: &mut Operation, turn: &mut Turn<'_>) -> Step {
    let question = match &operation.phase {
        Phase::Due(at) if turn.now < *at => return Step::WaitUntil(*at),
        Phase::Due(_) | Phase::Sent => {
            operation.phase = Phase::Sent;
            operation.attempts = operation.attempts.saturating_add(1);
            turn.memory.unsent = Some((operation.target.id().to_owned(), operation.attempts));
            let body = operation.body.clone().unwrap_or_default();
            match operation.action {
                Action::Create => Question::Create(body),
                Action::Update => Question::Update(body),
                Action::Delete => Question::Delete,
            }
        }
        _ if let Some(pace) = turn.memory.polls.get(operation.target.id())
            && turn.now < pace.at =>
        {
            return Step::WaitUntil(pace.at);
        }
        Phase::Polling(ticket) | Phase::Probing(ticket) | Phase::AwaitingCreate(ticket) => {
            Question::Poll(ticket.token.clone())
        }
        Phase::Fetching(_) | Phase::Recovering(_) => Question::Fetch,
    };
    Step::ask(Inquiry {
        question,
        target: operation.target.clone(),
        author: Some(operation.origin.author.clone()),
        confidences: operation.confidences.clone(),
    })
}

/// Advances an operation that is all that its object is doing.
pub fn work_on(operation: &mut Operation, turn: &mut Turn<'_>) -> Decision {
    let step = advance(operation, turn);
    Decision {
        step,
        verdict: report::working_on(operation),
    }
}

/// For a create that a replay has just completed: until when the unanswered original may still land,
/// and bring back what has been deleted by then.
pub fn late_create_until(create: &Operation, turn: &Turn<'_>) -> Option<Timestamp> {
    (create.doubt == Doubt::MayStillArrive).then(|| turn.after_calls_have_landed())
}

/// Takes the reply to what `advance` asked.
pub fn absorb(operation: &mut Operation, reply: &Reply, turn: &mut Turn<'_>) -> Option<Ending> {
    let mut engine = Engine {
        operation,
        reply,
        turn,
    };
    let ending = match (engine.operation.phase.clone(), engine.operation.action) {
        (Phase::Due(_), _) => None,
        (Phase::Sent, Action::Create) => engine.create_answered(),
        (Phase::Sent, Action::Update) => engine.update_answered(),
        (Phase::Sent, Action::Delete) => engine.delete_answered(),
        (Phase::Polling(ticket), Action::Delete) => engine.delete_polled(&ticket),
        (Phase::Polling(ticket), _) => engine.polled(&ticket),
        (Phase::Probing(ticket), _) => engine.probed(&ticket),
        (Phase::AwaitingCreate(ticket), _) => engine.interrupted_create_polled(&ticket),
        (Phase::Fetching(ticket), _) => engine.fetched(&ticket),
        (Phase::Recovering(failures), _) => engine.recovered(failures),
    };
    if ending.is_some() || operation.is_due() {
        turn.memory.polls.remove(operation.target.id());
    }
    ending
}

fn raise_doubt(operation: &mut Operation, doubt: Doubt) {
    operation.doubt = operation.doubt.max(doubt);
}

struct Engine<'a, 'turn> {
    operation: &'a mut Operation,
    reply: &'a Reply,
    turn: &'a mut Turn<'turn>,
}

impl Engine<'_, '_> {
    fn create_answered(&mut self) -> Option<Ending> {
        let is_replay = self.operation.doubt != Doubt::None;
        match self.reply.meaning {
            Meaning::Done if self.lacks_credentials() => self.recover(),
            Meaning::Done => Some(Ending::Succeeded),
            Meaning::Working => self.accepted(),
            Meaning::TryLater => self.retry_until_deadline(),
            Meaning::Taken if is_replay => self.ask_at_once(Phase::Probing(Ticket {
                token: None,
                since: self.turn.now,
            })),
            Meaning::Taken | Meaning::Refused => self.end(Ending::Refused, Doubt::None),
            Meaning::Unreadable => self.end(Ending::Unreadable, Doubt::MayHaveActed),
            Meaning::Unanswered => self.end(Ending::Unknown, Doubt::MayStillArrive),
            _ => self.end(Ending::Unknown, Doubt::MayHaveActed),
        }
    }

    fn update_answered(&mut self) -> Option<Ending> {
        let doubt = match self.reply.meaning {
            Meaning::Done => return Some(Ending::Succeeded),
            Meaning::Working => return self.accepted(),
            Meaning::Refused => return self.end(Ending::Refused, Doubt::None),
            Meaning::TryLater => Doubt::None,
            _ => Doubt::MayHaveActed,
        };
        if self.reply.says_unrepeatable() {
            return self.end(Ending::Failed, doubt);
        }
        raise_doubt(self.operation, doubt);
        self.retry_until_deadline()
    }

    fn delete_answered(&mut self) -> Option<Ending> {
        match (self.reply.meaning, self.operation.running_create.clone()) {
            (Meaning::Done, _) => self.deleted(Doubt::MayStillArrive),
            (Meaning::Working, _) => self.accepted(),
            (Meaning::Gone | Meaning::Blocked, Some(create)) => {
                self.operation.failure = Some(self.reply.words.clone());
                self.ask_at_once(Phase::AwaitingCreate(create))
            }
            (Meaning::Gone, None) => self.deleted(Doubt::MayStillFinish),
            _ => self.retry(self.reply.words.clone(), Timestamp::MAX),
        }
    }

    /// A poll of a create or an update.
    fn polled(&mut self, ticket: &Ticket) -> Option<Ending> {
        let is_create = self.operation.action == Action::Create;
        match self.reply.meaning {
            Meaning::Done if self.operation.target.is_binding() => {
                self.ask_at_once(Phase::Fetching(Ticket {
                    token: None,
                    since: self.turn.now,
                }))
            }
            Meaning::Done => Some(Ending::Succeeded),
            Meaning::Failed => {
                let doubt = if is_create {
                    Doubt::MayHaveActed
                } else {
                    Doubt::None
                };
                self.end_with(Ending::Failed, doubt, self.reported_failure())
            }
            // The broker may be working on it still, and finish after the clean-up.
            _ if self.is_past_limit(ticket) => {
                self.end_with(Ending::Expired, Doubt::MayStillFinish, self.limit_passed())
            }
            _ => self.ask_again(ticket),
        }
    }

    fn probed(&mut self, ticket: &Ticket) -> Option<Ending> {
        match self.reply.meaning {
            Meaning::TryLater => self.polled(ticket),
            // The first bind may have been synchronous, so the broker owes no fetch.
            Meaning::Done if self.operation.target.is_binding() => self.recover(),
            Meaning::Done | Meaning::Working | Meaning::Failed => {
                self.operation.phase = Phase::Polling(ticket.clone());
                self.polled(ticket)
            }
            _ => {
                let words = format!(
                    "the broker answered 409 to a replay, and to a poll {}",
                    self.reply.words
                );
                self.end_with(Ending::Unknown, Doubt::MayHaveActed, words)
            }
        }
    }

    fn delete_polled(&mut self, ticket: &Ticket) -> Option<Ending> {
        let failure = match self.reply.meaning {
            Meaning::Done | Meaning::Gone => return self.deleted(Doubt::MayStillArrive),
            Meaning::Failed => self.reported_failure(),
            Meaning::Refused | Meaning::NotFound => self.reply.words.clone(),
            _ if self.is_past_limit(ticket) => self.limit_passed(),
            _ => return self.ask_again(ticket),
        };
        self.retry(failure, Timestamp::MAX)
    }

    fn interrupted_create_polled(&mut self, ticket: &Ticket) -> Option<Ending> {
        match self.reply.meaning {
            Meaning::Done | Meaning::Failed | Meaning::NotFound | Meaning::Gone => {}
            _ if self.is_past_limit(ticket) => raise_doubt(self.operation, Doubt::MayStillFinish),
            _ => return self.ask_again(ticket),
        }
        self.operation.running_create = None;
        self.operation.progress = None;
        self.operation.phase = Phase::Due(self.turn.now);
        None
    }

    fn fetched(&mut self, ticket: &Ticket) -> Option<Ending> {
        match self.reply.meaning {
            Meaning::Done if self.lacks_credentials() => self.credentials_lost(),
            Meaning::Done => Some(Ending::Succeeded),
            _ if self.is_past_limit(ticket) => {
                self.end_with(Ending::Expired, Doubt::MayHaveActed, self.limit_passed())
            }
            Meaning::Unanswered | Meaning::Unclear => {
                // That may have been the one time that the credentials were shown.
                raise_doubt(self.operation, Doubt::MayHaveActed);
                self.ask_again(ticket)
            }
            _ => self.ask_again(ticket),
        }
    }

    /// The binding exists, but its credentials did not come.
    fn recover(&mut self) -> Option<Ending> {
        if self.operation.bind_terms.can_fetch {
            self.ask_at_once(Phase::Recovering(0))
        } else {
            self.credentials_lost()
        }
    }

    fn recovered(&mut self, failures: u32) -> Option<Ending> {
        match self.reply.meaning {
            Meaning::Done if self.reply.has_binding() => Some(Ending::Succeeded),
            Meaning::TryLater | Meaning::Unclear | Meaning::Unanswered
                if failures + 1 < MOST_RECOVERY_FETCHES =>
            {
                self.operation.phase = Phase::Recovering(failures + 1);
                self.pace(Timestamp::MAX)
            }
            _ => self.credentials_lost(),
        }
    }

    /// The broker has confirmed the DELETE. It is repeated later if the create's doubt is one that this
    /// confirmation `leaves_open`. Even a 200 leaves an unanswered create open: it may be about a replay,
    /// and many brokers give it for an id that they have not seen.
    fn deleted(&mut self, leaves_open: Doubt) -> Option<Ending> {
        if self.operation.doubt >= leaves_open {
            let at = self.turn.after_calls_have_landed();
            let Operation {
                target,
                confidences,
                origin,
                ..
            } = self.operation.clone();
            let repeat = Operation::new(Action::Delete, target, confidences, origin, self.turn.now);
            self.turn.repeats.push(Operation {
                phase: Phase::Due(at),
                ..repeat
            });
        }
        Some(Ending::Succeeded)
    }

    fn accepted(&mut self) -> Option<Ending> {
        let ticket = Ticket {
            token: self.reply.token(),
            since: self.turn.now,
        };
        let limit = self.limit_of(&ticket);
        self.operation.phase = Phase::Polling(ticket);
        if self.operation.action != Action::Delete {
            self.operation.failure = None;
        }
        let message = format!(
            "broker {} accepted the request for {}",
            self.operation.target.broker,
            self.operation.target.id()
        );
        self.turn.note(report::doing(self.operation), message);
        self.pace(limit)
    }

    fn ask_at_once(&mut self, phase: Phase) -> Option<Ending> {
        self.operation.phase = phase;
        self.turn.memory.polls.insert(
            self.operation.target.id().to_owned(),
            Pace::first(self.turn.now),
        );
        None
    }

    fn ask_again(&mut self, ticket: &Ticket) -> Option<Ending> {
        self.operation.progress = Some(self.reply.words.clone()).filter(|words| !words.is_empty());
        self.pace(self.limit_of(ticket))
    }

    fn pace(&mut self, limit: Timestamp) -> Option<Ending> {
        let (now, backoff) = (self.turn.now, self.turn.settings.poll);
        let pace = self
            .turn
            .memory
            .polls
            .entry(self.operation.target.id().to_owned())
            .or_insert(Pace::first(now));
        // `Retry-After: 0` must not make a tight loop.
        let delay = self
            .reply
            .retry_after
            .map_or(backoff.plain(pace.count), |asked| {
                asked.max(backoff.plain(0))
            });
        pace.at = clock::after(now, delay).min(limit);
        pace.count = pace.count.saturating_add(1);
        None
    }

    fn retry_until_deadline(&mut self) -> Option<Ending> {
        let length = self.turn.settings.operation_deadline;
        let deadline = clock::after(self.operation.started_at, length);
        if self.turn.now >= deadline {
            let words = format!(
                "gave up after retrying for {length:?}; {}",
                self.reply.words
            );
            return self.end_with(Ending::Expired, Doubt::None, words);
        }
        self.retry(self.reply.words.clone(), deadline)
    }

    fn retry(&mut self, failure: String, latest: Timestamp) -> Option<Ending> {
        let backoff = self
            .turn
            .settings
            .retry
            .delay(self.operation.attempts.saturating_sub(1));
        let at = self
            .turn
            .after(backoff.max(self.reply.retry_after.unwrap_or_default()));
        self.turn.warn(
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
        let expects_them = operation.doubt != Doubt::None || operation.bind_terms.needs_credentials;
        operation.target.is_binding() && expects_them && !self.reply.has_binding()
    }

    fn credentials_lost(&mut self) -> Option<Ending> {
        let words = "the broker has made the binding, but does not show its credentials";
        self.end_with(Ending::Unknown, Doubt::MayHaveActed, words.to_owned())
    }

    fn end(&mut self, ending: Ending, doubt: Doubt) -> Option<Ending> {
        self.end_with(ending, doubt, self.reply.words.clone())
    }

    /// Leaves the operation off the wire, so that its doubt alone says whether clean-up is owed.
    fn end_with(&mut self, ending: Ending, doubt: Doubt, failure: String) -> Option<Ending> {
        raise_doubt(self.operation, doubt);
        self.operation.phase = Phase::Due(self.turn.now);
        self.operation.failure = Some(failure);
        Some(ending)
    }

    fn limit_of(&self, ticket: &Ticket) -> Timestamp {
        clock::after(ticket.since, self.turn.polling_limit())
    }

    fn is_past_limit(&self, ticket: &Ticket) -> bool {
        self.turn.now >= self.limit_of(ticket)
    }

    fn limit_passed(&self) -> String {
        let passed = format!(
            "the polling limit of {:?} passed",
            self.turn.polling_limit()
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
