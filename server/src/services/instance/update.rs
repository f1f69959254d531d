//! A live instance: which update is needed, if any, and what its outcome means. A failed one never deletes.

use sutler_api::{LifecycleReason, ManagementPolicy, ServiceInstanceSpec};

use super::{
    consent,
    inputs::Inputs,
    observe,
    record::{Activity, Fields, Finding, Live, Properties, Update},
    settings, update_request,
};
use crate::{
    core::controller::StatusSummary,
    osb::{MAY_DESTROY, Meaning, Observed, Reply},
    services::operation::{
        context::{Context, Decision, Schedule, Step, barred, some_of},
        engine::{self, Completion},
        record::{Failure, Phase, RetryWhen},
        report,
    },
    support::planted_bugs::planted_bug,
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
    let Decision { step, mut summary } = match continue_update(spec, live, inputs, context) {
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
    if let Some(version) = upgrade_to_advise(spec, live, inputs) {
        summary.message += &format!(
            "; some brokers take no change before an upgrade, for which set spec.maintenanceVersion to {version}"
        );
    }
    summary.ready = live.is_ready();
    if summary.ready {
        summary = summary.ready_because(
            origin_of(live),
            live.last_message.clone().unwrap_or_default(),
        );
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
    let Some(completion) = engine::apply_reply(&mut update.operation, reply, context) else {
        return;
    };
    let Activity::Updating(update) = std::mem::take(&mut live.activity) else {
        return;
    };
    if (update.operation.body.as_ref()).is_some_and(|body| body.contains_key(MAY_DESTROY)) {
        live.consent_used_at = Some(update.operation.origin.generation);
    }
    let only_drops_version =
        update.fields == Fields::VERSION && update.properties.maintenance_version.is_none();
    match completion {
        Completion::Succeeded => succeeded(live, *update, context),
        // This broker has no use for the removal, so the change that was waiting for it can go.
        Completion::Refused if only_drops_version => live.applied.maintenance_version = None,
        Completion::Failed if reply.says_would_destroy() => {
            await_consent(live, &update, reply, context)
        }
        _ => failed(live, &update, completion, reply, context),
    }
}

fn succeeded(live: &mut Live, update: Update, context: &mut Context<'_>) {
    let accepted = format!(
        "the broker accepted the update of {}",
        in_words(&update.fields)
    );
    let last_message = update.operation.last_message.as_deref();
    context.note(
        LifecycleReason::Updated,
        report::with_last_message(accepted, last_message),
    );
    observe::expect_update(live, &update, context);
    (live.is_broken, live.may_be_busy) = (false, false);
    live.last_message = update.operation.last_message;
    live.apply(update.properties, &update.fields);
}

fn await_consent(live: &mut Live, update: &Update, reply: &Reply, context: &mut Context<'_>) {
    context.warn(LifecycleReason::DestroyNotAllowed, &reply.words);
    live.consent_narrowed_at = Some(update.operation.origin.generation);
    live.activity = Activity::UpdateFailed(Failure {
        reason: LifecycleReason::DestroyNotAllowed,
        words: reply.words.clone(),
        generation: update.operation.origin.generation,
        cure: Some(RetryWhen::DestroyAllowed),
    });
    remember_doubt(live, update);
}

fn failed(
    live: &mut Live,
    update: &Update,
    completion: Completion,
    reply: &Reply,
    context: &mut Context<'_>,
) {
    let words = update.operation.failure.clone().unwrap_or_default();
    context.warn(completion.reason(), format!("Update: {words}"));
    let is_correction =
        update.properties == live.applied && !update.fields.plan && live.unsure.is_empty();
    let cure = match completion {
        _ if reply.says_version_conflict() => {
            Some(RetryWhen::OtherVersion(update.offered_version.clone()))
        }
        Completion::Refused => None,
        _ => (is_correction && !reply.says_unrepeatable()).then_some(RetryWhen::Time),
    };
    live.activity = Activity::UpdateFailed(Failure {
        reason: completion.reason(),
        words,
        generation: update.operation.origin.generation,
        cure,
    });
    remember_doubt(live, update);
    live.may_be_busy = reply.meaning == Meaning::Working;
    if completion != Completion::Refused {
        // Some brokers record an update when they accept it, and a revert has to undo that.
        if update.properties.plan_id != live.applied.plan_id {
            live.failed_plan_id = Some(update.properties.plan_id.clone());
        }
        context.transient.next_fetch = Some(Schedule::first(context.now));
    }
}

/// For an instance that is being deleted: starts or goes on with an upgrade that its spec asks for.
pub fn upgrade_only(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Option<Decision> {
    let is_asked = spec.maintenance_version.is_some()
        && spec.maintenance_version.as_deref() == inputs.available_version(&live.applied);
    let is_free = match &live.activity {
        Activity::Updating(it) => it.fields == Fields::VERSION || it.operation.is_due(),
        Activity::UpdateFailed(failure) => failure.generation != context.generation(),
        _ => true,
    };
    if !is_asked || !is_free || !context.allows(ManagementPolicy::Update) {
        return None;
    }
    continue_update(spec, live, inputs, context).or_else(|| {
        let upgraded = Properties {
            maintenance_version: spec.maintenance_version.clone(),
            ..live.applied.clone()
        };
        Some(start(
            spec,
            live,
            upgraded,
            Fields::VERSION,
            inputs,
            context,
        ))
    })
}

/// Goes on with the running update, unless an edit or a new catalog replaces it.
fn continue_update(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Option<Decision> {
    let Activity::Updating(update) = &mut live.activity else {
        return None;
    };
    let operation = &mut update.operation;
    let is_outdated = operation.origin.generation != context.generation()
        || update.offered_version.as_deref() != inputs.offered_version(&spec.resolved.plan_id);
    let is_barred = operation.phase == Phase::Sent && !context.allows(ManagementPolicy::Update);
    let is_replaced = operation.is_due() && is_outdated;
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
    live.unsure.plan |= update.fields.plan;
    live.unsure.maintenance |= update.fields.maintenance;
    // A key that was only being corrected is left to the next fetch, since it may be ignored by then.
    let (old, new) = (&live.applied.parameters, &update.properties.parameters);
    for key in update
        .fields
        .keys()
        .filter(|key| old.get(key) != new.get(key))
    {
        live.unsure.add_key(key);
    }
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
    let mut asked = live.fields_to_reach(&wanted);
    if asked.is_empty() {
        live.applied.clone_from(&wanted);
        consent::narrow(live, context.generation(), context);
    }
    settings::follow_plan(live, inputs, context);
    let drift = observe::drift(spec, live);
    let is_correctable =
        !drift.parameters.is_empty() || !live.observation.drifted_settings.is_empty();
    let has_drifted = is_correctable || !drift.is_empty();
    let shown_plan = (drift.plan_id.as_ref()).filter(|id| inputs.plan(id).is_some());
    (live.target.plan_id).clone_from(shown_plan.unwrap_or(&live.applied.plan_id));
    // This drift is our own failed update's, so the spec's plan is no change made unasked.
    asked.plan |= drift.plan_id.is_some() && drift.plan_id == live.failed_plan_id;
    let may_update = context.allows(ManagementPolicy::Update);
    let is_missing = live.observation.finding == Finding::Missing;
    lift_stall(
        live,
        !asked.is_empty() || is_correctable,
        inputs.offered_version(&spec.resolved.plan_id),
        context,
    );

    // An observation of the broker's state must not be carried over to a new generation unchecked.
    let rests_on_observation = is_missing
        || drift.plan_id.is_some()
        || if asked.is_empty() {
            has_drifted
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
            step: Step::call(observe::fetch(live)),
            summary,
        };
    }
    live.observation.generation = context.generation();

    match &live.activity {
        _ if is_missing => Decision::stalled(LifecycleReason::NotFoundAtBroker, observe::MISSING),
        Activity::UpdateFailed(failure) if failure.cure == Some(RetryWhen::Time) => {
            let (_, due) = observe::next_correction(&live.observation, context);
            let message = format!("{}; the next correction is at {due:.0}", failure.words);
            Decision {
                step: Step::WaitUntil(due),
                summary: StatusSummary::reconciling(false, LifecycleReason::Drifted, message),
            }
        }
        Activity::UpdateFailed(failure) if failure.cure == Some(RetryWhen::DestroyAllowed) => {
            let cure = consent::how_to_give(live, context);
            Decision::stalled(failure.reason, format!("{} ({cure})", failure.words))
        }
        Activity::UpdateFailed(failure) | Activity::NotApplied(failure) => {
            Decision::stalled(failure.reason, format!("{} ({RETRY})", failure.words))
        }
        _ if !asked.is_empty() && may_update => start(spec, live, wanted, asked, inputs, context),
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
        _ if may_update && is_correctable => correct(spec, live, wanted, inputs, context),
        _ if has_drifted => {
            let cure = if !is_correctable {
                "a plan is never changed back unasked; set spec.plan to the broker's, or change it at the broker".to_owned()
            } else {
                barred("correcting it", ManagementPolicy::Update)
            };
            let message = format!("{}; {cure}", describe_drift(spec, live, inputs));
            Decision::idle(StatusSummary::idle(
                false,
                LifecycleReason::Drifted,
                message,
            ))
        }
        _ => Decision::idle(StatusSummary::current(origin_of(live), "")),
    }
}

/// A new generation lifts a stall, and so does having nothing left to send, or the failure's own cure.
fn lift_stall(
    live: &mut Live,
    has_work: bool,
    offered_version: Option<&str>,
    context: &Context<'_>,
) {
    let is_lifted = match &live.activity {
        Activity::UpdateFailed(failure) => {
            failure.generation != context.generation()
                || !has_work
                || failure.is_outdated(offered_version)
                || failure.cure == Some(RetryWhen::DestroyAllowed)
                    && consent::is_given(live, context)
                || failure.cure == Some(RetryWhen::Time)
                    && observe::next_correction(&live.observation, context).1 <= context.now
        }
        Activity::NotApplied(failure) => failure.generation != context.generation(),
        _ => false,
    };
    if is_lifted {
        live.activity = Activity::Idle;
    }
}

/// Corrects drifted parameters, less and less eagerly while something keeps changing them back.
fn correct(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    wanted: Properties,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    planted_bug!(NeverCorrectsDrift => return Decision::idle(StatusSummary::idle(false, LifecycleReason::Drifted, "")));
    let (in_a_row, due) = observe::next_correction(&live.observation, context);
    if context.now < due {
        let message = format!(
            "{} again; the next correction is at {due:.0}",
            describe_drift(spec, live, inputs)
        );
        return Decision {
            step: Step::WaitUntil(due),
            summary: StatusSummary::reconciling(false, LifecycleReason::Drifted, message),
        };
    }
    live.observation.corrections = Some((in_a_row.saturating_add(1), context.now));
    start(spec, live, wanted, Fields::default(), inputs, context)
}

fn describe_drift(spec: &ServiceInstanceSpec, live: &Live, inputs: &Inputs) -> String {
    match observe::drift(spec, live) {
        drift if drift.is_empty() => settings::describe(&live.observation.drifted_settings),
        drift => observe::describe(&drift, inputs),
    }
}

fn start(
    spec: &ServiceInstanceSpec,
    live: &mut Live,
    wanted: Properties,
    asked: Fields,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    let mut update = update_request::next(spec, live, wanted, asked, inputs, context);
    let decision = engine::work_on(&mut update.operation, context);
    live.activity = Activity::Updating(Box::new(update));
    decision
}

/// The version to ask for, if an update is failing and the instance is not on its plan's.
fn upgrade_to_advise<'a>(
    spec: &ServiceInstanceSpec,
    live: &Live,
    inputs: &'a Inputs,
) -> Option<&'a str> {
    let is_failing = matches!(live.activity, Activity::UpdateFailed(_))
        || live
            .update()
            .is_some_and(|it| it.operation.failure.is_some());
    (inputs.available_version(&live.applied))
        .filter(|version| is_failing && Some(*version) != spec.maintenance_version.as_deref())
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
        (fields.is_empty(), "the plan's settings"),
    ];
    some_of(
        parts
            .into_iter()
            .filter(|(is_in, _)| *is_in)
            .map(|(_, name)| name.to_owned()),
    )
}
