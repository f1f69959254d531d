//! A binding from its bind or adoption to its unbind. Its life in between is in `rotate`.

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceBindingSpec};

use super::{
    inputs::World,
    issue,
    record::{BindingRecord, Bound, Issued, Occasion},
    rotate, unbind,
};
use crate::{
    core::controller::Verdict,
    osb::{Confidences, Meaning, Target},
    services::{
        operation::{
            Exchange, adoption,
            attempts::Creation,
            context::{Decision, Turn},
            creation,
        },
        parameters::missing_secret,
    },
};

pub fn decide(
    spec: &ServiceBindingSpec,
    record: &mut BindingRecord,
    world: &World,
    turn: &mut Turn<'_>,
) -> Decision {
    if let (BindingRecord::Creating(_), Some(id), Some(live)) =
        (&record, &spec.external_id, world.live())
    {
        *record = BindingRecord::Adopting(
            Target {
                binding_id: Some(id.clone()),
                ..live.target.clone()
            },
            None,
        );
    }
    if turn.metadata.is_deleting() {
        begin_deletion(record, world, turn);
    }
    match record {
        // An adopted binding has left this state once its instance is live, so here it only waits.
        BindingRecord::Creating(creation) => creation::advance(
            creation,
            |turn| issue::order(spec, world, None, Occasion::Request, turn),
            turn,
        ),
        BindingRecord::Adopting(target, setback) => match &spec.credentials_from {
            None if world.can_fetch => {
                adoption::advance(target, Confidences::default(), setback.as_ref(), turn)
            }
            None => Decision::stalled(
                LifecycleReason::CredentialsUnavailable,
                adoption::CREDENTIALS_UNAVAILABLE,
            ),
            Some(source) => {
                let name = &source.secret_ref.name;
                let Some(credentials) = world.secrets.get(name) else {
                    return Decision::waiting_for_secrets(&[missing_secret(
                        "spec.credentialsFrom",
                        name,
                    )]);
                };
                turn.note(
                    LifecycleReason::Adopted,
                    format!("took the credentials from Secret {name}"),
                );
                *record = bound_with(Issued::new(
                    target.clone(),
                    credentials.clone(),
                    spec.rotation_requests,
                    turn.now,
                ));
                decide(spec, record, world, turn)
            }
        },
        BindingRecord::Bound(bound) => rotate::decide(spec, bound, world, turn),
        BindingRecord::Unbinding(owed) => {
            let (step, verdict) = unbind::advance(owed, turn);
            Decision {
                step,
                verdict: verdict
                    .unwrap_or_else(|| Verdict::reconciling(false, LifecycleReason::Unbinding, "")),
            }
        }
        BindingRecord::Released { .. } => Decision::released(
            LifecycleReason::Unbound,
            "nothing more is to be done at the broker",
        ),
    }
}

pub fn absorb(
    spec: &ServiceBindingSpec,
    record: &mut BindingRecord,
    exchange: &Exchange,
    turn: &mut Turn<'_>,
) {
    let Exchange { inquiry, reply } = exchange;
    let has_it = format!(
        "broker {} has it as {}",
        inquiry.target.broker,
        inquiry.target.id()
    );
    match record {
        BindingRecord::Creating(creation) => {
            if let Some(attempt) = creation::absorb(creation, reply, turn) {
                turn.note(LifecycleReason::Bound, has_it);
                *record = bound_with(issue::issued_by(&attempt, exchange, turn));
            }
        }
        BindingRecord::Adopting(..) if reply.meaning == Meaning::Done && reply.has_binding() => {
            turn.note(LifecycleReason::Adopted, has_it);
            turn.memory.forget_pace();
            *record = bound_with(issue::issued(exchange, spec.rotation_requests, turn.now));
        }
        BindingRecord::Adopting(target, setback) => {
            adoption::absorb_failure(setback, target, reply, turn)
        }
        BindingRecord::Bound(bound) => rotate::absorb(bound, exchange, turn),
        BindingRecord::Unbinding(owed) => {
            unbind::absorb(owed, exchange, turn);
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
    }))
}

/// Moves a record of any state to `Unbinding` or `Released`.
fn begin_deletion(record: &mut BindingRecord, world: &World, turn: &mut Turn<'_>) {
    let may_delete = turn.allows(ManagementPolicy::Delete);
    match record {
        BindingRecord::Released { .. } => return,
        BindingRecord::Unbinding(_) if may_delete => return,
        _ => turn.memory.forget_pace(),
    }
    let mut owed = record.deletions(&turn.origin(), turn.now);
    if !may_delete {
        owed.drain(..)
            .for_each(|left| turn.note_left_at_broker(&left.target));
    }
    owed.iter_mut()
        .for_each(|deletion| world.follow_plan(&mut deletion.target));
    *record = if owed.is_empty() {
        BindingRecord::Released { was_unbound: false }
    } else {
        BindingRecord::Unbinding(owed)
    };
}
