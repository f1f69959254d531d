//! Changes that someone makes at the broker, behind the server's back, and the checks of what follows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    broker::{Broker, Call, Verb},
    check::{Check, Violation, require},
    instances::PLANS,
    objects::{INSTANCE, Objects, allows, external_id, is, is_observed, summary},
    world::World,
};

/// Every instance of `InstanceUser` lists it under `ignoreDrift`, and no user edits it.
pub const IGNORED_PARAMETER: &str = "note";
const OUTSIDE_NOTE: &str = "set at the broker";

#[derive(Default)]
pub struct Drift {
    /// The ids that the server has fetched since it last sent them a change, and when it first did.
    /// Only these drift: by design, what the first fetch shows is taken for the broker's normalising.
    fetched: BTreeMap<String, Instant>,
    changed: BTreeSet<String>,
    /// The instances whose plan was changed at the broker, and has not been edited since.
    plan_changes: BTreeMap<String, PlanChange>,
}

struct PlanChange {
    made: Instant,
    fetched: Option<Instant>,
}

impl Drift {
    pub fn sent(&mut self, call: &Call) {
        if !matches!(call.verb, Verb::Fetch | Verb::Poll) {
            self.fetched.remove(&call.id);
            // Every update names a plan, and the server cannot name one that it has not seen.
            (self.plan_changes).retain(|id, change| *id != call.id || change.fetched.is_some());
        }
    }

    /// The server has received a true reply to this fetch.
    pub fn fetched(&mut self, call: &Call) {
        self.fetched
            .entry(call.id.clone())
            .or_insert_with(Instant::now);
        if let Some(change) = self
            .plan_changes
            .get_mut(&call.id)
            .filter(|it| it.made < call.sent_at)
        {
            change.fetched.get_or_insert_with(Instant::now);
        }
    }

    /// A reply that came just now may not have been saved.
    pub fn server_stopped(&mut self) {
        self.fetched.retain(|_, time| *time < Instant::now());
        for change in self.plan_changes.values_mut() {
            change.fetched.take_if(|time| *time == Instant::now());
        }
    }

    pub fn user_edits_plan(&mut self, id: &str) {
        self.plan_changes.remove(id);
    }

    pub fn has_happened(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn has_changed(&self, id: &str) -> bool {
        self.changed.contains(id)
    }

    pub fn check_arrival(&self, call: &Call, broker: &Broker) -> Result<(), Violation> {
        let Some(held) = broker
            .resources
            .get(&call.id)
            .filter(|_| call.verb == Verb::Update)
        else {
            return Ok(());
        };
        let overwrites_note = held.parameters[IGNORED_PARAMETER] == OUTSIDE_NOTE
            && !call.body["parameters"][IGNORED_PARAMETER].is_null();
        require(!overwrites_note, Check::IgnoredDriftStays, || {
            format!("{call:?}")
        })?;
        let reverts_plan = self
            .plan_changes
            .get(&call.id)
            .is_some_and(|it| it.fetched.is_some())
            && call
                .body
                .get("plan_id")
                .is_some_and(|plan| *plan != held.plan_id);
        require(!reverts_plan, Check::DriftedPlanStays, || {
            format!("{call:?}")
        })
    }

    /// For settled objects, once each has had time to be fetched.
    pub fn check_settled(&self, objects: &Objects, broker: &Broker) -> Result<(), Violation> {
        for object in objects
            .managed()
            .filter(|it| self.has_changed(external_id(it)))
        {
            let describe = || summary(object);
            let Some(held) = broker.resources.get(external_id(object)) else {
                require(!is(object, "Ready"), Check::DriftIsReported, describe)?;
                continue;
            };
            if object["kind"] != INSTANCE {
                continue;
            }
            let has_size = held.parameters["size"] == object["spec"]["parameters"]["size"];
            let has_plan = held.plan_id == object["spec"]["plan"];
            let is_reported = has_size && has_plan || !is(object, "UpToDate");
            require(is_reported, Check::DriftIsReported, describe)?;
            let must_correct = allows(object, "Update") && !is(object, "Stalled");
            require(has_size || !must_correct, Check::DriftIsCorrected, describe)?;
        }
        Ok(())
    }
}

/// Changes an instance, or removes an instance or binding, if the server has fetched any.
pub fn change_at_broker(world: &mut World) {
    let is_known = |object: &&Value| {
        let fetched = world.drift.fetched.get(external_id(object));
        is(object, "Ready")
            && fetched.is_some_and(|time| *time < Instant::now())
            && world.broker.resources.contains_key(external_id(object))
    };
    let known: Vec<_> = world.objects.managed().filter(is_known).collect();
    let Some(object) = world.rng.choice(known) else {
        return;
    };
    let id = external_id(object).to_owned();
    let held = world.broker.resources.get_mut(&id).unwrap();
    let choices = if object["kind"] == INSTANCE { 8 } else { 1 };
    let what = match world.rng.u8(..choices) {
        0 => {
            for removed in world.broker.remove(&id) {
                world.history.mark_doubtful(&removed);
                world.drift.changed.insert(removed);
            }
            "removes"
        }
        1 | 2 => {
            held.plan_id = PLANS[usize::from(held.plan_id == PLANS[0])].into();
            world.drift.plan_changes.remove(&id);
            // Otherwise an edit of the plan may still be on its way.
            if is(object, "UpToDate") && is_observed(object) {
                let change = PlanChange {
                    made: Instant::now(),
                    fetched: None,
                };
                world.drift.plan_changes.insert(id.clone(), change);
            }
            "changes the plan of"
        }
        3 | 4 => {
            held.parameters[IGNORED_PARAMETER] = OUTSIDE_NOTE.into();
            "changes the note of"
        }
        _ => {
            held.parameters["size"] = world.rng.u8(10..).into();
            "changes the size of"
        }
    };
    world.log(format_args!("someone {what} {id:.8}"));
    world.drift.changed.insert(id);
}
