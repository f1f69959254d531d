//! Says what writing a Stack would do, by doing it in a transaction that is never committed.
//!
//! The Stack and its children pass the real admission and the real templates. No call is sent.

use std::{collections::BTreeSet, sync::Arc};

use sutler_api::{ChildAction, ChildChange, Kind, Stack, StackPreview};

use super::{
    children,
    inputs::Situation,
    progress::Progress,
    render::{Rendered, Renderer},
    task::Work,
};
use crate::{
    core::{
        admission::{Effect, Submitted, Writer, spec_fields::patch_between},
        objects::Stored,
    },
    stacks::record::ChildId,
    support::error::{Error, Result},
};

/// `writer` must belong to a rehearsal.
pub async fn preview(writer: &Writer, desired: Submitted<Stack>) -> Result<StackPreview> {
    let old = writer.get::<Stack>(&desired.object.key()).await?;
    let old = old.as_ref().map(|old| &old.object);
    let new = writer.put(desired).await?.stored;
    let execution = &new.object.spec.plan_execution;
    let plan = (execution.plan_name.clone())
        .filter(|_| old.is_none_or(|old| old.spec.plan_execution != *execution));
    let patch = patch_between(old, &new.object);

    let mut rehearsal = Rehearsal {
        writer,
        situation: Situation::load(writer, new).await?,
        changes: Vec::new(),
    };
    let steps = (plan.iter())
        .filter_map(|plan| rehearsal.situation.blueprint().plans.get(plan))
        .flat_map(|plan| &plan.phases)
        .flat_map(|phase| &phase.steps);
    let mut seen = BTreeSet::new();
    let tasks: Vec<_> = steps
        .flat_map(|step| &step.tasks)
        .filter(|task| seen.insert(*task))
        .cloned()
        .collect();
    for task in &tasks {
        rehearsal.task(task).await?;
    }
    if old.is_some_and(|old| old.spec.blueprint != rehearsal.situation.stack().spec.blueprint) {
        let ids: Vec<_> = rehearsal
            .situation
            .children
            .keys()
            .filter(|id| rehearsal.situation.is_retained(id))
            .cloned()
            .collect();
        ids.iter()
            .for_each(|id| rehearsal.push(id, ChildAction::Retain, String::new()));
    }
    Ok(StackPreview {
        plan,
        patch,
        children: rehearsal.changes,
    })
}

/// What a task would do to one child.
enum Foreseen {
    Write(Rendered),
    Delete,
    Unknown(String),
}

struct Rehearsal<'a> {
    writer: &'a Writer,
    situation: Situation,
    changes: Vec<ChildChange>,
}

impl Rehearsal<'_> {
    async fn task(&mut self, name: &str) -> Result<()> {
        let stack = self.situation.stack().clone();
        let mut stored = Stored::clone(&self.situation.stored);
        for (id, foreseen) in foresee(name, &self.situation) {
            let exists = self.situation.children.contains_key(&id);
            let action = if exists {
                ChildAction::Update
            } else {
                ChildAction::Create
            };
            match foreseen {
                Foreseen::Unknown(why) if exists => self.push(&id, ChildAction::Unknown, why),
                Foreseen::Unknown(why) => {
                    self.push(&id, action, format!("its content is not known yet: {why}"))
                }
                Foreseen::Delete if exists => {
                    let refusal =
                        refusal_of(children::delete(self.writer, &stack, &id).await)?.err();
                    self.push(&id, ChildAction::Delete, refusal.unwrap_or_default());
                }
                Foreseen::Delete => {}
                Foreseen::Write(rendered) => {
                    match refusal_of(children::write(self.writer, &stack, &rendered).await)? {
                        Ok(written) if written.effect == Effect::Unchanged => {}
                        Ok(written) => {
                            self.changes.push(ChildChange {
                                patch: written.patch,
                                ..self.change(&id, action)
                            });
                            Progress::Written(vec![rendered.member])
                                .note_children(&mut stored.record);
                        }
                        Err(refusal) => self.push(&id, action, refusal),
                    }
                }
            }
        }
        self.situation = Situation::load(self.writer, Arc::new(stored)).await?;
        Ok(())
    }

    fn push(&mut self, id: &ChildId, action: ChildAction, message: String) {
        self.changes.push(ChildChange {
            message,
            ..self.change(id, action)
        });
    }

    fn change(&self, id: &ChildId, action: ChildAction) -> ChildChange {
        let name = id.key_in(self.situation.stack()).name;
        ChildChange {
            kind: id.kind,
            name,
            action,
            patch: Vec::new(),
            message: String::new(),
        }
    }
}

fn foresee(task: &str, situation: &Situation) -> Vec<(ChildId, Foreseen)> {
    let renderer = Renderer::new(situation);
    let ids = |keys: &[String]| {
        keys.iter()
            .filter_map(|key| situation.id_of(key))
            .collect::<BTreeSet<_>>()
            .into_iter()
    };
    let render = |id: &ChildId| {
        let rendered = renderer.child(id.clone(), situation.blueprint().resources.get(&id.key)?);
        Some(rendered.map_or_else(Foreseen::Unknown, Foreseen::Write))
    };
    match Work::of(task, &renderer) {
        Ok(Work::Http(_)) => Vec::new(),
        Ok(Work::Apply(keys)) => ids(keys)
            .filter_map(|id| render(&id).map(|it| (id, it)))
            .collect(),
        Ok(Work::Delete(keys)) => ids(keys).rev().map(|id| (id, Foreseen::Delete)).collect(),
        Err(why) => (situation.blueprint().tasks.get(task).into_iter())
            .flat_map(|task| &task.toggle)
            .flat_map(|toggle| ids(&toggle.resources))
            .map(|id| (id, Foreseen::Unknown(why.clone())))
            .collect(),
    }
}

/// Keeps a refusal, as its message, apart from a fault of the server.
fn refusal_of<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(Error::Refused(refusal)) => Ok(Err(refusal.message)),
        outcome => outcome.map(Ok),
    }
}
