//! What a Stack's conditions say. They speak of every plan that it owes and of every child, not of its last run.

use sutler_api::{BlueprintPlan, StackReason};

use super::{
    decide::truncated,
    inputs::Inputs,
    lag::{APPLY_IT, worst_lag},
    teardown::Teardown,
};
use crate::{
    core::controller::{Activity, StatusSummary},
    stacks::record::{Ending, Run, StackRecord, StepState},
    support::planted_bugs::planted_bug,
};

pub fn summary(
    inputs: &Inputs,
    record: &StackRecord,
    teardown: Option<&Teardown>,
) -> StatusSummary {
    use StackReason::{ChildrenReady, Deleting, DeletionBlocked};

    match teardown {
        Some(Teardown::Waiting(message)) => StatusSummary::reconciling(false, Deleting, message),
        Some(Teardown::Blocked(message)) => StatusSummary::stalled(false, DeletionBlocked, message),
        Some(Teardown::Done) => {
            let message = "the children are gone; other finalizers remain";
            StatusSummary::idle(false, Deleting, message)
        }
        None => {
            let (readiness, about_children) = readiness(inputs, record);
            let lag = worst_lag(inputs, record);
            let is_up_to_date = record.is_deployed
                && !record.owes_a_plan()
                && lag.is_none()
                && !inputs.stack().metadata.is_deleting();
            let mut summary = most_pressing(inputs, record, lag);
            summary.ready = readiness == ChildrenReady;
            (inputs.expiry).report(&inputs.stack().metadata, &mut summary);
            summary.message = truncated(summary.message);
            planted_bug!(StaysReadyOnceDeployed => summary.ready = record.is_deployed);
            planted_bug!(TakesFailedPlanForDone => return summary.up_to_date(record.running().is_none()));
            (summary.up_to_date(is_up_to_date)).ready_because(readiness, about_children)
        }
    }
}

/// What most needs to be known. The first that applies wins.
fn most_pressing(
    inputs: &Inputs,
    record: &StackRecord,
    lag: Option<StatusSummary>,
) -> StatusSummary {
    use StackReason::*;

    let (idle, stalled) = (StatusSummary::idle, StatusSummary::stalled);
    let metadata = &inputs.stack().metadata;
    if metadata.is_paused() {
        let message =
            "the annotation sutler/paused holds plans and deletion back; remove it to go on";
        return StatusSummary::idle(false, Paused, message);
    }
    let mut failures: Vec<_> = record.failures().collect();
    failures.retain(|(plan, _)| inputs.blueprint().plans.contains_key(*plan));
    if let Some((plan, run)) = record.running() {
        let mut message = format!("plan {plan} is running{}", activity(run));
        message.extend(
            failures
                .iter()
                .map(|(plan, _)| format!("; plan {plan} failed earlier")),
        );
        return StatusSummary::reconciling(false, PlanRunning, message);
    }
    let (newest, run) = record.newest(inputs.stack()).unzip();
    let newest = newest.unwrap_or(BlueprintPlan::DEPLOY);
    let ending = run
        .and_then(|run| run.ending.as_ref())
        .map(|(ending, _)| ending);
    if let Some(Ending::Failed(why) | Ending::Cancelled(why)) = ending
        && metadata.is_deleting()
    {
        let cure = "trigger it again, or delete with skipCleanup=true";
        return stalled(
            false,
            DeletionBlocked,
            format!("plan {newest} did not complete: {why}; {cure}"),
        );
    }

    let failed = |reason, (plan, why): (&str, &str)| {
        let other_cure = if record.owes(plan) {
            ""
        } else {
            ", or cancel to dismiss the failure"
        };
        let message = format!(
            "plan {plan} failed at {why}; mend that, then trigger the plan again{other_cure}"
        );
        stalled(false, reason, message)
    };
    let of_newest = failures.iter().find(|(plan, _)| *plan == newest);
    if let Some(failure) = of_newest.or(failures.iter().find(|(plan, _)| record.owes(plan))) {
        return failed(PlanFailed, *failure);
    }
    if let Some(plan) = record.next_queued() {
        return StatusSummary::reconciling(
            false,
            PlanRunning,
            format!("plan {plan} is about to start"),
        );
    }
    let owed = record.owed_plans.first().map(String::as_str);
    let owed = owed.or((!record.is_deployed).then_some(BlueprintPlan::DEPLOY));
    match (lag, failures.first(), owed) {
        (Some(lag), ..) if lag.activity == Activity::Stalled => lag,
        (Some(lag), _, None) if lag.activity == Activity::Reconciling => lag,
        (None, Some(failure), None) => failed(EarlierFailure, *failure),
        (_, Some(failure), _) => failed(PlanFailed, *failure),
        (Some(lag), None, None) => lag,
        _ if matches!(ending, Some(Ending::Cancelled(_))) && owed.is_none_or(|it| it == newest) => {
            idle(false, PlanCancelled, format!("plan {newest} was cancelled"))
        }
        (.., Some(owed)) => idle(
            false,
            PlanOwed,
            format!("plan {owed} has not completed; trigger it again"),
        ),
        _ if ending != Some(&Ending::Complete) => idle(
            false,
            PlanCancelled,
            format!("the failure of plan {newest} was dismissed"),
        ),
        _ => idle(false, PlanComplete, format!("plan {newest} is complete")),
    }
}

fn readiness(inputs: &Inputs, record: &StackRecord) -> (StackReason, String) {
    if !record.is_deployed {
        return (
            StackReason::NotDeployed,
            "plan deploy has not completed".to_owned(),
        );
    }
    let staying = record.children.iter().filter(|member| !member.is_leaving);
    for id in staying.map(|member| &member.id) {
        let fault = match inputs.children.get(id) {
            Some(child) if child.is_ready => continue,
            Some(_) => "is not ready".to_owned(),
            None => format!("is gone; {APPLY_IT} to make a new one"),
        };
        return (
            StackReason::ChildNotReady,
            format!("{} {fault}", inputs.describe(id)),
        );
    }
    (
        StackReason::ChildrenReady,
        "every child is ready".to_owned(),
    )
}

/// What the first running step waits for.
fn activity(run: &Run) -> String {
    let mut steps = run.phases.iter().flat_map(|phase| &phase.steps);
    let waiting = steps.find_map(|step| match &step.state {
        StepState::Running { message, .. } => Some(format!(", at step {}: {message}", step.name)),
        _ => None,
    });
    waiting.unwrap_or_default()
}
