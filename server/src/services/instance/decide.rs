//! An instance from its provision or adoption to its deprovision. Its life in between is in `update`.

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceInstanceSpec};

use super::{
    inputs::World,
    observe,
    record::{Deletion, InstanceRecord, InstanceState, Live, Properties, target_of},
    update,
};
use crate::{
    osb::{Confidences, Meaning, Question, Reply},
    services::operation::{
        Exchange, adoption,
        attempts::Creation,
        context::{Decision, Turn, barred},
        creation::{self, Order},
        engine,
        record::BindTerms,
    },
};

pub fn decide(
    spec: &ServiceInstanceSpec,
    record: &mut InstanceRecord,
    world: &World,
    turn: &mut Turn<'_>,
) -> Decision {
    if turn.metadata.is_deleting() {
        if !world.dependants.is_empty() && record.is_held() {
            return Decision::waiting_for_bindings(&world.dependants);
        }
        begin_deletion(spec, record, turn);
    }
    match &mut record.state {
        // Its request would only be thrown away.
        InstanceState::Creating(Creation::NotStarted) if turn.metadata.is_paused() => {
            Decision::waiting(LifecycleReason::Paused, "")
        }
        InstanceState::Creating(creation) => {
            creation::advance(creation, |turn| order(spec, world, turn), turn)
        }
        InstanceState::Adopting(setback) => match world.wanted(spec, None) {
            Err(causes) => Decision::waiting_for_secrets(&causes),
            Ok(wanted) if world.is_retrievable => adoption::advance(
                &target_of(spec),
                Confidences::of(&wanted.parameters.secret),
                setback.as_ref(),
                turn,
            ),
            Ok(wanted) => {
                turn.note(
                    LifecycleReason::Adopted,
                    "adopted on trust, since its class cannot be fetched",
                );
                record.state = InstanceState::Live(adopted(spec, wanted));
                decide(spec, record, world, turn)
            }
        },
        InstanceState::Live(live) => update::decide(spec, live, world, turn),
        InstanceState::Deleting(deletion) => engine::work_on(&mut deletion.operation, turn),
        InstanceState::Released { .. } => Decision::released(
            LifecycleReason::Deprovisioned,
            "nothing more is to be done at the broker",
        ),
    }
}

pub fn absorb(
    spec: &ServiceInstanceSpec,
    record: &mut InstanceRecord,
    world: &World,
    exchange: &Exchange,
    turn: &mut Turn<'_>,
) {
    let Exchange { inquiry, reply } = exchange;
    let is_fetch = inquiry.question == Question::Fetch;
    if reply.dashboard_url.is_some() && (!is_fetch || record.dashboard_url.is_none()) {
        // A fetch only fills a gap: a URL that is signed afresh each time would cost a write each time.
        record.dashboard_url.clone_from(&reply.dashboard_url);
    }
    match &mut record.state {
        InstanceState::Adopting(setback) if reply.meaning != Meaning::Done => {
            adoption::absorb_failure(setback, &inquiry.target, reply, turn);
        }
        InstanceState::Adopting(_) => {
            if let Ok(wanted) = world.wanted(spec, None) {
                record.state =
                    InstanceState::Live(adopt_as_fetched(spec, wanted, world, reply, turn));
            }
        }
        InstanceState::Live(live) if is_fetch => observe::absorb(spec, live, world, reply, turn),
        _ if is_fetch => {}
        InstanceState::Live(live) => update::absorb(live, reply, turn),
        InstanceState::Creating(creation) => match creation::absorb(creation, reply, turn) {
            Some(attempt) => {
                let late_create_until = engine::late_create_until(&attempt.operation, turn);
                let target = attempt.operation.target;
                turn.note(
                    LifecycleReason::Provisioned,
                    format!("broker {} has it as {}", target.broker, target.id()),
                );
                let mut live = Live {
                    target,
                    applied: attempt.wanted,
                    provisioned_at: Some(turn.now),
                    late_create_until,
                    ..Live::default()
                };
                observe::expect_provision(&mut live, turn);
                record.state = InstanceState::Live(Box::new(live));
            }
            None if creation.attempt().is_none() => record.dashboard_url = None,
            None => {}
        },
        InstanceState::Deleting(deletion) => {
            if engine::absorb(&mut deletion.operation, reply, turn).is_some() {
                turn.note(
                    LifecycleReason::Deprovisioned,
                    format!("the broker confirms that {} is gone", inquiry.target.id()),
                );
                *record = InstanceRecord::released(true);
            }
        }
        InstanceState::Released { .. } => {}
    }
}

fn order(
    spec: &ServiceInstanceSpec,
    world: &World,
    turn: &Turn<'_>,
) -> Result<Order<Properties>, Decision> {
    if !turn.allows(ManagementPolicy::Create) {
        return Err(Decision::stalled(
            LifecycleReason::BarredByPolicy,
            barred("provisioning", ManagementPolicy::Create),
        ));
    }
    let wanted = world
        .wanted(spec, None)
        .map_err(|causes| Decision::waiting_for_secrets(&causes))?;
    let target = target_of(spec);
    let body = turn.sender().provision(
        &target,
        wanted.parameters.revealed(),
        wanted.maintenance_version.as_deref(),
    );
    Ok(Order {
        target,
        body,
        confidences: Confidences::of(&wanted.parameters.secret),
        bind_terms: BindTerms::default(),
        wanted,
    })
}

/// Nothing was sent, so the spec stands for what the broker has, and no version is assumed.
fn adopted(spec: &ServiceInstanceSpec, wanted: Properties) -> Box<Live> {
    let applied = Properties {
        maintenance_version: spec.maintenance_version.clone(),
        ..wanted
    };
    Box::new(Live {
        target: target_of(spec),
        applied,
        ..Live::default()
    })
}

fn adopt_as_fetched(
    spec: &ServiceInstanceSpec,
    wanted: Properties,
    world: &World,
    reply: &Reply,
    turn: &mut Turn<'_>,
) -> Box<Live> {
    let mut live = adopted(spec, wanted);
    if live.applied.maintenance_version.is_none() {
        live.applied.maintenance_version = reply.maintenance_version().map(str::to_owned);
    }
    turn.note(
        LifecycleReason::Adopted,
        format!("broker {} has it as {}", spec.broker, live.target.id()),
    );
    observe::absorb(spec, &mut live, world, reply, turn);
    live
}

/// Moves a record of any state to `Deleting` or `Released`.
fn begin_deletion(spec: &ServiceInstanceSpec, record: &mut InstanceRecord, turn: &mut Turn<'_>) {
    let may_delete = turn.allows(ManagementPolicy::Delete);
    if !record.is_held() || may_delete && matches!(record.state, InstanceState::Deleting(_)) {
        return;
    }
    match record.deletion(spec, &turn.origin(), turn.now) {
        Some(operation) if may_delete => {
            turn.memory.forget_pace();
            let plan_ids = record.plan_ids().into_iter().map(str::to_owned).collect();
            record.state = InstanceState::Deleting(Box::new(Deletion {
                operation,
                applied: record.applied().cloned(),
                plan_ids,
            }));
        }
        left => {
            if let Some(operation) = left {
                turn.note_left_at_broker(&operation.target);
            }
            *record = InstanceRecord::released(false);
        }
    }
}
