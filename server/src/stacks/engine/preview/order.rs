//! A plan's work in one line, in an order that the engine could do it in.

use std::collections::BTreeSet;

use serde_json::json;
use sutler_api::{BlueprintPlan, HttpTask, Strategy, ToggleTask};

use crate::stacks::{
    engine::{
        dependencies::{resources_needed, resources_read},
        inputs::Inputs,
        task::Work,
    },
    record::ChildId,
};

pub enum Operation {
    Apply(ChildId),
    Delete(ChildId),
    Toggle(ToggleTask),
    Call(HttpTask),
}

pub struct Item {
    /// The indexes of its phase and step.
    pub step: (usize, usize),
    pub task: String,
    pub operation: Operation,
    /// The keys of the resources that it waits for.
    needs: Vec<String>,
}

impl Item {
    /// `when` is what a toggle has decided.
    pub fn of_task(
        task: &str,
        when: Option<bool>,
        step: (usize, usize),
        inputs: &Inputs,
    ) -> Vec<Self> {
        let item = |operation, needs: Vec<&str>| Self {
            step,
            task: task.to_owned(),
            operation,
            needs: needs.into_iter().map(str::to_owned).collect(),
        };
        let ids = |keys: &[String]| -> BTreeSet<_> {
            keys.iter().filter_map(|key| inputs.id_of(key)).collect()
        };
        let apply = |id: ChildId| {
            let resource = inputs.blueprint().resources.get(&id.key);
            let needs = resource.map(|it| resources_needed(it, inputs));
            item(Operation::Apply(id), needs.unwrap_or_default())
        };
        match Work::of(task, when, inputs) {
            Work::Apply(keys) => ids(keys).into_iter().map(apply).collect(),
            Work::Delete(keys) => (ids(keys).into_iter().rev())
                .map(|id| item(Operation::Delete(id), Vec::new()))
                .collect(),
            Work::Toggle(it) => vec![item(
                Operation::Toggle(it.clone()),
                resources_read(&json!(it.when), inputs),
            )],
            Work::Http(it) => vec![item(
                Operation::Call(it.clone()),
                resources_read(&json!(it), inputs),
            )],
        }
    }

    fn may_write(&self, key: &String) -> bool {
        match &self.operation {
            Operation::Apply(id) => id.key == *key,
            Operation::Toggle(toggle) => toggle.resources.contains(key),
            Operation::Delete(_) | Operation::Call(_) => false,
        }
    }
}

/// The plan's steps and their tasks, in groups that may run at the same time.
pub fn groups(plan: &BlueprintPlan) -> Vec<Vec<((usize, usize), String)>> {
    let mut groups = vec![Vec::new()];
    for (phase, in_plan) in plan.phases.iter().enumerate() {
        for (step, in_phase) in in_plan.steps.iter().enumerate() {
            if plan.strategy == Strategy::Serial
                && (step == 0 || in_plan.strategy == Strategy::Serial)
            {
                groups.push(Vec::new());
            }
            let tasks = in_phase
                .tasks
                .iter()
                .map(|task| ((phase, step), task.clone()));
            groups
                .last_mut()
                .into_iter()
                .for_each(|group| group.extend(tasks.clone()));
        }
    }
    groups
}

/// Takes the first item that waits for no other, or the very first if all do.
pub fn take_next(group: &mut Vec<Item>) -> Option<Item> {
    let is_free = |index: &usize| {
        let mut others = group.iter().enumerate().filter(|(other, _)| other != index);
        !others.any(|(_, other)| group[*index].needs.iter().any(|key| other.may_write(key)))
    };
    let index = (0..group.len()).find(is_free).unwrap_or(0);
    (index < group.len()).then(|| group.remove(index))
}
