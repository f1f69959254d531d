//! Mirrors a Stack's record in its status, and tells of each run's start and end in an Event.

use sutler_api::{
    BlueprintPlan, EventType, PhaseStatus, PlanStatus, RunStatus, Stack, StackChild, StackReason,
    StepStatus,
};

use super::inputs::Inputs;
use crate::{
    core::{
        admission::{Outcome, Writer},
        controller::StatusSummary,
        objects::Stored,
    },
    stacks::record::{ChildId, Ending, Phase, Run, StackRecord, Step, StepState},
    support::error::Result,
};

/// How far the deletion of the children has come.
pub enum Teardown {
    Waiting(String),
    Blocked(String),
    Done,
}

/// Saves `record` with the status that goes with it. Once the teardown is done, that lets the Stack go.
pub async fn save(
    writer: &Writer,
    inputs: &Inputs,
    record: StackRecord,
    teardown: Option<Teardown>,
) -> Result<Outcome<Stack>> {
    let mut stack = inputs.stack().clone();
    let status = &mut stack.status;
    status.plan_status = record
        .runs
        .iter()
        .map(|(plan, run)| (plan.clone(), plan_status(run)))
        .collect();
    let name = |id: &ChildId| id.key_in(inputs.stack()).name;
    let ids = || record.children.iter().map(|member| &member.id);
    status.retained = ids()
        .filter(|id| inputs.is_retained(id))
        .map(name)
        .collect();
    status.children = ids()
        .map(|id| StackChild {
            kind: id.kind.info().kind.to_owned(),
            name: name(id),
            ready: inputs.children.get(id).is_some_and(|child| child.is_ready),
        })
        .collect();
    summary(inputs, &record, teardown.as_ref()).apply(
        status,
        stack.metadata.generation,
        inputs.now,
    );
    if matches!(teardown, Some(Teardown::Done)) {
        stack.metadata.finish_cleanup();
    }
    record_events(writer, inputs.stack(), &stack).await?;
    writer.save(Stored::new(stack, record)).await
}

fn summary(inputs: &Inputs, record: &StackRecord, teardown: Option<&Teardown>) -> StatusSummary {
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

fn plan_status(run: &Run) -> PlanStatus {
    let phases: Vec<_> = run
        .phases
        .iter()
        .map(|phase| phase_status(phase, run.ending.is_some()))
        .collect();
    let has_started = run
        .phases
        .iter()
        .flat_map(|it| &it.steps)
        .any(|it| it.state != StepState::Pending);
    let (status, message) = match run.ending.as_ref().map(|(ending, _)| ending) {
        None if has_started => (RunStatus::InProgress, ""),
        None => (RunStatus::Pending, ""),
        Some(Ending::Complete) => (RunStatus::Complete, ""),
        Some(Ending::Failed(why)) => (RunStatus::FatalError, why.as_str()),
        Some(Ending::Cancelled(why)) => (RunStatus::Cancelled, why.as_str()),
        Some(Ending::Skipped) => (RunStatus::Cancelled, "skipped by the deletion"),
    };
    PlanStatus {
        uid: run.uid.clone(),
        status,
        message: message.to_owned(),
        started_by: run.author.name.clone(),
        started_at: Some(run.started_at),
        ended_at: run.ending.as_ref().map(|(_, time)| *time),
        phases,
    }
}

fn phase_status(phase: &Phase, has_run_ended: bool) -> PhaseStatus {
    let steps: Vec<_> = phase
        .steps
        .iter()
        .map(|step| step_status(step, has_run_ended))
        .collect();
    let status = if phase.is_complete() {
        RunStatus::Complete
    } else if steps.iter().all(|step| step.status == RunStatus::Pending) {
        RunStatus::Pending
    } else if steps
        .iter()
        .any(|step| step.status == RunStatus::FatalError)
    {
        RunStatus::FatalError
    } else if has_run_ended {
        RunStatus::Cancelled
    } else {
        RunStatus::InProgress
    };
    PhaseStatus {
        name: phase.name.clone(),
        status,
        steps,
    }
}

fn step_status(step: &Step, has_run_ended: bool) -> StepStatus {
    let (status, message) = match &step.state {
        StepState::Pending => (RunStatus::Pending, ""),
        StepState::Complete => (RunStatus::Complete, ""),
        StepState::Failed(why) => (RunStatus::FatalError, why.as_str()),
        StepState::Running { .. } if has_run_ended => (RunStatus::Cancelled, ""),
        StepState::Running { tasks, message, .. } if tasks.iter().any(|it| it.error.is_some()) => {
            (RunStatus::Error, message.as_str())
        }
        StepState::Running { message, .. } => (RunStatus::InProgress, message.as_str()),
    };
    StepStatus {
        name: step.name.clone(),
        status,
        message: message.to_owned(),
    }
}

/// The old status serves only to keep an Event from being repeated.
async fn record_events(writer: &Writer, old: &Stack, new: &Stack) -> Result<()> {
    for (plan, run) in &new.status.plan_status {
        let before = old.status.plan_status.get(plan);
        if before.is_some_and(|it| {
            (&it.uid, it.started_at, it.status) == (&run.uid, run.started_at, run.status)
        }) {
            continue;
        }
        let (type_, reason, news) = match run.status {
            RunStatus::Pending | RunStatus::Error => continue,
            RunStatus::InProgress => (
                EventType::Normal,
                StackReason::PlanRunning,
                format!("was started by {}", run.started_by),
            ),
            RunStatus::Complete => (
                EventType::Normal,
                StackReason::PlanComplete,
                "is complete".to_owned(),
            ),
            RunStatus::FatalError => (
                EventType::Warning,
                StackReason::PlanFailed,
                format!("failed at {}", run.message),
            ),
            RunStatus::Cancelled => (
                EventType::Normal,
                StackReason::PlanCancelled,
                format!("was {}", run.message),
            ),
        };
        writer
            .record_event(new, type_, reason, &format!("plan {plan} {news}"))
            .await?;
    }
    Ok(())
}
