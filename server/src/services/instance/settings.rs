//! A plan's settings, which are the broker's to apply: when they drift or the plan changes, an update asks for them.

use std::collections::BTreeSet;

use sutler_api::{JsonObject, LifecycleReason, ServicePlanSpec};

use super::{inputs::Inputs, record::Live};
use crate::{
    osb::{PLAN_SETTINGS, Reply},
    services::operation::context::{Context, Schedule, some_of},
};

pub fn of(plan: &ServicePlanSpec) -> Option<&JsonObject> {
    plan.metadata.get(PLAN_SETTINGS)?.as_object()
}

/// Counts the settings that the plan has changed as drifted, until a fetch or an update says otherwise.
pub fn follow_plan(live: &mut Live, inputs: &Inputs, context: &mut Context<'_>) {
    let Some(new) = inputs.plan(&live.applied.plan_id).and_then(of) else {
        return;
    };
    let observation = &mut live.observation;
    let old = observation.plan_settings.replace(new.clone());
    let Some(old) = old.filter(|old| old != new) else {
        return;
    };
    let names = old.keys().chain(new.keys());
    let changed = names.filter(|name| old.get(*name) != new.get(*name));
    observation.drifted_settings.extend(changed.cloned());
    // This is no fight with someone at the broker, so it does not wait for earlier corrections.
    observation.corrections = None;
    context.transient.next_fetch = Some(Schedule::first(context.now));
}

/// Takes a fetch that showed the instance.
pub fn apply_fetch(live: &mut Live, reply: &Reply, context: &mut Context<'_>) {
    let known = &mut live.observation.drifted_settings;
    if !reply.drifted_settings.is_subset(known) {
        context.warn(LifecycleReason::Drifted, describe(&reply.drifted_settings));
    }
    known.clone_from(&reply.drifted_settings);
}

pub fn describe(drifted: &BTreeSet<String>) -> String {
    let names = some_of(drifted.iter().map(|name| format!("{name:?}")));
    format!("the broker has other settings than the plan for {names}")
}
