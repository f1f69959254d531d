//! Judges what a write asks of the broker: a change of plan, a version, and the parameters that would be sent.

use sutler_api::{CauseReason, Faults, SchemaUse, ServiceInstance, ServicePlanSpec};

use crate::{
    core::admission::Write,
    services::{
        instance::record::{Fields, InstanceRecord, InstanceState, Properties},
        operation::record::{Action, Phase},
        parameters::check_schema,
    },
    support::error::Result,
};

/// `plan` is the one that the new spec names, if it could be found.
pub async fn check(
    write: &mut Write<ServiceInstance>,
    plan: Option<&ServicePlanSpec>,
) -> Result<()> {
    let old = write.old.clone();
    let (old, spec) = (
        old.as_ref().map(|old| &old.object.spec),
        &write.new.object.spec,
    );
    let changes_plan = old.is_some_and(|old| old.resolved.plan_id != spec.resolved.plan_id);
    let changes_version =
        old.and_then(|old| old.maintenance_version.as_ref()) != spec.maintenance_version.as_ref();
    let changes_parameters = old.is_none_or(|old| {
        (&old.parameters, &old.parameters_from, old.update_requests)
            != (
                &spec.parameters,
                &spec.parameters_from,
                spec.update_requests,
            )
    });
    let follows_broker = write.new.record.live().is_some_and(|live| {
        live.target.plan_id != live.applied.plan_id && live.target.plan_id == spec.resolved.plan_id
    });
    if changes_plan && !follows_broker && write.new.record.owes_delete() {
        check_plans_are_updatable(write).await?;
    }
    if let Some(plan) = plan.filter(|_| changes_version) {
        check_version(write, plan);
    }
    if changes_plan || changes_parameters {
        check_parameters(write, plan).await?;
    }
    Ok(())
}

async fn check_plans_are_updatable(write: &mut Write<ServiceInstance>) -> Result<()> {
    let spec = &write.new.object.spec;
    for plan_id in write.new.record.plan_ids() {
        let plan = write
            .txn
            .plan_by_id(&spec.broker, &spec.resolved.class_id, plan_id)
            .await?;
        if let Some(plan) = plan.filter(|plan| !plan.object.spec.plan_updateable) {
            let name = &plan.object.spec.external_name;
            let message = format!(
                "the instance is or may be on plan {name:?}, which allows no change of plan; keep it, or create another instance"
            );
            write
                .faults
                .add("spec.plan", CauseReason::PlanNotUpdatable, message);
        }
    }
    Ok(())
}

fn check_version(write: &mut Write<ServiceInstance>, plan: &ServicePlanSpec) {
    let asked = write.new.object.spec.maintenance_version.as_ref();
    let offered = plan.maintenance_info.as_ref().map(|info| &info.version);
    let applied = write
        .new
        .record
        .applied()
        .and_then(|applied| applied.maintenance_version.as_ref());
    if asked.is_none() || asked == offered || asked == applied || is_being_adopted(write) {
        return;
    }
    let message = match offered {
        Some(offered) => format!(
            "must be {offered:?}, the version that plan {:?} offers",
            plan.external_name
        ),
        None => format!(
            "plan {:?} has no versions; leave this out",
            plan.external_name
        ),
    };
    write.faults.invalid("spec.maintenanceVersion", message);
}

async fn check_parameters(
    write: &mut Write<ServiceInstance>,
    plan: Option<&ServicePlanSpec>,
) -> Result<()> {
    let ServiceInstance { metadata, spec, .. } = &write.new.object;
    let names = spec
        .parameters_from
        .iter()
        .map(|source| source.secret_ref.name.as_str());
    let secrets = write
        .txn
        .secret_values(&metadata.namespace, names.collect())
        .await?;
    let base = base_of(&write.new.record);
    let wanted = match Properties::wanted(spec, plan, &secrets, base) {
        Ok(wanted) => wanted,
        Err(causes) => {
            write.faults.extend(causes);
            return Ok(());
        }
    };
    let (purpose, sent) = match base {
        None if is_being_adopted(write) => return Ok(()),
        None => (SchemaUse::Provision, Some(wanted.parameters.revealed())),
        Some(base) => {
            let mut fields = wanted.changed_since(base);
            for key in fields
                .keys()
                .filter(|key| wanted.parameters.get(key).is_none())
            {
                write.warnings.push(format!(
                    "a parameter cannot be unset at a broker, so {key:?} may keep its value there"
                ));
            }
            if let Some(live) = write.new.record.live() {
                fields.add(&live.unsure);
            }
            let overwritten = plan
                .and_then(|plan| ignored_but_required(&wanted, &fields, plan, &spec.ignore_drift));
            if let Some(key) = overwritten {
                let message = format!(
                    "the plan takes no update without {key:?}, which would overwrite its value at the broker; give that value in this edit, or take it out of ignoreDrift"
                );
                write.faults.invalid("spec.ignoreDrift", message);
                return Ok(());
            }
            let sent = wanted.parameters_of_update(&fields, plan, &spec.ignore_drift);
            (SchemaUse::Update, sent)
        }
    };
    if let Some((plan, sent)) = plan.zip(sent) {
        check_schema(plan, purpose, sent, &mut write.faults);
    }
    Ok(())
}

/// An unchanged key in `ignored` without which the plan's update schema refuses the update.
fn ignored_but_required(
    wanted: &Properties,
    fields: &Fields,
    plan: &ServicePlanSpec,
    ignored: &[String],
) -> Option<String> {
    let is_valid = |ignored| {
        let sent = wanted.parameters_of_update(fields, Some(plan), ignored)?;
        let mut faults = Faults::default();
        check_schema(plan, SchemaUse::Update, sent.clone(), &mut faults);
        faults.is_empty().then_some(sent)
    };
    if ignored.is_empty() || is_valid(ignored).is_some() {
        return None;
    }
    let needed = is_valid(&[])?;
    let is_overwritten = |key: &&String| needed.contains_key(*key) && !fields.has_key(key);
    ignored.iter().find(is_overwritten).cloned()
}

/// What the broker will have when this write is carried out. `None` if the write leads to a provision.
fn base_of(record: &InstanceRecord) -> Option<&Properties> {
    let is_worked_on = record.operation().is_some_and(|operation| {
        let is_retry = operation.action == Action::Create
            && operation.phase == Phase::Sent
            && operation.failure.is_some();
        !operation.is_due() && !is_retry
    });
    record
        .in_flight()
        .filter(|_| is_worked_on)
        .or(record.applied())
}

/// Its spec then only says what the broker has, and nothing of it is sent.
fn is_being_adopted(write: &Write<ServiceInstance>) -> bool {
    match &write.old {
        Some(old) => matches!(old.record.state, InstanceState::Adopting(_)),
        None => write.new.object.spec.external_id.is_some(),
    }
}
