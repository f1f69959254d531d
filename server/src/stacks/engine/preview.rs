//! Says what writing a Stack would do, by doing it in a transaction that is never committed.
//!
//! The Stack and its children pass the real admission and the real templates. No call is sent.

use std::{collections::BTreeSet, sync::Arc};

use sutler_api::{ChildAction, ChildChange, Kind, Stack, StackPreview};

use super::{
    children,
    inputs::Inputs,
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

/// `writer` must belong to a dry run.
pub async fn preview(writer: &Writer, desired: Submitted<Stack>) -> Result<StackPreview> {
    let old = writer.get::<Stack>(&desired.object.key()).await?;
    let old = old.as_ref().map(|old| &old.object);
    let new = writer.put(desired).await?.stored;
    let execution = &new.object.spec.plan_execution;
    let plan = (execution.plan_name.clone())
        .filter(|_| old.is_none_or(|old| old.spec.plan_execution != *execution));
    let patch = patch_between(old, &new.object);

    let mut dry_run = DryRun {
        writer,
        inputs: Inputs::load(writer, new).await?,
        changes: Vec::new(),
    };
    let steps = (plan.iter())
        .filter_map(|plan| dry_run.inputs.blueprint().plans.get(plan))
        .flat_map(|plan| &plan.phases)
        .flat_map(|phase| &phase.steps);
    let mut seen = BTreeSet::new();
    let tasks: Vec<_> = steps
        .flat_map(|step| &step.tasks)
        .filter(|task| seen.insert(*task))
        .cloned()
        .collect();
    for task in &tasks {
        dry_run.task(task).await?;
    }
    if old.is_some_and(|old| old.spec.blueprint != dry_run.inputs.stack().spec.blueprint) {
        let ids: Vec<_> = dry_run
            .inputs
            .children
            .keys()
            .filter(|id| dry_run.inputs.is_retained(id))
            .cloned()
            .collect();
        ids.iter()
            .for_each(|id| dry_run.push(id, ChildAction::Retain, String::new()));
    }
    Ok(StackPreview {
        plan,
        patch,
        children: dry_run.changes,
    })
}

/// What a task would do to one child.
enum Predicted {
    Write(Rendered),
    Delete,
    Unknown(String),
}

struct DryRun<'a> {
    writer: &'a Writer,
    inputs: Inputs,
    changes: Vec<ChildChange>,
}

impl DryRun<'_> {
    async fn task(&mut self, name: &str) -> Result<()> {
        let stack = self.inputs.stack().clone();
        let mut stored = Stored::clone(&self.inputs.stored);
        for (id, predicted) in predict(name, &self.inputs) {
            let exists = self.inputs.children.contains_key(&id);
            let action = if exists {
                ChildAction::Update
            } else {
                ChildAction::Create
            };
            match predicted {
                Predicted::Unknown(why) if exists => self.push(&id, ChildAction::Unknown, why),
                Predicted::Unknown(why) => {
                    self.push(&id, action, format!("its content is not known yet: {why}"))
                }
                Predicted::Delete if exists => {
                    let refusal =
                        refusal_of(children::delete(self.writer, &stack, &id).await)?.err();
                    self.push(&id, ChildAction::Delete, refusal.unwrap_or_default());
                }
                Predicted::Delete => {}
                Predicted::Write(rendered) => {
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
        self.inputs = Inputs::load(self.writer, Arc::new(stored)).await?;
        Ok(())
    }

    fn push(&mut self, id: &ChildId, action: ChildAction, message: String) {
        self.changes.push(ChildChange {
            message,
            ..self.change(id, action)
        });
    }

    fn change(&self, id: &ChildId, action: ChildAction) -> ChildChange {
        let name = id.key_in(self.inputs.stack()).name;
        ChildChange {
            kind: id.kind,
            name,
            action,
            patch: Vec::new(),
            message: String::new(),
        }
    }
}

fn predict(task: &str, inputs: &Inputs) -> Vec<(ChildId, Predicted)> {
    let renderer = Renderer::new(inputs);
    let ids = |keys: &[String]| {
        keys.iter()
            .filter_map(|key| inputs.id_of(key))
            .collect::<BTreeSet<_>>()
            .into_iter()
    };
    let render = |id: &ChildId| {
        let rendered = renderer.child(id.clone(), inputs.blueprint().resources.get(&id.key)?);
        Some(rendered.map_or_else(Predicted::Unknown, Predicted::Write))
    };
    let mut work = Work::of(task, None, inputs);
    if let Work::Toggle(toggle) = work {
        match renderer.when(task, toggle) {
            Ok(when) => work = Work::of(task, Some(when), inputs),
            Err(why) => {
                let unknown = |id| (id, Predicted::Unknown(why.clone()));
                return ids(&toggle.resources).map(unknown).collect();
            }
        }
    }
    match work {
        Work::Http(_) | Work::Toggle(_) => Vec::new(),
        Work::Apply(keys) => ids(keys)
            .filter_map(|id| render(&id).map(|it| (id, it)))
            .collect(),
        Work::Delete(keys) => ids(keys).rev().map(|id| (id, Predicted::Delete)).collect(),
    }
}

/// Keeps a refusal, as its message, apart from a fault of the server.
fn refusal_of<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(Error::Refused(refusal)) => Ok(Err(refusal.message)),
        outcome => outcome.map(Ok),
    }
}
