//! Checks what a Stack's conditions say against its children and the broker.

use serde_json::Value;

use super::changes::{parent, parent_uid};
use crate::simulation::{
    broker::{Call, Verb, password_for},
    check::{Check, Violation, require},
    objects::{
        BINDING, INSTANCE, Objects, STACK, external_id, is, is_deleting, is_healthy, is_observed,
        list, name, owner, summary, uid,
    },
    world::World,
};

fn children<'a>(objects: &'a Objects, stack: &Value) -> impl Iterator<Item = &'a Value> {
    (objects.0.values()).filter(move |it| parent_uid(it) == Some(uid(stack)))
}

fn child<'a>(objects: &'a Objects, stack: &Value, key: &str) -> Option<&'a Value> {
    let wanted = format!("{}-{key}", name(stack));
    children(objects, stack).find(|it| name(it) == wanted)
}

/// An object that has the name of one of the Stack's children, and is not its child.
pub fn name_holders<'a>(objects: &'a Objects, stack: &Value) -> impl Iterator<Item = &'a Value> {
    let prefix = format!("{}-", name(stack));
    let is_outside =
        move |it: &&Value| name(it).starts_with(&prefix) && parent(objects, it).is_none();
    objects.with_status().filter(is_outside)
}

/// A running plan rightly waits for a name to be free, and for a binding whose instance was deleted.
pub fn waits_for_user(objects: &Objects, stack: &Value) -> bool {
    name_holders(objects, stack).next().is_some()
        || children(objects, stack).any(|it| objects.waits_for_instance(it))
}

/// A Stack that the server has yet to finish with.
pub fn unsettled(objects: &Objects) -> Option<&Value> {
    objects.of(STACK).find(|stack| {
        !is_observed(stack)
            || is_deleting(stack) && !is(stack, "Stalled")
            || is(stack, "Reconciling") && !waits_for_user(objects, stack)
    })
}

/// A Stack that could be ready and up to date, and is not.
pub fn unhealthy(world: &World) -> Option<&Value> {
    (world.objects.of(STACK))
        .find(|it| !is_healthy(it) && !world.stacks.blueprint_of(it).contradicts_itself())
}

pub fn check_arrival(call: &Call, objects: &Objects) -> Result<(), Violation> {
    match (call.verb, &call.parent) {
        (Verb::Create, Some(instance_id)) => check_bind(call, instance_id, objects),
        (Verb::Delete, Some(_)) => check_unbind(call, objects),
        _ => Ok(()),
    }
}

fn check_bind(call: &Call, instance_id: &str, objects: &Objects) -> Result<(), Violation> {
    let binding = (objects.of(BINDING)).find(|it| call.body["parameters"]["owner"] == owner(it));
    let instance = objects
        .of(INSTANCE)
        .find(|it| external_id(it) == instance_id);
    require(
        binding
            .zip(instance)
            .is_none_or(|(binding, instance)| parent_uid(binding) == parent_uid(instance)),
        Check::OthersObjectsAreUntouched,
        || format!("{call:?}"),
    )
}

/// A rotation must not revoke what a Secret of the Stack still holds.
fn check_unbind(call: &Call, objects: &Objects) -> Result<(), Violation> {
    for stack in objects.of(STACK) {
        let binding = child(objects, stack, "app").filter(|it| !is_deleting(it));
        let retiring = binding.map_or(&[][..], |it| list(&it["status"]["retiring"]));
        let is_rotated = retiring.iter().any(|it| it["externalID"] == call.id);
        let is_held = child(objects, stack, "env")
            .is_some_and(|env| env["values"]["password"] == password_for(&call.id));
        require(
            !(is_rotated && is_held),
            Check::SecretsFollowCredentials,
            || format!("{call:?} while {}", summary(stack)),
        )?;
    }
    Ok(())
}

pub fn check_settled(world: &World) -> Result<(), Violation> {
    let objects = &world.objects;
    for object in objects
        .0
        .values()
        .filter(|it| parent(objects, it).is_none())
    {
        require(
            parent_uid(object).is_none_or(|stack| world.stacks.was_forced(stack)),
            Check::NoChildOutlivesItsStack,
            || summary(object),
        )?;
    }
    for stack in objects.of(STACK) {
        if is(stack, "Ready") {
            check_ready(world, stack)?;
        }
        if is(stack, "UpToDate") {
            check_up_to_date(world, stack)?;
        }
        if is_healthy(stack) {
            check_credentials(objects, stack)?;
        }
    }
    Ok(())
}

fn check_ready(world: &World, stack: &Value) -> Result<(), Violation> {
    let objects = &world.objects;
    // The others come and go with toggles and versions.
    let lasting = ["conf", "db", "app", "env", "inner"];
    let resources = &world.stacks.blueprint_of(stack).resources;
    let missing = (resources.iter())
        .find(|key| lasting.contains(key) && child(objects, stack, key).is_none())
        .copied();
    let unready = children(objects, stack).find(|it| !it["status"].is_null() && !is(it, "Ready"));
    let fault = missing.or(unready.map(name));
    require(fault.is_none(), Check::StackReadyIsTrue, || {
        format!("{fault:?} is missing or not ready in {}", summary(stack))
    })
}

fn check_up_to_date(world: &World, stack: &Value) -> Result<(), Violation> {
    let (objects, blueprint) = (&world.objects, world.stacks.blueprint_of(stack));
    let wanted = &stack["spec"]["parameters"];
    let expect = |what: &str, found: &Value, wanted: &Value| {
        require(found == wanted, Check::StackUpToDateIsTrue, || {
            format!("{what} is {found}, not {wanted}, in {}", summary(stack))
        })
    };
    let db = child(objects, stack, "db").filter(|db| is(db, "Ready"));
    if let Some(held) = db.and_then(|db| world.broker.resources.get(external_id(db))) {
        expect("the plan", &held.plan_id, &wanted["plan"])?;
        expect("size", &held.parameters["size"], &wanted["size"])?;
        expect(
            "version",
            &held.parameters["version"],
            &blueprint.version.into(),
        )?;
        if blueprint.resources.contains(&"conf") {
            expect("token", &held.parameters["token"], &wanted["token"])?;
        }
    }
    if let Some(inner) = child(objects, stack, "inner") {
        expect(
            "the nested size",
            &inner["spec"]["parameters"]["size"],
            &wanted["size"],
        )?;
        let version = world.stacks.blueprint_of(inner).version;
        expect(
            "the nested version",
            &version.into(),
            &blueprint.version.into(),
        )?;
    }
    // A cache that a user deleted is a matter for `Ready`.
    let has_cache = child(objects, stack, "cache").is_some();
    if blueprint.resources.contains(&"cache") && (has_cache || is(stack, "Ready")) {
        expect("cache", &has_cache.into(), &wanted["cache"])?;
    }
    Ok(())
}

fn check_credentials(objects: &Objects, stack: &Value) -> Result<(), Violation> {
    let binding = child(objects, stack, "app").filter(|it| it["kind"] == BINDING);
    let Some((binding, env)) = binding.zip(child(objects, stack, "env")) else {
        return Ok(());
    };
    require(
        env["values"]["password"] == password_for(external_id(binding)),
        Check::SecretsFollowCredentials,
        || format!("{} for {}", env["values"], summary(binding)),
    )
}
