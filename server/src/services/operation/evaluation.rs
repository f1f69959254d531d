//! One whole decision about one object: replies in, the next record and step out.
//!
//! It reads no clock, disk or network, so a transaction can run it again, and a preview cannot disagree with
//! a real run.

use sutler_api::{LifecycleReason, ObjectMeta, Reason, Timestamp};
use uuid::Uuid;

use super::{
    context::{Context, Decision, PendingEvent, Step, TransientState},
    engine,
    managed::{Exchange, Managed},
    record::{Operation, Phase},
};
use crate::{
    core::{
        controller::{Activity, Settings, StatusSummary, held_by_finalizers},
        objects::Stored,
    },
    services::expiry::Expiry,
};

pub struct Environment<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub organization: Uuid,
    /// The broker's address or credentials have changed, so a failed call is worth repeating now.
    pub skips_backoff: bool,
    pub expiry: &'a Expiry,
}

pub struct Evaluation<K: Managed> {
    /// To be saved before `step` is taken.
    pub stored: Stored<K>,
    pub step: Step,
    pub transient: TransientState,
    pub events: Vec<PendingEvent>,
    pub repeats: Vec<Operation>,
    pub stale_catalog: Option<String>,
    pub silent_broker: Option<String>,
}

pub fn evaluate<K: Managed>(
    old: &Stored<K>,
    inputs: &K::Inputs,
    exchanges: &[Exchange],
    transient: TransientState,
    environment: &Environment<'_>,
) -> Evaluation<K> {
    let now = environment.now;
    let mut context = Context {
        now,
        settings: environment.settings,
        organization: environment.organization,
        metadata: old.object.metadata(),
        authors: &old.authors,
        policies: old.object.policies(),
        plan: K::polled_plan(inputs),
        can_fetch: K::can_fetch(inputs),
        transient,
        events: Vec::new(),
        repeats: Vec::new(),
        stale_catalog: None,
        silent_broker: None,
    };
    let mut stored = old.clone();
    for exchange in exchanges {
        old.object
            .apply_reply(&mut stored.record, inputs, exchange, &mut context);
    }
    for operation in K::operations(&mut stored.record) {
        engine::resume(operation, &context);
        if environment.skips_backoff && operation.is_backing_off() {
            operation.phase = Phase::Due(now);
        }
    }
    context.transient.unsent = None;
    if let Some(next_fetch) = context
        .transient
        .next_fetch
        .as_mut()
        .filter(|_| environment.skips_backoff)
    {
        next_fetch.at = now;
    }

    let mut decision = if old.object.is_held() {
        hold(&old.object, stored.record.clone(), inputs, context.clone())
    } else {
        old.object.decide(&mut stored.record, inputs, &mut context)
    };
    if decision.step == Step::Release
        && let Some(finalizers) = held_by_finalizers(context.metadata)
    {
        decision.summary.message += &format!("; {finalizers}");
    }
    (environment.expiry).report(context.metadata, &mut decision.summary);
    stored
        .object
        .mirror(&stored.record, inputs, &decision.summary, now);
    if decision.step == Step::Release {
        let metadata = stored.object.metadata_mut();
        metadata.set_deleting(now);
        metadata.finish_cleanup();
    }
    Evaluation {
        stored,
        step: decision.step,
        transient: context.transient,
        events: context.events,
        repeats: context.repeats,
        stale_catalog: context.stale_catalog,
        silent_broker: context.silent_broker,
    }
}

/// Decides on copies, only to learn whether the paused object is ready and up to date.
fn hold<K: Managed>(
    object: &K,
    mut record: K::Record,
    inputs: &K::Inputs,
    mut context: Context<'_>,
) -> Decision {
    let summary = object.decide(&mut record, inputs, &mut context).summary;
    Decision::idle(paused(summary, context.metadata))
}

/// What status says of a paused object, given what it would say otherwise.
pub fn paused(mut summary: StatusSummary, metadata: &ObjectMeta) -> StatusSummary {
    let held = if metadata.is_deleting() {
        "its deletion"
    } else {
        "all calls"
    };
    summary.activity = Activity::Idle;
    summary.reason = LifecycleReason::Paused.as_str();
    summary.message = format!("sutler/paused holds {held}; remove the annotation to go on");
    summary
}
