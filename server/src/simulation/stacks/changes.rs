//! Checks each creation, change and deletion of a child as the watch sees it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::blueprint::Blueprint;
use crate::{
    core::admission::DeleteOptions,
    simulation::{
        check::{Check, Violation, require},
        objects::{Objects, STACK, is_deleting, list, name, owner, text, uid},
        world::World,
    },
};

#[derive(Default)]
pub struct StackHistory {
    /// By name.
    pub blueprints: BTreeMap<String, Blueprint>,
    /// By uid, with every option that any of the requests had.
    pub deleted_by_user: BTreeMap<String, DeleteOptions>,
    /// The uids of the Stacks whose `cleanup` call has succeeded.
    pub cleaned_up: BTreeSet<String>,
    /// For each child's name, the uid of the run that last made it, and how often that run has.
    creations: BTreeMap<String, (String, usize)>,
}

impl StackHistory {
    /// Gives what to put back if the request is refused.
    pub fn user_deletes(
        &mut self,
        objects: &[Value],
        options: DeleteOptions,
    ) -> BTreeMap<String, DeleteOptions> {
        let before = self.deleted_by_user.clone();
        for object in objects {
            let noted = self
                .deleted_by_user
                .entry(uid(object).to_owned())
                .or_default();
            noted.force |= options.force;
            noted.skip_cleanup |= options.skip_cleanup;
        }
        before
    }

    pub fn blueprint_of(&self, stack: &Value) -> &Blueprint {
        &self.blueprints[text(&stack["spec"]["blueprint"])]
    }

    pub fn was_forced(&self, stack_uid: &str) -> bool {
        self.deleted_by_user
            .get(stack_uid)
            .is_some_and(|it| it.force)
    }
}

/// The uid of the Stack that owns it.
pub fn parent_uid(object: &Value) -> Option<&str> {
    let references = list(&object["metadata"]["ownerReferences"]);
    let reference = references.iter().find(|it| it["kind"] == STACK)?;
    Some(text(&reference["uid"]))
}

pub fn parent<'a>(objects: &'a Objects, child: &Value) -> Option<&'a Value> {
    objects
        .of(STACK)
        .find(|it| Some(uid(it)) == parent_uid(child))
}

fn key_in<'a>(stack: &Value, child: &'a Value) -> &'a str {
    &name(child)[name(stack).len() + 1..]
}

fn newest_plan(stack: &Value) -> &str {
    text(&stack["spec"]["planExecution"]["planName"])
}

pub fn check_change(
    world: &mut World,
    old: Option<&Value>,
    new: Option<&Value>,
) -> Result<(), Violation> {
    match (old, new) {
        (None, Some(new)) if parent_uid(new).is_some() => check_creation(world, new),
        (Some(old), Some(new)) if parent_uid(old).is_none() => require(
            parent_uid(new).is_none() && owner(old) == owner(new),
            Check::OthersObjectsAreUntouched,
            || new.to_string(),
        ),
        (Some(old), new)
            if parent_uid(old).is_some() && !is_deleting(old) && new.is_none_or(is_deleting) =>
        {
            check_deletion(world, old)
        }
        _ => Ok(()),
    }
}

fn check_creation(world: &mut World, child: &Value) -> Result<(), Violation> {
    world.history.owner_reused(owner(child));
    let Some(stack) = parent(&world.objects, child) else {
        return Err((Check::NoChildOutlivesItsStack, name(child).to_owned()));
    };
    let (plan, run) = (
        newest_plan(stack),
        text(&stack["spec"]["planExecution"]["uid"]),
    );
    let most = world
        .stacks
        .blueprint_of(stack)
        .most_creations(plan, key_in(stack, child));
    let made = world
        .stacks
        .creations
        .entry(name(child).to_owned())
        .or_default();
    *made = (run.to_owned(), if made.0 == run { made.1 + 1 } else { 1 });
    require(made.1 <= most, Check::NoPlanFlaps, || {
        format!(
            "one run of plan {plan} has made {} {} times",
            name(child),
            made.1
        )
    })
}

fn check_deletion(world: &mut World, child: &Value) -> Result<(), Violation> {
    world.history.deleted.insert(owner(child).to_owned());
    let stacks = &mut world.stacks;
    if stacks.deleted_by_user.contains_key(uid(child)) {
        // A running plan may rightly make it again.
        stacks.creations.remove(name(child));
        return Ok(());
    }
    let stack_uid = parent_uid(child).unwrap_or_default();
    if stacks.was_forced(stack_uid) {
        return Ok(());
    }
    let Some(stack) = parent(&world.objects, child) else {
        return Err((Check::NoChildOutlivesItsStack, name(child).to_owned()));
    };
    let blueprint = stacks.blueprint_of(stack);
    if is_deleting(stack) {
        let is_cleared = !blueprint.plan_names().contains(&"cleanup")
            || stacks.cleaned_up.contains(stack_uid)
            || stacks
                .deleted_by_user
                .get(stack_uid)
                .is_some_and(|it| it.skip_cleanup);
        return require(is_cleared, Check::CleanupRunsFirst, || {
            name(child).to_owned()
        });
    }
    let plan = newest_plan(stack);
    require(
        blueprint.may_delete(plan, key_in(stack, child), &stack["spec"]["parameters"]),
        Check::ChildrenGoOnlyWhenAsked,
        || format!("plan {plan} deleted {}", name(child)),
    )
}
