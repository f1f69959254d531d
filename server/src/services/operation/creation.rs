//! Provisioning, binding and rotating: attempts under one id at a time, with clean-up between them.

use sutler_api::{JsonObject, LifecycleReason, ManagementPolicy, Timestamp};

use super::{
    attempts::{AfterCleanup, Attempt, Creation, FailedAttempts},
    context::{Context, Decision, barred},
    engine::{self, Completion},
    record::{Action, BindTerms, Failure, Operation, Phase, RetryWhen},
    report,
};
use crate::{
    core::controller::StatusSummary,
    osb::{Reply, SensitiveValues, Target},
};

/// How many creates may end in an unknown outcome before the server stops.
const MOST_UNKNOWN_OUTCOMES: u32 = 3;

/// What the spec asks to have created. The id in its target is yet to be replaced by a new one.
pub struct CreateRequest<T> {
    pub target: Target,
    pub body: JsonObject,
    pub sensitive_values: SensitiveValues,
    pub bind_terms: BindTerms,
    pub wanted: T,
}

impl<T> CreateRequest<T> {
    fn is_same_request(&self, operation: &Operation) -> bool {
        // An earlier release put less in `context`, and no edit changes it.
        let asked = |body: &JsonObject| {
            let mut body = body.clone();
            body.remove("context");
            body
        };
        operation.body.as_ref().map(asked) == Some(asked(&self.body))
            && self
                .target
                .clone()
                .with_id(operation.target.id().to_owned())
                == operation.target
    }
}

