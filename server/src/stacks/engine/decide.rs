//! Moves the running plan as far as what is already known allows, and says what to do next.
//!
//! It reads no clock, disk or network. Asked twice about the same situation, it asks for the same actions.

use std::{collections::BTreeSet, time::Duration};

use sutler_api::{BlueprintPlan, PlanStep, Strategy, Timestamp};

use super::{
    inputs::Situation,
    progress::Place,
    render::Renderer,
    task::{Action, Judge, Need, Work},
};
use crate::{
    stacks::record::{Ending, Run, StackRecord, StepState, Task},
    support::clock::after,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(24);
const LONGEST_MESSAGE: usize = 2000;

/// What is to be done outside the record.
#[derive(Default)]
pub struct Agenda {
    pub actions: Vec<(Place, Action)>,
    /// When a retry, poll or timeout is due.
    pub wake_at: Option<Timestamp>,
}

impl Agenda {
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |other| other.min(time)));
    }
}

pub fn decide(situation: &Situation) -> (StackRecord, Agenda) {
    let mut record = situation.stored.record.clone();
    record.children.retain(|member| {
        situation.children.contains_key(&member.id)
            || !(member.is_leaving || situation.is_retained(&member.id))
    });
    let plan = (record.running())
        .filter(|_| !situation.stack().metadata.is_paused())
        .and_then(|(name, _)| situation.blueprint().plans.get(name));
    let Some((plan, run)) = plan.zip(record.running_mut()) else {
        return (record, Agenda::default());
    };
    let renderer = Renderer::new(situation);
    let mut agenda = Agenda::default();
    let ending = loop {
        if let Some(ending) = ending_of(run) {
            break ending;
        }
        start_due_steps(plan, run, situation.now);
        if !advance_steps(plan, run, &renderer, &mut agenda) {
            return (record, agenda);
        }
        agenda = Agenda::default();
    };
    record.end(ending, situation.now);
    (record, Agenda::default())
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

/// Gives whether any step has ended, in which case others may be due and the agenda is stale.
fn advance_steps<'a>(
    plan: &'a BlueprintPlan,
    run: &mut Run,
    renderer: &'a Renderer<'a>,
    agenda: &mut Agenda,
) -> bool {
    let mut steps = Vec::new();
    for (phase, (wanted, held)) in plan.phases.iter().zip(&mut run.phases).enumerate() {
        for (step, (wanted, held)) in wanted.steps.iter().zip(&mut held.steps).enumerate() {
            steps.push((
                Place {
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
    let mut judge = Judge {
        renderer,
        unfinished: BTreeSet::new(),
    };
    for (_, wanted, state) in &steps {
        let StepState::Running { tasks, .. } = &**state else {
            continue;
        };
        for (name, task) in wanted.tasks.iter().zip(tasks) {
            if let Ok(work) = Work::of(name, renderer) {
                judge
                    .unfinished
                    .extend(work.unfinished(task, renderer.situation));
            }
        }
    }

    let mut has_any_ended = false;
    for (place, wanted, state) in steps {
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
        *state = match advance_tasks(wanted, tasks, place, &judge, agenda) {
            Ok(None) => StepState::Complete,
            Ok(Some(waiting)) if renderer.situation.now < deadline => {
                agenda.wake_by(deadline);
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
    place: Place,
    judge: &Judge<'_>,
    agenda: &mut Agenda,
) -> Result<Option<String>, String> {
    let now = judge.renderer.situation.now;
    let mut waits = Vec::new();
    for (index, (name, task)) in step.tasks.iter().zip(tasks).enumerate() {
        let place = Place {
            task: index,
            ..place
        };
        let need = judge.need(name, task, place)?;
        // What follows a call may destroy what the call is there to save.
        let holds_the_rest = !matches!(need, Need::Nothing)
            && matches!(Work::of(name, judge.renderer), Ok(Work::Http(_)));
        match need {
            Need::Nothing => task.error = None,
            Need::Wait(message) => {
                task.error = None;
                waits.push(message);
            }
            Need::Act(action, message) => {
                waits.push(task.error.clone().unwrap_or(message));
                match task.next_attempt_at.filter(|time| now < *time) {
                    Some(time) => agenda.wake_by(time),
                    None => agenda.actions.push((place, action)),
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

/// A message can quote a child's, which can quote its own children's.
pub fn shortened(mut message: String) -> String {
    if message.len() > LONGEST_MESSAGE {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        message.push('…');
    }
    message
}
