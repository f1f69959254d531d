//! What one task needs next. Pure, like all that `decide` calls.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sutler_api::{BlueprintSpec, ChildKind, HttpTask};

use super::{
    call::Call,
    inputs::Inputs,
    progress::TaskPosition,
    render::{Rendered, Renderer, reads_in},
    teardown,
};
use crate::stacks::record::{ChildId, Health, Task};

/// Something to do outside the record.
pub enum Action {
    Change(Change),
    Call(Box<Call>),
}

/// A change to children, made in this order, all or none.
pub enum Change {
    Write(Vec<Rendered>),
    Delete(Vec<ChildId>),
}

pub enum Need {
    Nothing,
    Wait(String),
    Act(Action, String),
}

/// A task, with a toggle turned into what it stands for now.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Apply(&'a [String]),
    Delete(&'a [String]),
    Http(&'a HttpTask),
}

impl<'a> Work<'a> {
    /// An error is fatal, here and in `need`.
    pub fn of(name: &str, renderer: &Renderer<'a>) -> Result<Self, String> {
        let task = (renderer.inputs.blueprint().tasks.get(name))
            .ok_or_else(|| format!("there is no task {name}"))?;
        if let Some(toggle) = &task.toggle {
            let path = format!("tasks.{name}.toggle.when");
            return match renderer.json(
                &toggle.when.as_str().into(),
                &path,
                BlueprintSpec::VARIABLES,
            )? {
                Some(Value::Bool(true)) => Ok(Self::Apply(&toggle.resources)),
                Some(Value::Bool(false)) | None => Ok(Self::Delete(&toggle.resources)),
                Some(_) => Err(format!("{path}: the expression must give true or false")),
            };
        }
        Ok(match &task.http {
            Some(http) => Self::Http(http),
            None if task.delete.is_empty() => Self::Apply(&task.apply),
            None => Self::Delete(&task.delete),
        })
    }

    /// The keys of the resources that it has yet to write, or to see ready.
    pub fn unfinished(self, task: &Task, inputs: &Inputs) -> Vec<&'a str> {
        let Self::Apply(keys) = self else {
            return Vec::new();
        };
        let is_done = |key: &str| {
            task.written.contains(key)
                && inputs
                    .child(key)
                    .is_some_and(|it| it.health == Health::Current)
        };
        keys.iter()
            .map(String::as_str)
            .filter(|key| !is_done(key))
            .collect()
    }
}

/// Judges the tasks of the running steps.
pub struct TaskPlanner<'a> {
    pub renderer: &'a Renderer<'a>,
    /// The resources that running tasks are still bringing about. A template that reads one waits for it.
    pub unfinished: BTreeSet<&'a str>,
}

impl TaskPlanner<'_> {
    pub fn need(&self, name: &str, task: &Task, position: TaskPosition) -> Result<Need, String> {
        match Work::of(name, self.renderer)? {
            Work::Apply(keys) => self.apply(keys, task),
            Work::Delete(keys) => self.delete(keys),
            Work::Http(_) if task.is_answered => Ok(Need::Nothing),
            Work::Http(http) => {
                if let Some(input) = self.missing_input(&json!(http), "") {
                    return Ok(Need::Wait(format!("waiting for {input}")));
                }
                let call = Call::render(name, http, task, position, self.renderer)?;
                Ok(Need::Act(
                    Action::Call(Box::new(call)),
                    format!("waiting for task {name} to finish"),
                ))
            }
        }
    }

    fn apply(&self, keys: &[String], task: &Task) -> Result<Need, String> {
        let inputs = self.renderer.inputs;
        let ids: BTreeSet<_> = keys.iter().filter_map(|key| inputs.id_of(key)).collect();
        let (mut writes, mut waits) = (Vec::new(), Vec::new());
        for id in ids {
            let name = inputs.describe(&id);
            match (
                inputs.children.get(&id),
                inputs.blueprint().resources.get(&id.key),
            ) {
                (Some(child), _) if child.metadata.is_deleting() => {
                    waits.push(format!("the old {name} to go"))
                }
                (Some(child), _) if task.written.contains(&id.key) => match &child.health {
                    Health::Current => {}
                    Health::Behind(state) => waits.push(format!("{name} ({state})")),
                    Health::Stalled(why) => return Err(format!("{name} is stalled: {why}")),
                },
                (_, Some(resource)) => match self.missing_input(&json!(resource), &id.key) {
                    Some(input) => waits.push(format!("{input} (needed by {name})")),
                    None => {
                        writes.push(self.renderer.child(id, resource)?);
                        waits.push(name);
                    }
                },
                (_, None) => {}
            }
        }
        let message = format!("waiting for {}", waits.join(" and for "));
        Ok(match (writes.is_empty(), waits.is_empty()) {
            (false, _) => Need::Act(Action::Change(Change::Write(writes)), message),
            (true, false) => Need::Wait(message),
            (true, true) => Need::Nothing,
        })
    }

    fn delete(&self, keys: &[String]) -> Result<Need, String> {
        let inputs = self.renderer.inputs;
        let is_listed = |id: &ChildId| keys.contains(&id.key) && !inputs.is_retained(id);
        let wave = teardown::next_wave(inputs, is_listed);
        if let Some(why) = wave.blocked {
            return Err(why);
        }
        // One that someone else deleted must still be struck off the Stack's list.
        let vanished = (inputs.stored.record.children.iter()).filter(|it| {
            is_listed(&it.id) && !it.is_leaving && !inputs.children.contains_key(&it.id)
        });
        let due: Vec<_> = wave
            .due
            .into_iter()
            .chain(vanished.map(|it| it.id.clone()))
            .collect();
        Ok(match (due.is_empty(), wave.message) {
            (false, message) => Need::Act(
                Action::Change(Change::Delete(due)),
                message.unwrap_or_default(),
            ),
            (true, Some(message)) => Need::Wait(message),
            (true, None) => Need::Nothing,
        })
    }

    /// A child that `template` reads, and that is on its way.
    fn missing_input(&self, template: &Value, own_key: &str) -> Option<String> {
        let inputs = self.renderer.inputs;
        reads_in(template).into_iter().find_map(|read| {
            let id = inputs.id_of(read.field.as_deref().filter(|key| *key != own_key)?)?;
            let is_unfinished = self.unfinished.contains(id.key.as_str());
            let is_missing = match read.variable.as_str() {
                "resources" => is_unfinished,
                // Admission refuses a reference to a Secret that does not exist yet.
                "names" => is_unfinished && id.kind == ChildKind::Secret,
                "credentials" => {
                    let child = inputs.children.get(&id);
                    is_unfinished
                        || child.is_some_and(|it| {
                            it.credentials.is_none() && matches!(it.health, Health::Behind(_))
                        })
                }
                _ => false,
            };
            is_missing.then(|| inputs.describe(&id))
        })
    }
}
