//! The DELETEs of a binding's ids. Each keeps its own backoff, so one that fails holds up no other.

use sutler_api::LifecycleReason;

use crate::{
    core::controller::StatusSummary,
    services::operation::{
        Exchange,
        context::{Context, Step},
        engine,
        record::Operation,
        report,
    },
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

/// Takes a reply about one of them, and drops it if the broker has confirmed it.
pub fn apply_reply(deletions: &mut Vec<Operation>, exchange: &Exchange, context: &mut Context<'_>) {
    let id = exchange.request.target.id();
    deletions.retain_mut(|deletion| {
        let is_confirmed = deletion.target.id() == id
            && engine::apply_reply(deletion, &exchange.reply, context).is_some();
        if is_confirmed {
            let gone = format!("the broker confirms that {id} is gone");
            let message = report::with_last_words(gone, deletion.last_words.as_deref());
            context.note(LifecycleReason::Unbound, message);
        }
        !is_confirmed
    });
}
