//! From the catalog's names to its ids. A name is looked up once, when it is written, so a later rename or
//! relist never moves an instance.

use std::sync::Arc;

use sutler_api::{
    Broker, CauseReason, ObjectKey, ResolvedInstance, ServiceClass, ServiceInstance, ServicePlan,
    suggestion,
};

use super::placement;
use crate::{
    core::{
        admission::{Stage, Verb, Write},
        objects::{Stored, Txn},
    },
    support::error::Result,
};

type Plan = Arc<Stored<ServicePlan>>;

/// Fills in the broker, the class's id and the Policies' defaults of a new instance. False if there is a fault.
pub async fn class(write: &mut Write<ServiceInstance>) -> Result<bool> {
    let ServiceInstance { metadata, spec, .. } = &mut write.new.object;
    spec.resolved = ResolvedInstance::default();
    if spec.class.is_empty() {
        return Ok(false);
    }
    let named = visible(
        &write.txn,
        write.txn.classes_named(&spec.class).await?,
        &metadata.namespace,
    )
    .await?;
    let asked = || {
        named
            .iter()
            .map(|class| &class.object)
            .filter(|class| spec.broker.is_empty() || class.spec.broker == spec.broker)
    };
    let offered: Vec<_> = asked()
        .filter(|class| !class.status.removed_from_broker_catalog)
        .collect();
    // What is adopted is on one server already.
    if offered.len() > 1
        && spec.external_id.is_none()
        && let Some(candidates) = placement::candidates(&write.txn, &offered).await?
    {
        return placement::place(write, &candidates).await;
    }
    let brokers = |classes: &mut dyn Iterator<Item = &ServiceClass>| {
        classes
            .map(|class| class.spec.broker.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let (field, reason, message) = match offered.as_slice() {
        [class] => {
            spec.broker.clone_from(&class.spec.broker);
            spec.resolved.class_id.clone_from(&class.spec.external_id);
            write.run_hooks(Stage::Defaults).await?;
            return Ok(true);
        }
        [_, ..] => {
            let brokers = brokers(&mut offered.iter().copied());
            (
                "spec.broker",
                CauseReason::Ambiguous,
                format!(
                    "several brokers offer class {:?}; name one of {brokers}",
                    spec.class
                ),
            )
        }
        [] if asked().next().is_some() => (
            "spec.class",
            CauseReason::Withdrawn,
            format!(
                "class {:?} has left its broker's catalog, and takes no new instances",
                spec.class
            ),
        ),
        [] if !named.is_empty() => {
            let brokers = brokers(&mut named.iter().map(|class| &class.object));
            (
                "spec.broker",
                CauseReason::NotFound,
                format!(
                    "no broker {:?} offers class {:?} here; name one of {brokers}",
                    spec.broker, spec.class
                ),
            )
        }
        [] => {
            let all = visible(
                &write.txn,
                write.txn.all_classes().await?,
                &metadata.namespace,
            )
            .await?;
            let offered = all
                .iter()
                .map(|class| &class.object)
                .filter(|class| !class.status.removed_from_broker_catalog);
            let cure = suggest(
                &spec.class,
                offered.map(|class| class.spec.external_name.as_str()),
                "ask an admin to register a Broker for it",
            );
            (
                "spec.class",
                CauseReason::NotFound,
                format!(
                    "no class {:?} is offered in namespace {}; {cure}",
                    spec.class, metadata.namespace
                ),
            )
        }
    };
    write.faults.add(field, reason, message);
    Ok(false)
}

/// Fills in the plan's id of a new instance, and its name if the class has only one.
pub async fn first_plan(write: &mut Write<ServiceInstance>) -> Result<()> {
    let plans = plans_of(write).await?;
    if !write.new.object.spec.plan.is_empty() {
        choose_by_name(write, &plans);
        return Ok(());
    }
    match plans
        .iter()
        .filter(|plan| is_offered(plan))
        .collect::<Vec<_>>()
        .as_slice()
    {
        [only] => take(write, only),
        [] => write.faults.add(
            "spec.plan",
            CauseReason::NotFound,
            "the class has no plan on offer; choose another class",
        ),
        several => {
            let names: Vec<_> = several.iter().map(|plan| name_of(plan)).collect();
            let message = choose_a_plan(&names);
            write
                .faults
                .add("spec.plan", CauseReason::Ambiguous, message);
        }
    }
    Ok(())
}

pub fn choose_a_plan(names: &[&str]) -> String {
    format!(
        "is required, since the class has several plans; name one of {}",
        names.join(", ")
    )
}

/// Follows a change of `plan`. A rollback goes by the id that was saved, since names can change hands.
pub async fn changed_plan(write: &mut Write<ServiceInstance>) -> Result<()> {
    let Some(old) = write.old.clone() else {
        return Ok(());
    };
    let (old, spec) = (&old.object.spec, &mut write.new.object.spec);
    let saved_id = std::mem::replace(&mut spec.resolved, old.resolved.clone()).plan_id;
    if write.verb != Verb::Rollback {
        if spec.plan != old.plan {
            let plans = plans_of(write).await?;
            choose_by_name(write, &plans);
        }
    } else if saved_id == old.resolved.plan_id {
        spec.plan.clone_from(&old.plan);
    } else {
        let message = format!(
            "plan {:?} of that generation has left the catalog; choose another",
            spec.plan
        );
        match plans_of(write)
            .await?
            .iter()
            .find(|plan| plan.object.spec.external_id == saved_id)
        {
            Some(plan) if may_take(write, plan) => take(write, plan),
            _ => write
                .faults
                .add("spec.plan", CauseReason::Withdrawn, message),
        }
    }
    let ServiceInstance { metadata, spec, .. } = &write.new.object;
    if spec.resolved.plan_id != old.resolved.plan_id
        && !is_visible(&write.txn, &old.broker, &metadata.namespace).await?
    {
        let message = format!(
            "broker {} no longer offers its plans in namespace {}; keep the plan",
            old.broker, metadata.namespace
        );
        write
            .faults
            .add("spec.plan", CauseReason::NotFound, message);
    }
    Ok(())
}

fn choose_by_name(write: &mut Write<ServiceInstance>, plans: &[Plan]) {
    let spec = &write.new.object.spec;
    let named = plans.iter().filter(|plan| name_of(plan) == spec.plan);
    let (reason, message) = match named.max_by_key(|plan| (is_offered(plan), may_take(write, plan)))
    {
        Some(plan) if may_take(write, plan) => return take(write, plan),
        Some(_) => (
            CauseReason::Withdrawn,
            format!(
                "plan {:?} has left the catalog, and takes no new instances",
                spec.plan
            ),
        ),
        None => {
            let cure = suggest(
                &spec.plan,
                plans.iter().filter(|plan| is_offered(plan)).map(name_of),
                "it has none on offer",
            );
            (
                CauseReason::NotFound,
                format!("class {:?} has no plan {:?}; {cure}", spec.class, spec.plan),
            )
        }
    };
    write.faults.add("spec.plan", reason, message);
}

/// A withdrawn plan takes no new instances, but one that is still on it may give up moving away.
fn may_take(write: &Write<ServiceInstance>, plan: &Plan) -> bool {
    is_offered(plan) || write.new.record.applied_plan_id() == Some(&plan.object.spec.external_id)
}

fn take(write: &mut Write<ServiceInstance>, plan: &Plan) {
    let spec = &mut write.new.object.spec;
    name_of(plan).clone_into(&mut spec.plan);
    spec.resolved
        .plan_id
        .clone_from(&plan.object.spec.external_id);
}

async fn plans_of(write: &Write<ServiceInstance>) -> Result<Vec<Plan>> {
    let spec = &write.old_object().unwrap_or(&write.new.object).spec;
    write
        .txn
        .plans_of(&spec.broker, &spec.resolved.class_id)
        .await
}

fn is_offered(plan: &Plan) -> bool {
    !plan.object.status.removed_from_broker_catalog
}

fn name_of(plan: &Plan) -> &str {
    &plan.object.spec.external_name
}

fn suggest<'a>(wrong: &str, valid: impl Iterator<Item = &'a str>, otherwise: &str) -> String {
    suggestion(wrong, valid).unwrap_or_else(|| otherwise.to_owned())
}

/// An invisible class is treated as unknown, so that a refusal tells nothing of other tenants' brokers.
async fn visible(
    txn: &Txn,
    classes: Vec<Arc<Stored<ServiceClass>>>,
    namespace: &str,
) -> Result<Vec<Arc<Stored<ServiceClass>>>> {
    let mut visible = Vec::new();
    for class in classes {
        if is_visible(txn, &class.object.spec.broker, namespace).await? {
            visible.push(class);
        }
    }
    Ok(visible)
}

async fn is_visible(txn: &Txn, broker: &str, namespace: &str) -> Result<bool> {
    let broker = txn.get::<Broker>(&ObjectKey::server_wide(broker)).await?;
    Ok(broker.is_some_and(|broker| {
        !broker.object.metadata.is_deleting() && broker.object.spec.is_visible_to(namespace)
    }))
}
