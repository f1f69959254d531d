//! Provisioning, binding and rotating: attempts under one id at a time, with clean-up between them.

use sutler_api::{JsonObject, LifecycleReason, ManagementPolicy};

use super::{
    attempts::{Attempt, Creation, Losses, Sequel},
    context::{Decision, Turn, barred},
    engine::{self, Ending},
    record::{Action, BindTerms, Operation, Phase, Setback},
    report,
};
use crate::{
    core::controller::Verdict,
    osb::{Confidences, Reply, Target},
};

/// How many creates may end in an unknown outcome before the server stops.
const MOST_LOST_IDS: u32 = 3;

/// What the spec asks to have created. The id in its target is yet to be replaced by a new one.
pub struct Order<T> {
    pub target: Target,
    pub body: JsonObject,
    pub confidences: Confidences,
    pub bind_terms: BindTerms,
    pub wanted: T,
}

impl<T> Order<T> {
    fn is_same_request(&self, operation: &Operation) -> bool {
        operation.body.as_ref() == Some(&self.body)
            && self
                .target
                .clone()
                .with_id(operation.target.id().to_owned())
                == operation.target
    }
}

/// The next step. `order` gives what the spec asks for now, or what to report if nothing is to be created.
pub fn advance<T>(
    creation: &mut Creation<T>,
    order: impl Fn(&Turn<'_>) -> Result<Order<T>, Decision>,
    turn: &mut Turn<'_>,
) -> Decision {
    follow_edit(creation, &order, turn);
    let losses = match creation {
        Creation::NotStarted => None,
        Creation::Retrying(losses) => Some(&*losses),
        Creation::Running(attempt) => return engine::work_on(&mut attempt.operation, turn),
        Creation::CleaningUp(deletion, sequel) => return advance_clean_up(deletion, sequel, turn),
        Creation::Stalled { setback, target } => return stalled(setback, target),
        Creation::StalledInDoubt(attempt, setback) => {
            return stalled(setback, &attempt.operation.target);
        }
    };
    let mut attempt = match order(turn) {
        Ok(order) => start(order, losses, turn),
        Err(decision) => return decision,
    };
    let decision = engine::work_on(&mut attempt.operation, turn);
    *creation = Creation::Running(Box::new(attempt));
    decision
}

/// Takes a reply about the id in play. Gives the attempt back if it has succeeded.
pub fn absorb<T>(
    creation: &mut Creation<T>,
    reply: &Reply,
    turn: &mut Turn<'_>,
) -> Option<Attempt<T>> {
    let ending = engine::absorb(creation.active_mut()?, reply, turn)?;
    *creation = match std::mem::take(creation) {
        Creation::Running(attempt) if ending == Ending::Succeeded => return Some(*attempt),
        Creation::Running(attempt) => fail(attempt, ending, reply, turn),
        Creation::CleaningUp(deletion, sequel) => {
            turn.note(
                LifecycleReason::CleanedUp,
                format!("the broker confirms that {} is gone", deletion.target.id()),
            );
            go_on(sequel, deletion.target)
        }
        settled => settled,
    };
    None
}

/// An edit lifts a stall, and replaces an attempt that the broker is not working on.
fn follow_edit<T>(
    creation: &mut Creation<T>,
    order: impl Fn(&Turn<'_>) -> Result<Order<T>, Decision>,
    turn: &Turn<'_>,
) {
    let is_old = |generation| generation != turn.generation();
    *creation = match std::mem::take(creation) {
        Creation::Stalled { setback, .. } | Creation::Retrying(Losses { last: setback, .. })
            if is_old(setback.generation) =>
        {
            Creation::NotStarted
        }
        Creation::StalledInDoubt(attempt, setback) if is_old(setback.generation) => {
            renew(attempt, order(turn).ok(), turn)
        }
        Creation::Running(attempt)
            if is_old(attempt.operation.origin.generation) && attempt.operation.is_due()
                || attempt.operation.phase == Phase::Sent
                    && !turn.allows(ManagementPolicy::Create) =>
        {
            renew(attempt, order(turn).ok(), turn)
        }
        unchanged => unchanged,
    };
}

fn renew<T>(mut attempt: Box<Attempt<T>>, order: Option<Order<T>>, turn: &Turn<'_>) -> Creation<T> {
    let Some(order) = order.filter(|order| order.is_same_request(&attempt.operation)) else {
        return clean_up(&attempt.operation, Sequel::StartOver, turn);
    };
    attempt.wanted = order.wanted;
    attempt.lost_ids = 0;
    attempt.operation.origin = turn.origin();
    attempt.operation.started_at = turn.now;
    attempt.operation.phase = Phase::Due(turn.now);
    Creation::Running(attempt)
}

fn start<T>(order: Order<T>, losses: Option<&Losses>, turn: &Turn<'_>) -> Attempt<T> {
    let lost_ids = losses.map_or(0, |losses| losses.count);
    let target = turn.with_new_id(order.target, lost_ids);
    let mut operation = Operation::new(
        Action::Create,
        target,
        order.confidences,
        turn.origin(),
        turn.now,
    );
    operation.body = Some(order.body);
    operation.bind_terms = order.bind_terms;
    if let Some(losses) = losses {
        operation.attempts = lost_ids;
        operation.failure = Some(losses.last.words.clone());
        let due = turn.after(turn.settings.retry.delay(lost_ids.saturating_sub(1)));
        operation.phase = Phase::Due(due.max(losses.not_before.unwrap_or(due)));
    }
    Attempt {
        operation,
        wanted: order.wanted,
        lost_ids,
    }
}

fn fail<T>(
    attempt: Box<Attempt<T>>,
    ending: Ending,
    reply: &Reply,
    turn: &mut Turn<'_>,
) -> Creation<T> {
    let operation = &attempt.operation;
    let words = operation.failure.clone().unwrap_or_default();
    turn.warn(
        ending.reason(),
        format!("{}: {words}", report::type_of(operation)),
    );
    let mut setback = Setback {
        reason: ending.reason(),
        words,
        generation: operation.origin.generation,
    };
    let count = attempt.lost_ids + 1;
    let sequel = match ending {
        Ending::Unreadable => return Creation::StalledInDoubt(attempt, setback),
        Ending::Unknown if count < MOST_LOST_IDS => Sequel::Retry(Losses {
            count,
            last: setback,
            not_before: reply.retry_after.map(|delay| turn.after(delay)),
        }),
        Ending::Unknown => {
            setback.words = format!(
                "{count} attempts ended with an unknown outcome; last time, {}",
                setback.words
            );
            Sequel::Stall(setback)
        }
        _ => Sequel::Stall(setback),
    };
    clean_up(operation, sequel, turn)
}

fn clean_up<T>(create: &Operation, sequel: Sequel, turn: &Turn<'_>) -> Creation<T> {
    match create.deletion(&create.origin, turn.now) {
        Some(deletion) => Creation::CleaningUp(Box::new(deletion), sequel),
        None => go_on(sequel, create.target.clone()),
    }
}

fn go_on<T>(sequel: Sequel, target: Target) -> Creation<T> {
    match sequel {
        Sequel::StartOver => Creation::NotStarted,
        Sequel::Retry(losses) => Creation::Retrying(losses),
        Sequel::Stall(setback) => Creation::Stalled { setback, target },
    }
}

fn advance_clean_up(deletion: &mut Operation, sequel: &Sequel, turn: &mut Turn<'_>) -> Decision {
    let why = match sequel {
        Sequel::StartOver => "an edit replaced a create that may have arrived",
        Sequel::Retry(Losses { last: setback, .. }) | Sequel::Stall(setback) => &setback.words,
    };
    if !turn.allows(ManagementPolicy::Delete) {
        let barred = barred(
            &format!("cleaning up {}", deletion.target.id()),
            ManagementPolicy::Delete,
        );
        return Decision::stalled(LifecycleReason::BarredByPolicy, format!("{why}; {barred}"));
    }
    let step = engine::advance(deletion, turn);
    let message = format!(
        "{why}; deleting what that may have left: {}",
        report::progress_of(deletion)
    );
    Decision {
        step,
        verdict: Verdict::reconciling(false, LifecycleReason::CleaningUp, message),
    }
}

fn stalled(setback: &Setback, target: &Target) -> Decision {
    let cure = if target.is_binding() {
        "raise spec.rotationRequests"
    } else {
        "change the spec or raise spec.updateRequests"
    };
    Decision::stalled(
        setback.reason,
        format!("{} (to try again, {cure})", setback.words),
    )
}