/// The next step. `create_request` gives what the spec asks for now, or what to report if nothing is to be created.
pub fn advance<T>(
    creation: &mut Creation<T>,
    create_request: impl Fn(&Context<'_>) -> Result<CreateRequest<T>, Decision>,
    context: &mut Context<'_>,
) -> Decision {
    follow_edit(creation, &create_request, context);
    let failed_attempts = match creation {
        Creation::NotStarted => None,
        Creation::Retrying(failed_attempts) => Some(&*failed_attempts),
        Creation::Running(attempt) => return engine::work_on(&mut attempt.operation, context),
        Creation::CleaningUp(deletion, after_cleanup) => {
            return advance_clean_up(deletion, after_cleanup, context);
        }
        Creation::Stalled { failure, target } => return stalled(failure, target),
        Creation::StalledInDoubt(attempt, failure) => {
            return stalled(failure, &attempt.operation.target);
        }
    };
    let mut attempt = match create_request(context) {
        Ok(create_request) => start(create_request, failed_attempts, context),
        Err(decision) => return decision,
    };
    let decision = engine::work_on(&mut attempt.operation, context);
    *creation = Creation::Running(Box::new(attempt));
    decision
}

/// Takes a reply about the id in play. Gives the attempt back if it has succeeded.
pub fn apply_reply<T>(
    creation: &mut Creation<T>,
    reply: &Reply,
    context: &mut Context<'_>,
) -> Option<Attempt<T>> {
    let completion = engine::apply_reply(creation.active_mut()?, reply, context)?;
    *creation = match std::mem::take(creation) {
        Creation::Running(attempt) if completion == Completion::Succeeded => return Some(*attempt),
        Creation::Running(attempt) => fail(attempt, completion, reply, context),
        Creation::CleaningUp(deletion, after_cleanup) => {
            context.note(
                LifecycleReason::CleanedUp,
                format!("the broker confirms that {} is gone", deletion.target.id()),
            );
            go_on(after_cleanup, deletion.target)
        }
        settled => settled,
    };
    None
}

/// Lifts a stall, with the next attempt due `at`.
pub fn try_again<T>(creation: &mut Creation<T>, at: Timestamp) {
    *creation = match std::mem::take(creation) {
        Creation::Stalled { failure, .. } => Creation::Retrying(FailedAttempts {
            count: 0,
            last: failure,
            not_before: Some(at),
        }),
        Creation::StalledInDoubt(mut attempt, _) => {
            attempt.operation.started_at = at;
            attempt.operation.phase = Phase::Due(at);
            Creation::Running(attempt)
        }
        unchanged => unchanged,
    };
}

/// An edit lifts a stall, and replaces an attempt that the broker is not working on.
fn follow_edit<T>(
    creation: &mut Creation<T>,
    create_request: impl Fn(&Context<'_>) -> Result<CreateRequest<T>, Decision>,
    context: &Context<'_>,
) {
    let is_old = |generation| generation != context.generation();
    *creation = match std::mem::take(creation) {
        Creation::Stalled { failure, .. }
        | Creation::Retrying(FailedAttempts { last: failure, .. })
            if is_old(failure.generation) =>
        {
            Creation::NotStarted
        }
        Creation::StalledInDoubt(attempt, failure) if is_old(failure.generation) => {
            renew(attempt, create_request(context).ok(), context)
        }
        Creation::Running(attempt)
            if is_old(attempt.operation.origin.generation) && attempt.operation.is_due()
                || attempt.operation.phase == Phase::Sent
                    && !context.allows(ManagementPolicy::Create) =>
        {
            renew(attempt, create_request(context).ok(), context)
        }
        unchanged => unchanged,
    };
}

fn renew<T>(
    mut attempt: Box<Attempt<T>>,
    create_request: Option<CreateRequest<T>>,
    context: &Context<'_>,
) -> Creation<T> {
    let Some(create_request) =
        create_request.filter(|create_request| create_request.is_same_request(&attempt.operation))
    else {
        return clean_up(&attempt.operation, AfterCleanup::StartOver, context);
    };
    attempt.wanted = create_request.wanted;
    attempt.lost_ids = 0;
    attempt.operation.origin = context.origin();
    attempt.operation.started_at = context.now;
    attempt.operation.phase = Phase::Due(context.now);
    Creation::Running(attempt)
}

fn start<T>(
    create_request: CreateRequest<T>,
    failed_attempts: Option<&FailedAttempts>,
    context: &Context<'_>,
) -> Attempt<T> {
    let lost_ids = failed_attempts.map_or(0, |failed_attempts| failed_attempts.count);
    let target = context.with_new_id(create_request.target, lost_ids);
    let mut operation = Operation::new(
        Action::Create,
        target,
        create_request.sensitive_values,
        context.origin(),
        context.now,
    );
    operation.body = Some(create_request.body);
    operation.bind_terms = create_request.bind_terms;
    if let Some(failed_attempts) = failed_attempts {
        operation.attempts = lost_ids;
        operation.failure = Some(failed_attempts.last.words.clone());
        let due = context.after(context.settings.retry.delay(lost_ids.saturating_sub(1)));
        operation.phase = Phase::Due(due.max(failed_attempts.not_before.unwrap_or(due)));
    }
    Attempt {
        operation,
        wanted: create_request.wanted,
        lost_ids,
    }
}

fn fail<T>(
    attempt: Box<Attempt<T>>,
    completion: Completion,
    reply: &Reply,
    context: &mut Context<'_>,
) -> Creation<T> {
    let operation = &attempt.operation;
    let words = operation.failure.clone().unwrap_or_default();
    context.warn(
        completion.reason(),
        format!("{}: {words}", report::type_of(operation)),
    );
    let sent_version = (operation.body.as_ref())
        .and_then(|body| body.get("maintenance_info")?["version"].as_str());
    let mut failure = Failure {
        reason: completion.reason(),
        words,
        generation: operation.origin.generation,
        cure: (reply.says_version_conflict())
            .then(|| RetryWhen::OtherVersion(sent_version.map(str::to_owned))),
    };
    let count = attempt.lost_ids + 1;
    let after_cleanup = match completion {
        Completion::Unreadable => return Creation::StalledInDoubt(attempt, failure),
        Completion::Unknown if count < MOST_UNKNOWN_OUTCOMES => {
            AfterCleanup::Retry(FailedAttempts {
                count,
                last: failure,
                not_before: reply.retry_after.map(|delay| context.after(delay)),
            })
        }
        Completion::Unknown => {
            failure.words = format!(
                "{count} attempts ended with an unknown outcome; last time, {}",
                failure.words
            );
            AfterCleanup::Stall(failure)
        }
        _ => AfterCleanup::Stall(failure),
    };
    clean_up(operation, after_cleanup, context)
}

fn clean_up<T>(
    create: &Operation,
    after_cleanup: AfterCleanup,
    context: &Context<'_>,
) -> Creation<T> {
    match create.deletion(&create.origin, context.now) {
        Some(deletion) => Creation::CleaningUp(Box::new(deletion), after_cleanup),
        None => go_on(after_cleanup, create.target.clone()),
    }
}

fn go_on<T>(after_cleanup: AfterCleanup, target: Target) -> Creation<T> {
    match after_cleanup {
        AfterCleanup::StartOver => Creation::NotStarted,
        AfterCleanup::Retry(failed_attempts) => Creation::Retrying(failed_attempts),
        AfterCleanup::Stall(failure) => Creation::Stalled { failure, target },
    }
}

fn advance_clean_up(
    deletion: &mut Operation,
    after_cleanup: &AfterCleanup,
    context: &mut Context<'_>,
) -> Decision {
    let why = match after_cleanup {
        AfterCleanup::StartOver => "an edit replaced a create that may have arrived",
        AfterCleanup::Retry(FailedAttempts { last: failure, .. })
        | AfterCleanup::Stall(failure) => &failure.words,
    };
    if !context.allows(ManagementPolicy::Delete) {
        let barred = barred(
            &format!("cleaning up {}", deletion.target.id()),
            ManagementPolicy::Delete,
        );
        return Decision::stalled(LifecycleReason::BarredByPolicy, format!("{why}; {barred}"));
    }
    let step = engine::advance(deletion, context);
    let message = format!(
        "{why}; deleting what that may have left: {}",
        report::progress_of(deletion)
    );
    Decision {
        step,
        summary: StatusSummary::reconciling(false, LifecycleReason::CleaningUp, message),
    }
}

fn stalled(failure: &Failure, target: &Target) -> Decision {
    let cure = if target.is_binding() {
        "raise spec.rotationRequests"
    } else {
        "change the spec or raise spec.updateRequests"
    };
    Decision::stalled(
        failure.reason,
        format!("{} (to try again, {cure})", failure.words),
    )
}
