//! A binding from its bind or adoption to its unbind. Its life in between is in `rotate`.

use std::collections::BTreeSet;

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceBindingSpec};

use super::{
    inputs::Inputs,
    issue, observe,
    record::{BindingRecord, Bound, Issued, RotationCause},
    rotate, unbind,
};
use crate::{
    core::controller::StatusSummary,
    osb::{Meaning, RequestKind, SensitiveValues, Target},
    services::{
        operation::{
            Exchange, adoption,
            attempts::Creation,
            context::{Context, Decision},
            creation, report,
        },
        parameters::missing_secret,
    },
};

pub fn decide(
    spec: &ServiceBindingSpec,
    record: &mut BindingRecord,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    if let (BindingRecord::Creating(_), Some(id), Some(live)) =
        (&record, &spec.external_id, inputs.live())
    {
        *record = BindingRecord::Adopting(
            Target {
                binding_id: Some(id.clone()),
                ..live.target.clone()
            },
            None,
        );
    }
    if context.metadata.is_deleting() {
        begin_deletion(record, inputs, context);
    }
    match record {
        // An adopted binding has left this state once its instance is live, so here it only waits.
        BindingRecord::Creating(creation) => creation::advance(
            creation,
            |context| issue::create_request(spec, inputs, None, RotationCause::Request, context),
            context,
        ),
        BindingRecord::Adopting(target, failure) => match &spec.credentials_from {
            None if inputs.can_fetch => adoption::advance(
                target,
                SensitiveValues::default(),
                failure.as_ref(),
                context,
            ),
            None => Decision::stalled(
                LifecycleReason::CredentialsUnavailable,
                adoption::CREDENTIALS_UNAVAILABLE,
            ),
            Some(source) => {
                let name = &source.secret_ref.name;
                let Some(credentials) = inputs.secrets.get(name) else {
                    return Decision::waiting_for_secrets(&[missing_secret(
                        "spec.credentialsFrom",
                        name,
                    )]);
                };
                context.note(
                    LifecycleReason::Adopted,
                    format!("took the credentials from Secret {name}"),
                );
                *record = bound_with(Issued::new(
                    target.clone(),
                    credentials.clone(),
                    spec.rotation_requests,
                    context.now,
                ));
                decide(spec, record, inputs, context)
            }
        },
        BindingRecord::Bound(bound) => rotate::decide(spec, bound, inputs, context),
        BindingRecord::Unbinding(owed) => {
            let (step, summary) = unbind::advance(owed, context);
            let mut summary = summary.unwrap_or_else(|| {
                StatusSummary::reconciling(false, LifecycleReason::Unbinding, "")
            });
            let most_tried = owed.iter().max_by_key(|deletion| deletion.attempts);
            summary.message += most_tried.map_or("", report::way_out);
            Decision { step, summary }
        }
        BindingRecord::Released { .. } => Decision::released(
            LifecycleReason::Unbound,
            "nothing more is to be done at the broker",
        ),
    }
}

pub fn apply_reply(
    spec: &ServiceBindingSpec,
    record: &mut BindingRecord,
    inputs: &Inputs,
    exchange: &Exchange,
    context: &mut Context<'_>,
) {
    let Exchange { request, reply } = exchange;
    let has_it = format!(
        "broker {} has it as {}",
        request.target.broker,
        request.target.id()
    );
    match record {
        BindingRecord::Creating(creation) => {
            if let Some(attempt) = creation::apply_reply(creation, reply, context) {
                context.note(
                    LifecycleReason::Bound,
                    issue::with_last_message(has_it, &attempt, reply),
                );
                *record = bound_with(issue::issued_by(&attempt, exchange, context));
            }
        }
        BindingRecord::Adopting(..) if reply.meaning == Meaning::Done && reply.has_binding() => {
            context.note(LifecycleReason::Adopted, has_it);
            context.transient.clear_schedules();
            *record = bound_with(issue::issued(exchange, spec.rotation_requests, context.now));
        }
        BindingRecord::Adopting(target, failure) => {
            adoption::apply_failure(failure, target, reply, context)
        }
        BindingRecord::Bound(bound)
            if request.kind == RequestKind::Fetch
                && !bound.in_secret().is_cut_off
                && request.target.id() == bound.in_secret().target.id() =>
        {
            observe::apply_reply(spec, bound.in_secret_mut(), inputs, reply, context)
        }
        BindingRecord::Bound(bound) => rotate::apply_reply(bound, exchange, context),
        BindingRecord::Unbinding(owed) => {
            unbind::apply_reply(owed, exchange, context);
            if owed.is_empty() {
                *record = BindingRecord::Released { was_unbound: true };
            }
        }
        BindingRecord::Released { .. } => {}
    }
}

fn bound_with(issued: Issued) -> BindingRecord {
    BindingRecord::Bound(Box::new(Bound {
        issued,
        rotation: Creation::NotStarted,
        superseded: None,
        retiring: Vec::new(),
        last_automatic_rotation: None,
        failed_rotations: None,
        revoked_below: 0,
        revoked_ids: BTreeSet::new(),
    }))
}

/// Moves a record of any state to `Unbinding` or `Released`.
fn begin_deletion(record: &mut BindingRecord, inputs: &Inputs, context: &mut Context<'_>) {
    let may_delete = context.allows(ManagementPolicy::Delete);
    match record {
        BindingRecord::Released { .. } => return,
        BindingRecord::Unbinding(_) if may_delete => return,
        _ => context.transient.clear_schedules(),
    }
    let mut owed = record.deletions(&context.origin(), context.now);
    if !may_delete {
        owed.drain(..)
            .for_each(|left| context.note_left_at_broker(&left.target));
    }
    owed.iter_mut()
        .for_each(|deletion| inputs.follow_plan(&mut deletion.target));
    *record = if owed.is_empty() {
        BindingRecord::Released { was_unbound: false }
    } else {
        BindingRecord::Unbinding(owed)
    };
}
