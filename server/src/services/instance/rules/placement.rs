//! Chooses among several drivers that offer one class.

use std::{collections::BTreeSet, sync::Arc};

use sutler_api::{Broker, CauseReason, ObjectKey, ServiceClass, ServiceInstance, suggestion};

use super::capacity;
use crate::{
    core::{
        admission::{Stage, Write},
        objects::{Stored, Txn},
    },
    support::error::Result,
};

/// A driver's server, as a place for instances of one class.
pub struct Candidate {
    broker: Arc<Stored<Broker>>,
    class_id: String,
    plans: Vec<String>,
}

impl Candidate {
    fn name(&self) -> &str {
        &self.broker.object.metadata.name
    }

    /// A Broker stays `Ready` with its last catalog, so this asks how the last check of the server went.
    fn is_ready(&self) -> bool {
        self.broker.record.failure.is_none()
    }

    fn assign_to(&self, instance: &mut ServiceInstance) {
        self.name().clone_into(&mut instance.spec.broker);
        instance.spec.resolved.class_id.clone_from(&self.class_id);
    }
}

/// `None` unless a driver offers each of `classes`.
pub async fn candidates(txn: &Txn, classes: &[&ServiceClass]) -> Result<Option<Vec<Candidate>>> {
    let mut candidates = Vec::new();
    for ServiceClass { spec, .. } in classes {
        let key = ObjectKey::server_wide(&spec.broker);
        let broker = txn.get::<Broker>(&key).await?;
        let Some(broker) = broker.filter(|it| it.object.spec.driver_scheme().is_some()) else {
            return Ok(None);
        };
        let plans = txn.plans_of(&spec.broker, &spec.external_id).await?;
        candidates.push(Candidate {
            broker,
            class_id: spec.external_id.clone(),
            plans: (plans.iter().map(|plan| &plan.object))
                .filter(|plan| !plan.status.removed_from_broker_catalog)
                .map(|plan| plan.spec.external_name.clone())
                .collect(),
        });
    }
    Ok(Some(candidates))
}

/// Gives a new instance its defaults, and the ready server with its plan that has room and the fewest instances.
/// False if there is a fault.
pub async fn place(write: &mut Write<ServiceInstance>, candidates: &[Candidate]) -> Result<bool> {
    // A Policy gives a default plan only if the server has it, so each server is asked in turn.
    for candidate in candidates {
        candidate.assign_to(&mut write.new.object);
        write.run_hooks(Stage::Defaults).await?;
        if !write.new.object.spec.plan.is_empty() {
            break;
        }
    }
    let Some(plan) = plan_among(write, candidates) else {
        return Ok(false);
    };
    let (mut with_room, mut full, mut not_ready) = (Vec::new(), Vec::new(), Vec::new());
    for candidate in candidates.iter().filter(|it| it.plans.contains(&plan)) {
        let broker = &candidate.broker.object;
        let count = capacity::instances_on(&write.txn, candidate.name(), &candidate.class_id);
        let count = count.await?;
        if capacity::limit_of(broker).is_some_and(|limit| count >= limit) {
            full.push(candidate.name());
        } else if candidate.is_ready() {
            with_room.push((count, candidate));
        } else {
            not_ready.push(candidate.name());
        }
    }
    if let Some((_, best)) = (with_room.iter()).min_by_key(|(count, it)| (*count, it.name())) {
        best.assign_to(&mut write.new.object);
        return Ok(true);
    }
    let message = match not_ready.is_empty() {
        true => format!(
            "every server with plan {plan:?} is full ({}); delete an instance, or ask an admin to add a Broker or raise a spec.driver.maxInstances",
            full.join(", ")
        ),
        false => format!(
            "no server with plan {plan:?} is ready and has room; try again later, or name one that is not ready to wait for it: {}",
            not_ready.join(", ")
        ),
    };
    write.faults.invalid("spec.broker", message);
    Ok(false)
}

/// The plan that was asked for, or the only one that the servers have.
fn plan_among(write: &mut Write<ServiceInstance>, candidates: &[Candidate]) -> Option<String> {
    let plans = candidates.iter().flat_map(|it| &it.plans);
    let plans: BTreeSet<&str> = plans.map(String::as_str).collect();
    let spec = &write.new.object.spec;
    let (reason, message) = match (spec.plan.as_str(), Vec::from_iter(plans.clone()).as_slice()) {
        (asked, _) if plans.contains(asked) => return Some(asked.to_owned()),
        ("", [only]) => return Some((*only).to_owned()),
        ("", several @ [_, ..]) => (
            CauseReason::Ambiguous,
            super::resolve::choose_a_plan(several),
        ),
        (asked, _) => {
            let cure =
                suggestion(asked, plans).unwrap_or_else(|| "it has none on offer".to_owned());
            let message = format!("class {:?} has no plan {asked:?}; {cure}", spec.class);
            (CauseReason::NotFound, message)
        }
    };
    write.faults.add("spec.plan", reason, message);
    None
}
