//! Moves the running plan as far as what is already known allows, and says what its tasks need next.

use std::{collections::BTreeSet, time::Duration};

use sutler_api::{BlueprintPlan, PlanStep, Strategy, Timestamp};

use super::{
    decide::{NextActions, shortened},
    inputs::Inputs,
    progress::TaskPosition,
    render::Renderer,
    task::{Need, TaskPlanner, Work},
};
use crate::{
    stacks::record::{Ending, Run, StackRecord, StepState, Task},
    support::clock::after,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(24);

pub fn advance(inputs: &Inputs, record: &mut StackRecord) -> NextActions {
    let plan = (record.running())
        .filter(|_| !inputs.stack().metadata.is_paused())
        .and_then(|(name, _)| inputs.blueprint().plans.get(name));
    let Some((plan, run)) = plan.zip(record.running_mut()) else {
        return NextActions::default();
    };
    let renderer = Renderer::new(inputs);
    let mut next = NextActions::default();
    let ending = loop {
        if let Some(ending) = ending_of(run) {
            break ending;
        }
        start_due_steps(plan, run, inputs.now);
        if !advance_steps(plan, run, &renderer, &mut next) {
            return next;
        }
        next = NextActions::default();
    };
    record.end(ending, inputs.now);
    NextActions::default()
}

fn ending_of(run: &Run) -> Option<Ending> {
    for phase in &run.phases {
        for step in &phase.steps {
            if let StepState::Failed(why) = &step.state {
                return Some(Ending::Failed(format!(
                    "step {} of phase {}: {why}",
                    step.name, phase.name
                )));
            }
        }
    }
    run.phases
        .iter()
        .all(|phase| phase.is_complete())
        .then_some(Ending::Complete)
}

fn start_due_steps(plan: &BlueprintPlan, run: &mut Run, now: Timestamp) {
    let at_once = |strategy| {
        if strategy == Strategy::Serial {
            1
        } else {
            usize::MAX
        }
    };
    let phases = plan.phases.iter().zip(&mut run.phases);
    for (wanted, phase) in phases
        .filter(|(_, it)| !it.is_complete())
        .take(at_once(plan.strategy))
    {
        let steps = wanted.steps.iter().zip(&mut phase.steps);
        for (wanted, step) in steps
            .filter(|(_, it)| it.state != StepState::Complete)
            .take(at_once(wanted.strategy))
        {
            if step.state == StepState::Pending {
                step.state = StepState::Running {
                    since: now,
                    tasks: vec![Task::default(); wanted.tasks.len()],
                    message: String::new(),
                };
            }
        }
    }
}

/// Gives whether any step has ended, in which case others may be due and `next` is stale.
fn advance_steps<'a>(
    plan: &'a BlueprintPlan,
    run: &mut Run,
    renderer: &'a Renderer<'a>,
    next: &mut NextActions,
) -> bool {
    let mut steps = Vec::new();
    for (phase, (wanted, held)) in plan.phases.iter().zip(&mut run.phases).enumerate() {
        for (step, (wanted, held)) in wanted.steps.iter().zip(&mut held.steps).enumerate() {
            steps.push((
                TaskPosition {
                    generation: run.generation,
                    phase,
                    step,
                    task: 0,
                },
                wanted,
                &mut held.state,
            ));
        }
    }
    let mut planner = TaskPlanner {
        renderer,
        unfinished: BTreeSet::new(),
    };
    for (_, wanted, state) in &steps {
        let StepState::Running { tasks, .. } = &**state else {
            continue;
        };
        for (name, task) in wanted.tasks.iter().zip(tasks) {
            if let Ok(work) = Work::of(name, renderer) {
                planner
                    .unfinished
                    .extend(work.unfinished(task, renderer.inputs));
            }
        }
    }

    let mut has_any_ended = false;
    for (position, wanted, state) in steps {
        let StepState::Running {
            since,
            tasks,
            message,
        } = state
        else {
            continue;
        };
        let timeout = wanted.timeout.as_ref();
        let deadline = after(
            *since,
            timeout.map_or(DEFAULT_TIMEOUT, sutler_api::Duration::get),
        );
        *state = match advance_tasks(wanted, tasks, position, &planner, next) {
            Ok(None) => StepState::Complete,
            Ok(Some(waiting)) if renderer.inputs.now < deadline => {
                next.wake_by(deadline);
                *message = shortened(waiting);
                continue;
            }
            Ok(Some(waiting)) => {
                let timeout = timeout.map_or("24h".to_owned(), ToString::to_string);
                StepState::Failed(shortened(format!(
                    "it passed its timeout of {timeout}; {waiting}"
                )))
            }
            Err(fatal) => StepState::Failed(shortened(fatal)),
        };
        has_any_ended = true;
    }
    has_any_ended
}

/// Gives what the step waits for, or none once all its tasks are done.
fn advance_tasks(
    step: &PlanStep,
    tasks: &mut [Task],
    position: TaskPosition,
    planner: &TaskPlanner<'_>,
    next: &mut NextActions,
) -> Result<Option<String>, String> {
    let now = planner.renderer.inputs.now;
    let mut waits = Vec::new();
    for (index, (name, task)) in step.tasks.iter().zip(tasks).enumerate() {
        let position = TaskPosition {
            task: index,
            ..position
        };
        let need = planner.need(name, task, position)?;
        // What follows a call may destroy what the call is there to save.
        let holds_the_rest = !matches!(need, Need::Nothing)
            && matches!(Work::of(name, planner.renderer), Ok(Work::Http(_)));
        match need {
            Need::Nothing => task.error = None,
            Need::Wait(message) => {
                task.error = None;
                waits.push(message);
            }
            Need::Act(action, message) => {
                waits.push(task.error.clone().unwrap_or(message));
                match task.next_attempt_at.filter(|time| now < *time) {
                    Some(time) => next.wake_by(time),
                    None => next.actions.push((position, action)),
                }
                // A step's tasks start in order.
                if task.attempts == 0 {
                    break;
                }
            }
        }
        if holds_the_rest {
            break;
        }
    }
    Ok((!waits.is_empty()).then(|| waits.join("; ")))
}
