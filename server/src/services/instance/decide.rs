//! An instance from its provision or adoption to its deprovision. Its life in between is in `update`.

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceInstanceSpec};

use super::{
    inputs::Inputs,
    observe,
    record::{Deletion, InstanceRecord, InstanceState, Live, Properties, target_of},
    update,
};
use crate::{
    osb::{Meaning, Reply, RequestKind, SensitiveValues},
    services::operation::{
        Exchange, adoption,
        attempts::Creation,
        context::{Context, Decision, barred},
        creation::{self, CreateRequest},
        engine,
        record::BindTerms,
    },
};

pub fn decide(
    spec: &ServiceInstanceSpec,
    record: &mut InstanceRecord,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    if context.metadata.is_deleting() {
        if !inputs.dependants.is_empty() && record.is_held() {
            return Decision::waiting_for_bindings(&inputs.dependants);
        }
        begin_deletion(spec, record, context);
    }
    match &mut record.state {
        // Its request would only be thrown away.
        InstanceState::Creating(Creation::NotStarted) if context.metadata.is_paused() => {
            Decision::waiting(LifecycleReason::Paused, "")
        }
        InstanceState::Creating(creation) => creation::advance(
            creation,
            |context| create_request(spec, inputs, context),
            context,
        ),
        InstanceState::Adopting(failure) => match inputs.wanted(spec, None) {
            Err(causes) => Decision::waiting_for_secrets(&causes),
            Ok(wanted) if inputs.is_retrievable => adoption::advance(
                &target_of(spec),
                SensitiveValues::of(&wanted.parameters.secret),
                failure.as_ref(),
                context,
            ),
            Ok(wanted) => {
                context.note(
                    LifecycleReason::Adopted,
                    "adopted on trust, since its class cannot be fetched",
                );
                record.state = InstanceState::Live(adopted(spec, wanted));
                decide(spec, record, inputs, context)
            }
        },
        InstanceState::Live(live) => update::decide(spec, live, inputs, context),
        InstanceState::Deleting(deletion) => engine::work_on(&mut deletion.operation, context),
        InstanceState::Released { .. } => Decision::released(
            LifecycleReason::Deprovisioned,
            "nothing more is to be done at the broker",
        ),
    }
}

pub fn apply_reply(
    spec: &ServiceInstanceSpec,
    record: &mut InstanceRecord,
    inputs: &Inputs,
    exchange: &Exchange,
    context: &mut Context<'_>,
) {
    let Exchange { request, reply } = exchange;
    let is_fetch = request.kind == RequestKind::Fetch;
    if reply.dashboard_url.is_some() && (!is_fetch || record.dashboard_url.is_none()) {
        // A fetch only fills a gap: a URL that is signed afresh each time would cost a write each time.
        record.dashboard_url.clone_from(&reply.dashboard_url);
    }
    match &mut record.state {
        InstanceState::Adopting(failure) if reply.meaning != Meaning::Done => {
            adoption::apply_failure(failure, &request.target, reply, context);
        }
        InstanceState::Adopting(_) => {
            if let Ok(wanted) = inputs.wanted(spec, None) {
                record.state =
                    InstanceState::Live(adopt_as_fetched(spec, wanted, inputs, reply, context));
            }
        }
        InstanceState::Live(live) if is_fetch => {
            observe::apply_reply(spec, live, inputs, reply, context)
        }
        _ if is_fetch => {}
        InstanceState::Live(live) => update::apply_reply(live, reply, context),
        InstanceState::Creating(creation) => {
            match creation::apply_reply(creation, reply, context) {
                Some(attempt) => {
                    let late_create_until = engine::late_create_until(&attempt.operation, context);
                    let target = attempt.operation.target;
                    context.note(
                        LifecycleReason::Provisioned,
                        format!("broker {} has it as {}", target.broker, target.id()),
                    );
                    let mut live = Live {
                        target,
                        applied: attempt.wanted,
                        provisioned_at: Some(context.now),
                        late_create_until,
                        ..Live::default()
                    };
                    observe::expect_provision(&mut live, context);
                    record.state = InstanceState::Live(Box::new(live));
                }
                None if creation.attempt().is_none() => record.dashboard_url = None,
                None => {}
            }
        }
        InstanceState::Deleting(deletion) => {
            if engine::apply_reply(&mut deletion.operation, reply, context).is_some() {
                context.note(
                    LifecycleReason::Deprovisioned,
                    format!("the broker confirms that {} is gone", request.target.id()),
                );
                *record = InstanceRecord::released(true);
            }
        }
        InstanceState::Released { .. } => {}
    }
}

fn create_request(
    spec: &ServiceInstanceSpec,
    inputs: &Inputs,
    context: &Context<'_>,
) -> Result<CreateRequest<Properties>, Decision> {
    if !context.allows(ManagementPolicy::Create) {
        return Err(Decision::stalled(
            LifecycleReason::BarredByPolicy,
            barred("provisioning", ManagementPolicy::Create),
        ));
    }
    let wanted = inputs
        .wanted(spec, None)
        .map_err(|causes| Decision::waiting_for_secrets(&causes))?;
    let target = target_of(spec);
    let body = context.bodies().provision(
        &target,
        wanted.parameters.revealed(),
        wanted.maintenance_version.as_deref(),
    );
    Ok(CreateRequest {
        target,
        body,
        sensitive_values: SensitiveValues::of(&wanted.parameters.secret),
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
    inputs: &Inputs,
    reply: &Reply,
    context: &mut Context<'_>,
) -> Box<Live> {
    let mut live = adopted(spec, wanted);
    if live.applied.maintenance_version.is_none() {
        live.applied.maintenance_version = reply.maintenance_version().map(str::to_owned);
    }
    context.note(
        LifecycleReason::Adopted,
        format!("broker {} has it as {}", spec.broker, live.target.id()),
    );
    observe::apply_reply(spec, &mut live, inputs, reply, context);
    live
}

/// Moves a record of any state to `Deleting` or `Released`.
fn begin_deletion(
    spec: &ServiceInstanceSpec,
    record: &mut InstanceRecord,
    context: &mut Context<'_>,
) {
    let may_delete = context.allows(ManagementPolicy::Delete);
    if !record.is_held() || may_delete && matches!(record.state, InstanceState::Deleting(_)) {
        return;
    }
    match record.deletion(spec, &context.origin(), context.now) {
        Some(operation) if may_delete => {
            context.transient.clear_schedules();
            let plan_ids = record.plan_ids().into_iter().map(str::to_owned).collect();
            record.state = InstanceState::Deleting(Box::new(Deletion {
                operation,
                applied: record.applied().cloned(),
                plan_ids,
            }));
        }
        left => {
            if let Some(operation) = left {
                context.note_left_at_broker(&operation.target);
            }
            *record = InstanceRecord::released(false);
        }
    }
}
