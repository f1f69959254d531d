//! A live instance: which update is needed, if any, and what its outcome means. A failed one never deletes.

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceInstanceSpec};

use super::{
    inputs::Inputs,
    observe,
    record::{Activity, Fields, Finding, Live, Properties, Update},
};
use crate::{
    core::controller::StatusSummary,
    osb::{Changes, Observed, Reply, SensitiveValues},
    services::operation::{
        context::{Context, Decision, Step, barred, some_of},
        engine::{self, Ending},
        record::{Action, Failure, Operation, Phase},
    },
};

const UNUSABLE: &str = "the broker says that a failed update left it unusable";
const RETRY: &str = "to try again, change the spec or raise spec.updateRequests";

pub fn decide(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    if !inputs.is_retrievable {
        observe::forget(live);
    }
    let Decision { step, mut summary } = match continue_update(live, context) {
        Some(decision) => decision,
        None => {
            let Decision { step, summary } = choose(spec, live, inputs, context);
            let fetches = inputs.is_retrievable && live.update().is_none();
            let step = if fetches {
                step.or_sooner(observe::next_fetch_step(live, context))
            } else {
                step
            };
            Decision { step, summary }
        }
    };
    summary.ready = live.is_ready();
    if summary.ready {
        summary = summary.ready_because(origin_of(live), "");
    } else if live.observation.finding != Finding::Missing {
        summary = summary.ready_because(LifecycleReason::InstanceUnusable, UNUSABLE);
    }
    Decision { step, summary }
}

/// Takes a reply about the running update.
pub fn apply_reply(live: &mut Live, reply: &Reply, context: &mut Context<'_>) {
    let Activity::Updating(update) = &mut live.activity else {
        return;
    };
    live.is_broken |= reply.says_unusable();
    let Some(ending) = engine::apply_reply(&mut update.operation, reply, context) else {
        return;
    };
    let Activity::Updating(update) = std::mem::take(&mut live.activity) else {
        return;
    };
    if ending == Ending::Succeeded {
        context.note(
            LifecycleReason::Updated,
            format!(
                "the broker accepted the update of {}",
                in_words(&update.fields)
            ),
        );
        observe::expect_update(live, &update, context);
        live.is_broken = false;
        live.apply(update.properties);
    } else {
        let words = update.operation.failure.clone().unwrap_or_default();
        context.warn(ending.reason(), format!("Update: {words}"));
        let generation = update.operation.origin.generation;
        live.activity = Activity::UpdateFailed(Failure {
            reason: ending.reason(),
            words,
            generation,
        });
        remember_doubt(live, &update);
    }
}

/// Goes on with the running update, unless an edit replaces it.
fn continue_update(live: &mut Live, context: &mut Context<'_>) -> Option<Decision> {
    let Activity::Updating(update) = &mut live.activity else {
        return None;
    };
    let operation = &mut update.operation;
    let is_replaced = operation.is_due() && operation.origin.generation != context.generation();
    let is_barred = operation.phase == Phase::Sent && !context.allows(ManagementPolicy::Update);
    if !is_replaced && !is_barred {
        return Some(engine::work_on(operation, context));
    }
    if let Activity::Updating(update) = std::mem::take(&mut live.activity) {
        remember_doubt(live, &update);
    }
    None
}

/// If an update may have taken effect, the next one carries its fields again, so that a revert gets through.
fn remember_doubt(live: &mut Live, update: &Update) {
    if !update.operation.may_have_acted() {
        return;
    }
    live.unsure.add(&update.fields);
    if update.fields.plan && !live.unsure_plan_ids.contains(&update.properties.plan_id) {
        live.unsure_plan_ids.push(update.properties.plan_id.clone());
    }
    observe::note_replaced(
        &mut live.observation,
        Observed::of(&update.properties),
        &update.fields,
    );
}

