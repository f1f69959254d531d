//! What a Stack's conditions say.

use sutler_api::{BlueprintPlan, StackReason};

use super::{inputs::Inputs, teardown::Teardown};
use crate::{
    core::controller::StatusSummary,
    stacks::record::{Ending, Run, StackRecord, StepState},
};

pub fn summary(
    inputs: &Inputs,
    record: &StackRecord,
    teardown: Option<&Teardown>,
) -> StatusSummary {
    use StackReason::*;

    match teardown {
        Some(Teardown::Waiting(message)) => {
            return StatusSummary::reconciling(false, Deleting, message);
        }
        Some(Teardown::Blocked(message)) => {
            return StatusSummary::stalled(false, DeletionBlocked, message);
        }
        Some(Teardown::Done) => {
            return StatusSummary::idle(
                false,
                Deleting,
                "the children are gone; other finalizers remain",
            );
        }
        None => {}
    }
    let metadata = &inputs.stack().metadata;
    let (readiness, about_children) = readiness(inputs, record);
    let ready = readiness == ChildrenReady;
    let (plan, run) = record.newest(inputs.stack()).unzip();
    let plan = plan.unwrap_or(BlueprintPlan::DEPLOY);
    let ending = run
        .and_then(|run| run.ending.as_ref())
        .map(|(ending, _)| ending);
    let summary = match (ending, &record.owed_plan) {
        _ if metadata.is_paused() => StatusSummary::idle(
            ready,
            Paused,
            "the annotation sutler/paused holds plans and deletion back; remove it to go on",
        ),
        (None, _) => StatusSummary::reconciling(
            ready,
            PlanRunning,
            format!(
                "plan {plan} is running{}",
                run.map(activity).unwrap_or_default()
            ),
        ),
        (Some(Ending::Failed(why) | Ending::Cancelled(why)), _) if metadata.is_deleting() => {
            let cure = "trigger it again, or delete with skipCleanup=true";
            StatusSummary::stalled(
                ready,
                DeletionBlocked,
                format!("plan {plan} did not complete: {why}; {cure}"),
            )
        }
        (Some(Ending::Failed(why)), _) => StatusSummary::stalled(
            ready,
            PlanFailed,
            format!("plan {plan} failed at {why}; mend that, then trigger the plan again"),
        ),
        (Some(Ending::Cancelled(_)), _) => {
            StatusSummary::idle(ready, PlanCancelled, format!("plan {plan} was cancelled"))
        }
        (Some(_), Some(owed)) => StatusSummary::idle(
            ready,
            PlanOwed,
            format!("plan {owed} has not completed; trigger it again"),
        ),
        (Some(_), None) => {
            StatusSummary::idle(ready, PlanComplete, format!("plan {plan} is complete"))
        }
    };
    summary
        .up_to_date(record.owed_plan.is_none() && !metadata.is_deleting())
        .ready_because(readiness, about_children)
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
            Some(_) => "is not ready",
            None => "is gone; trigger a plan that applies it to make a new one",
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
