//! An update may destroy only while `sutler/allow-destroy` holds its generation, and only once.
//!
//! The annotation stays after its update. Were it not used up, a later correction of drift, which has no
//! generation of its own, could destroy what nobody was asked about.

use sutler_api::{LifecycleReason, ServiceInstance, names::ALLOW_DESTROY_ANNOTATION};

use super::record::{Activity, Live};
use crate::{
    core::{admission::Write, controller::StatusSummary},
    osb::MayDestroy,
    services::operation::{context::Context, record::RetryWhen},
};

pub fn is_given(live: &Live, context: &Context<'_>) -> bool {
    context.metadata.allows_destroy() && live.consent_used_at != Some(context.generation())
}

/// What an update that starts now carries.
pub fn to_send(live: &Live, context: &Context<'_>) -> Option<MayDestroy> {
    is_given(live, context).then(|| MayDestroy {
        id: format!("{}/{}", context.metadata.uid, context.generation()),
        in_advance: live.consent_narrowed_at != Some(context.generation()),
    })
}

/// For when the spec of `generation` is reached. An unused annotation must not stay good for anything.
pub fn narrow(live: &mut Live, generation: u64, context: &Context<'_>) {
    if is_given(live, context) {
        live.consent_narrowed_at = Some(generation);
    }
}

/// What to say after the words of a broker that has refused to destroy.
pub fn how_to_give(live: &Live, context: &Context<'_>) -> String {
    let first = match live.consent_used_at == Some(context.generation()) {
        true => "raise spec.updateRequests, and then ",
        false => "",
    };
    // Unlike the one that the work is for, this generation also counts a moved expiry or share.
    let generation = context.metadata.generation + u64::from(!first.is_empty());
    format!(
        "to allow that, {first}set the annotation {ALLOW_DESTROY_ANNOTATION} to \"{generation}\""
    )
}

/// Ends the stall in the write that gives the consent. That write raises no generation, so whoever waits
/// after it would otherwise take the old `Stalled` for the outcome.
pub fn show_as_given(write: &mut Write<ServiceInstance>) {
    let (metadata, now) = (&write.new.object.metadata, write.txn.now());
    let generation = metadata.generation;
    let is_new = metadata.allows_destroy()
        && (write.old_object()).is_some_and(|old| {
            !old.metadata.allows_destroy() && old.metadata.generation == generation
        });
    let is_awaited = |live: &&Live| {
        live.consent_used_at != write.new.authors.work_generation.or(Some(generation))
            && matches!(&live.activity, Activity::UpdateFailed(it) if it.cure == Some(RetryWhen::DestroyAllowed))
    };
    if let Some(live) = write
        .new
        .record
        .live()
        .filter(is_awaited)
        .filter(|_| is_new)
    {
        let summary = StatusSummary::reconciling(
            live.is_ready(),
            LifecycleReason::Updating,
            "the update is now allowed to destroy",
        );
        summary.apply(&mut write.new.object.status, generation, now);
    }
}