/// What to do when no update is running. The first that applies wins.
fn choose(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    let wanted = match inputs.wanted(spec, Some(&live.applied)) {
        Ok(wanted) => wanted,
        Err(causes) => return Decision::waiting_for_secrets(&causes),
    };
    let asked = live.fields_to_reach(&wanted);
    if asked.is_empty() {
        live.applied.clone_from(&wanted);
    }
    let drift = observe::drift(spec, live);
    let may_update = context.allows(ManagementPolicy::Update);
    let is_missing = live.observation.finding == Finding::Missing;
    lift_stall(
        live,
        !asked.is_empty() || !drift.parameters.is_empty(),
        context,
    );

    // An observation of the broker's state must not be carried over to a new generation unchecked.
    let rests_on_observation = is_missing
        || if asked.is_empty() {
            !drift.is_empty()
        } else {
            !may_update
        };
    if inputs.is_retrievable
        && rests_on_observation
        && live.observation.generation != context.generation()
    {
        let summary = StatusSummary::reconciling(
            false,
            LifecycleReason::Observing,
            "asking the broker what it has",
        );
        return Decision {
            step: observe::fetch(live),
            summary,
        };
    }
    live.observation.generation = context.generation();

    match &live.activity {
        _ if is_missing => Decision::stalled(LifecycleReason::NotFoundAtBroker, observe::MISSING),
        Activity::UpdateFailed(failure) | Activity::NotApplied(failure) => {
            Decision::stalled(failure.reason, format!("{} ({RETRY})", failure.words))
        }
        _ if !asked.is_empty() && may_update => start(live, wanted, asked, &drift, inputs, context),
        _ if !asked.is_empty() => {
            let message = barred(
                &format!("updating {}", in_words(&asked)),
                ManagementPolicy::Update,
            );
            Decision::idle(StatusSummary::idle(
                false,
                LifecycleReason::BarredByPolicy,
                message,
            ))
        }
        Activity::Confirming(_) => Decision::waiting(
            LifecycleReason::Updating,
            "waiting for the broker to show the update that it accepted",
        ),
        _ if live.is_broken => Decision::stalled(
            LifecycleReason::InstanceUnusable,
            format!("{UNUSABLE}; {RETRY}"),
        ),
        _ if may_update && !drift.parameters.is_empty() => {
            correct(live, wanted, &drift, inputs, context)
        }
        _ if !drift.is_empty() => {
            let cure = if drift.parameters.is_empty() {
                "a plan is never changed back unasked; set spec.plan to the broker's, or change it at the broker".to_owned()
            } else {
                barred("correcting it", ManagementPolicy::Update)
            };
            let message = format!("{}; {cure}", observe::describe(&drift, inputs));
            Decision::idle(StatusSummary::idle(
                false,
                LifecycleReason::Drifted,
                message,
            ))
        }
        _ => Decision::idle(StatusSummary::current(origin_of(live), "")),
    }
}

/// A new generation lifts a stall, and so does having nothing left to send.
fn lift_stall(live: &mut Live, has_work: bool, context: &Context<'_>) {
    match &live.activity {
        Activity::UpdateFailed(failure)
            if failure.generation != context.generation() || !has_work =>
        {
            live.activity = Activity::Idle
        }
        Activity::NotApplied(failure) if failure.generation != context.generation() => {
            live.activity = Activity::Idle
        }
        _ => {}
    }
}

/// Corrects drifted parameters, less and less eagerly while something keeps changing them back.
fn correct(
    live: &mut Live,
    wanted: Properties,
    drift: &Observed,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    let (in_a_row, due) = observe::next_correction(&live.observation, context);
    if context.now < due {
        let message = format!(
            "{} again; the next correction is at {due:.0}",
            observe::describe(drift, inputs)
        );
        return Decision {
            step: Step::WaitUntil(due),
            summary: StatusSummary::reconciling(false, LifecycleReason::Drifted, message),
        };
    }
    live.observation.corrections = Some((in_a_row.saturating_add(1), context.now));
    start(live, wanted, Fields::default(), drift, inputs, context)
}

fn start(
    live: &mut Live,
    properties: Properties,
    mut fields: Fields,
    drift: &Observed,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    drift.parameters.keys().for_each(|key| fields.add_key(key));
    let changes = Changes {
        plan_id: fields.plan.then_some(&properties.plan_id),
        parameters: properties.parameters_of_update(&fields, inputs.plan(&properties.plan_id)),
        maintenance_version: properties
            .maintenance_version
            .as_deref()
            .filter(|_| fields.maintenance),
    };
    let sensitive_values =
        SensitiveValues::of(&properties.parameters.secret).and(&live.applied.parameters.secret);
    let mut operation = Operation::new(
        Action::Update,
        live.target.clone(),
        sensitive_values,
        context.origin(),
        context.now,
    );
    operation.body = Some(context.bodies().update(
        &live.target,
        live.applied.maintenance_version.as_deref(),
        changes,
    ));
    let decision = engine::work_on(&mut operation, context);
    live.activity = Activity::Updating(Box::new(Update {
        operation,
        properties,
        fields,
    }));
    decision
}

fn origin_of(live: &Live) -> LifecycleReason {
    if live.provisioned_at.is_some() {
        LifecycleReason::Provisioned
    } else {
        LifecycleReason::Adopted
    }
}

fn in_words(fields: &Fields) -> String {
    let parts = [
        (fields.plan, "the plan"),
        (fields.parameters.is_some(), "the parameters"),
        (fields.maintenance, "the maintenance version"),
    ];
    some_of(
        parts
            .into_iter()
            .filter(|(is_in, _)| *is_in)
            .map(|(_, name)| name.to_owned()),
    )
}
