//! What one task needs next. Pure, like all that `decide` calls.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sutler_api::{ChildKind, HttpTask, ToggleTask};

use super::{
    call::Call,
    dependencies::{Dependencies, Node, keys_read, resources_read},
    inputs::Inputs,
    progress::TaskPosition,
    render::{Rendered, Renderer},
    teardown,
};
use crate::{
    stacks::record::{ChildId, Health, Task},
    support::planted_bugs::planted_bug,
};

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
    /// A toggle has read its `when`, which holds from here on.
    Decide(bool),
    Act(Action, String),
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Apply(&'a [String]),
    Delete(&'a [String]),
    /// A toggle whose `when` has not been decided yet.
    Toggle(&'a ToggleTask),
    Http(&'a HttpTask),
}

impl<'a> Work<'a> {
    /// `when` is what a toggle has decided.
    pub fn of(name: &str, when: Option<bool>, inputs: &'a Inputs) -> Self {
        let Some(task) = inputs.blueprint().tasks.get(name) else {
            // No Blueprint that names a task which it lacks is stored.
            return Self::Apply(&[]);
        };
        match (&task.toggle, when, &task.http) {
            (Some(toggle), None, _) => Self::Toggle(toggle),
            (Some(toggle), Some(true), _) => Self::Apply(&toggle.resources),
            (Some(toggle), Some(false), _) => Self::Delete(&toggle.resources),
            (None, _, Some(http)) => Self::Http(http),
            _ if task.delete.is_empty() => Self::Apply(&task.apply),
            _ => Self::Delete(&task.delete),
        }
    }
}

/// Judges the tasks of the running steps.
pub struct TaskPlanner<'a> {
    pub renderer: &'a Renderer<'a>,
    pub dependencies: Dependencies<'a>,
}

impl<'a> TaskPlanner<'a> {
    /// An error is fatal.
    pub fn need(&self, name: &str, task: &Task, position: TaskPosition) -> Result<Need, String> {
        let inputs = self.renderer.inputs;
        match Work::of(name, task.when, inputs) {
            Work::Apply(keys) => self.apply(keys, task),
            Work::Delete(keys) => self.delete(keys),
            Work::Toggle(toggle) => {
                planted_bug!(ToggleDoesNotWait => return Ok(Need::Decide(self.renderer.when(name, toggle)?)));
                // What is read once, and may delete, is not read from a child in mid-change.
                let read = resources_read(&json!(toggle.when), inputs);
                let changing = read.into_iter().find(|key| {
                    !toggle.resources.iter().any(|own| own == key)
                        && inputs.child(key).is_some_and(|child| !child.is_settled)
                });
                let awaited = self.dependencies.awaited_by(Node::Task(position));
                Ok(
                    match awaited.or(changing).and_then(|key| inputs.id_of(key)) {
                        Some(id) => Need::Wait(format!(
                            "waiting for {} (read by task {name})",
                            inputs.describe(&id)
                        )),
                        None => Need::Decide(self.renderer.when(name, toggle)?),
                    },
                )
            }
            Work::Http(_) if task.is_answered => Ok(Need::Nothing),
            Work::Http(http) => {
                if let Some(input) = self.missing_input(Node::Task(position), &json!(http)) {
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

    fn apply(&self, keys: &'a [String], task: &Task) -> Result<Need, String> {
        let inputs = self.renderer.inputs;
        let ids: BTreeMap<_, _> = (keys.iter())
            .filter_map(|key| Some((inputs.id_of(key)?, Node::Resource(key))))
            .collect();
        let (mut writes, mut waits) = (Vec::new(), Vec::new());
        for (id, node) in ids {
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
                (_, Some(resource)) => match self.missing_input(node, &json!(resource)) {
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
    fn missing_input(&self, reader: Node<'a>, template: &Value) -> Option<String> {
        let inputs = self.renderer.inputs;
        let is_being_bound = |key: &&str| {
            !self.dependencies.is_unfinished(key)
                && (inputs.child(key)).is_some_and(|it| {
                    it.credentials.is_none() && matches!(it.health, Health::Behind(_))
                })
                && inputs
                    .id_of(key)
                    .is_some_and(|id| id.kind == ChildKind::ServiceBinding)
        };
        let key = self.dependencies.awaited_by(reader).or_else(|| {
            keys_read(template, &["credentials"], inputs)
                .into_iter()
                .find(is_being_bound)
        })?;
        Some(inputs.describe(&inputs.id_of(key)?))
    }
}
