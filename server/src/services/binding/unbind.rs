//! The DELETEs of a binding's ids. Each keeps its own backoff, so one that fails holds up no other.

use std::collections::BTreeSet;

use sutler_api::LifecycleReason;

use super::inputs::Inputs;
use crate::{
    core::controller::StatusSummary,
    services::operation::{
        Exchange,
        context::{Context, Step},
        engine,
        record::{Operation, Phase},
        report,
    },
    support::clock,
};

/// The soonest step of any of them, and what status says of the first that has begun.
pub fn advance(
    deletions: &mut [Operation],
    context: &mut Context<'_>,
) -> (Step, Option<StatusSummary>) {
    let mut step = Step::Idle;
    // The one that was tried least goes first, so that a call that always times out starves no other.
    let mut by_attempts: Vec<_> = deletions.iter_mut().collect();
    by_attempts.sort_by_key(|deletion| deletion.attempts);
    for deletion in by_attempts {
        step = step.or_sooner(engine::advance(deletion, context));
        if matches!(step, Step::Call(_)) {
            break;
        }
    }
    (
        step,
        deletions
            .iter()
            .find(|deletion| deletion.attempts > 0)
            .map(report::working_on),
    )
}

/// As `advance`, but it holds back the first DELETE of an id that something is still made from, unless it is `revoked`.
pub fn advance_unused(
    deletions: &mut [Operation],
    revoked: &BTreeSet<String>,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> (Step, Option<StatusSummary>) {
    let now = context.now;
    let held_by = |deletion: &Operation| match deletion.phase {
        _ if revoked.contains(deletion.target.id()) => None,
        Phase::Due(due) if due <= now && deletion.attempts == 0 => {
            Some((due, inputs.credential_users.get(deletion.target.id())?))
        }
        _ => None,
    };
    deletions.sort_by_key(|deletion| held_by(deletion).is_some());
    let (free, held) =
        deletions.split_at_mut(deletions.partition_point(|it| held_by(it).is_none()));
    let (step, summary) = advance(free, context);
    let Some((due, user)) = held.first().and_then(held_by) else {
        return (step, summary);
    };
    // Its user is no object that a binding watches.
    let poll = context.settings.poll;
    let wait = (clock::between(due, now) / 4)
        .min(poll.max)
        .max(poll.plain(0));
    let message = format!("the old credentials keep working until {user} has stopped using them");
    (
        step.or_sooner(Step::WaitUntil(context.after(wait))),
        summary.or(Some(StatusSummary::idle(
            true,
            LifecycleReason::Rotated,
            message,
        ))),
    )
}

/// Takes a reply about one of them, and drops it if the broker has confirmed it.
pub fn apply_reply(deletions: &mut Vec<Operation>, exchange: &Exchange, context: &mut Context<'_>) {
    let id = exchange.request.target.id();
    deletions.retain_mut(|deletion| {
        let is_confirmed = deletion.target.id() == id
            && engine::apply_reply(deletion, &exchange.reply, context).is_some();
        if is_confirmed {
            let gone = format!("the broker confirms that {id} is gone");
            let message = report::with_last_message(gone, deletion.last_message.as_deref());
            context.note(LifecycleReason::Unbound, message);
        }
        !is_confirmed
    });
}
