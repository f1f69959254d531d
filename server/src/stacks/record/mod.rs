//! How a Stack is kept: its runs and its children, in a private record that status only mirrors.

mod child;
mod run;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use sutler_api::{Blueprint, BlueprintPlan, ChildKind, Kind, ObjectKey, Stack, Timestamp};
use sutler_store::Term;

pub(crate) use child::with_kind;
pub use child::{Child, Health};
pub use run::{Ending, Phase, Run, Step, StepState, Task};

use super::blueprint::record::users;
use crate::{
    core::objects::{Index, Persist, Stored, Txn},
    support::error::Result,
};

pub const STACK_CHILDREN: Index = Index::new("stack-children", 1);

impl Persist for Stack {
    type Record = StackRecord;

    fn index_terms(&self, record: &StackRecord) -> Vec<Term> {
        let names: BTreeSet<_> = record
            .children
            .iter()
            .map(|it| it.id.key_in(self))
            .collect();
        (names.iter().map(parents))
            .chain([users(&self.spec.blueprint)])
            .collect()
    }
}

/// Leads to the Stacks that have a child of this name, and so must wake when it changes.
pub fn parents(child: &ObjectKey) -> Term {
    STACK_CHILDREN.term(&[&child.namespace, &child.name])
}

/// Names a child within its Stack. A new version may give a key to another kind, so the key alone will not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChildId {
    pub kind: ChildKind,
    pub key: String,
}

impl ChildId {
    pub fn key_in(&self, stack: &Stack) -> ObjectKey {
        stack
            .key()
            .sibling(format!("{}-{}", stack.metadata.name, self.key))
    }

    /// Such as `ServiceInstance eu-db`.
    pub fn describe(&self, stack: &Stack) -> String {
        format!("{} {}", self.kind.info().kind, self.key_in(stack).name)
    }
}

/// A child that the Stack has written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: ChildId,
    /// The keys of the children that it was made from, and that are deleted after it.
    pub needs: BTreeSet<String>,
    /// The Stack itself asked for its deletion, so its absence is no fault.
    pub is_leaving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackRecord {
    /// The newest run of each plan. At most one has not ended.
    pub runs: BTreeMap<String, Run>,
    /// Whether `deploy` has ever completed.
    pub is_deployed: bool,
    /// The plan that the last create, parameter change or upgrade called for, until it completes.
    pub owed_plan: Option<String>,
    pub children: Vec<Member>,
    /// Why admission refused to delete a child, when the Stack's deletion last tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teardown_refusal: Option<String>,
}

impl StackRecord {
    /// The running plan's name, and its run.
    pub fn running(&self) -> Option<(&str, &Run)> {
        let (plan, run) = self.runs.iter().find(|(_, run)| run.ending.is_none())?;
        Some((plan, run))
    }

    pub fn running_mut(&mut self) -> Option<&mut Run> {
        self.runs.values_mut().find(|run| run.ending.is_none())
    }

    /// The run that `stack.spec.planExecution` asked for, with its plan's name.
    pub fn newest<'a>(&'a self, stack: &'a Stack) -> Option<(&'a str, &'a Run)> {
        let plan = stack.spec.plan_execution.plan_name.as_deref()?;
        Some((plan, self.runs.get(plan)?))
    }

    /// Makes `run` the running one, in place of any other.
    pub fn start(&mut self, plan: &str, run: Run) {
        let displaced = Ending::Cancelled(format!("displaced by plan {plan}"));
        self.end(displaced, run.started_at);
        self.runs.insert(plan.to_owned(), run);
    }

    /// Ends the running plan, if there is one.
    pub fn end(&mut self, ending: Ending, now: Timestamp) {
        let Some((plan, run)) = self.runs.iter_mut().find(|(_, run)| run.ending.is_none()) else {
            return;
        };
        if ending == Ending::Complete {
            self.is_deployed |= plan == BlueprintPlan::DEPLOY;
            self.owed_plan.take_if(|owed| owed == plan);
        }
        run.ending = Some((ending, now));
    }

    /// Whether a `cleanup` that has neither completed nor been skipped keeps the children from being deleted.
    pub fn is_held_by_cleanup(&self) -> bool {
        self.runs
            .get(BlueprintPlan::CLEANUP)
            .is_some_and(|run| !matches!(run.ending, Some((Ending::Complete | Ending::Skipped, _))))
    }
}

impl Txn {
    /// It exists, since a Blueprint cannot be deleted while a Stack names it.
    pub async fn blueprint_of(&self, stack: &Stack) -> Result<Arc<Stored<Blueprint>>> {
        self.require(&ObjectKey::server_wide(&stack.spec.blueprint))
            .await
    }

    /// The children that exist and that the Stack still owns.
    pub async fn children_of(&self, stack: &Stored<Stack>) -> Result<BTreeMap<ChildId, Child>> {
        let mut children = BTreeMap::new();
        for Member { id, .. } in &stack.record.children {
            let child = self.child(id.kind, &id.key_in(&stack.object)).await?;
            children.extend(
                child
                    .filter(|it| stack.object.owns(&it.metadata))
                    .map(|it| (id.clone(), it)),
            );
        }
        Ok(children)
    }
}
