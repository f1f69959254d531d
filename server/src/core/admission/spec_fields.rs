//! The spec fields that are more than a part of what is wanted. Each kind lists its own.

use serde_json::Value;
use sutler_api::{JsonObject, Kind};

use super::Rules;
use crate::support::error::{Error, Result};

/// Read-only, in any kind: what admission worked out.
pub const RESOLVED: &str = "resolved";

pub type SpecFields = &'static [(&'static str, SpecField)];

/// Each but `Standing` keeps its value when a write leaves it out.
#[derive(Clone, Copy, PartialEq)]
pub enum SpecField {
    /// No more than that.
    Kept,
    /// Raised to ask for something once more. It never falls.
    Counter,
    /// Asks for work, even during a deletion.
    Trigger,
    /// Says what the server may do, even during a deletion. A rollback leaves it.
    Control,
    /// Cannot be undone, so a rollback leaves it. It may change during a deletion.
    Irreversible,
    /// Says how long, or for whom, the object stands, and asks nothing of its broker. An old value could destroy
    /// or expose something, so a rollback leaves it.
    Standing,
}

use SpecField::{Control, Counter, Irreversible, Kept, Standing, Trigger};

fn role_of(fields: SpecFields, name: &str) -> Option<SpecField> {
    let found = fields.iter().find(|(field, _)| *field == name);
    found.map(|(_, role)| *role)
}

/// `new`, with the values of `old` for what it may not lower or lose.
pub(super) fn keep_left_out<K: Rules>(old: &K, new: &K) -> Result<K> {
    let (old, mut spec) = (spec_of(old), spec_of(new));
    for (field, role) in K::SPEC_FIELDS.iter().filter(|(_, role)| *role != Standing) {
        let count = |spec: &JsonObject| spec.get(*field).and_then(Value::as_u64);
        if !spec.contains_key(*field) || *role == Counter && count(&spec) < count(&old) {
            copy(field, &old, &mut spec);
        }
    }
    copy(RESOLVED, &old, &mut spec);
    with_spec(new, spec)
}

/// `current` with a saved spec, but for the fields that a rollback leaves as they are now.
pub(super) fn rolled_back<K: Rules>(current: &K, mut saved: JsonObject) -> Result<K> {
    let now = spec_of(current);
    for (field, _) in K::SPEC_FIELDS.iter().filter(|(_, role)| *role != Kept) {
        copy(field, &now, &mut saved);
    }
    with_spec(current, saved)
}

/// The settings in which a saved spec differs from `current`, and that a rollback to it leaves as they are.
pub(super) fn not_rolled_back<K: Rules>(current: &K, saved: &JsonObject) -> Vec<&'static str> {
    let now = spec_of(current);
    (K::SPEC_FIELDS.iter())
        .filter(|(_, role)| matches!(role, Control | Irreversible | Standing))
        .map(|(field, _)| *field)
        .filter(|field| now.get(*field) != saved.get(*field))
        .collect()
}

/// Whether a field only asks for work, or is admission's own, and so says nothing of what is wanted.
pub fn is_bookkeeping(fields: SpecFields, name: &str) -> bool {
    name == RESOLVED || matches!(role_of(fields, name), Some(Counter | Trigger))
}

/// Whether the specs differ in nothing that says what is wanted.
pub(super) fn only_asks_for_work<K: Rules>(old: &K, new: &K) -> bool {
    (changed(old, new).iter()).all(|field| is_bookkeeping(K::SPEC_FIELDS, field))
}

/// Whether the specs differ in nothing that concerns a broker.
pub(super) fn only_changes_standing<K: Rules>(old: &K, new: &K) -> bool {
    (changed(old, new).iter()).all(|field| role_of(K::SPEC_FIELDS, field) == Some(Standing))
}

/// Whether more changed than a counter or a trigger.
pub(super) fn deserves_revision<K: Rules>(old: &K, new: &K) -> bool {
    (changed(old, new).iter())
        .any(|field| !matches!(role_of(K::SPEC_FIELDS, field), Some(Counter | Trigger)))
}

/// Whether a field only steers what the server does about the rest of the spec: retrying, triggering or letting go.
pub fn is_operational(fields: SpecFields, name: &str) -> bool {
    matches!(role_of(fields, name), Some(Counter | Trigger | Control))
}

/// The paths of the changed fields that may not change while the object is being deleted.
pub(super) fn frozen_while_deleting<K: Rules>(old: &K, new: &K) -> Vec<String> {
    let is_frozen = |field: &String| {
        field != RESOLVED
            && matches!(
                role_of(K::SPEC_FIELDS, field),
                None | Some(Kept | Counter | Standing)
            )
    };
    changed(old, new)
        .into_iter()
        .filter(is_frozen)
        .map(|field| format!("spec.{field}"))
        .collect()
}

/// The JSON Patch that takes one object's spec to another's, with paths from the object's root.
pub fn patch_between<K: Kind>(old: Option<&K>, new: &K) -> Vec<Value> {
    let document = |spec| serde_json::json!({ "spec": spec });
    let patch = json_patch::diff(
        &document(old.map(spec_of).unwrap_or_default()),
        &document(spec_of(new)),
    );
    patch
        .0
        .iter()
        .filter_map(|operation| serde_json::to_value(operation).ok())
        .collect()
}

fn changed<K: Kind>(old: &K, new: &K) -> Vec<String> {
    let (old, new) = (spec_of(old), spec_of(new));
    let added = new.keys().filter(|field| !old.contains_key(*field));
    old.keys()
        .filter(|field| old.get(*field) != new.get(*field))
        .chain(added)
        .cloned()
        .collect()
}

fn copy(field: &str, from: &JsonObject, to: &mut JsonObject) {
    match from.get(field) {
        Some(value) => to.insert(field.to_owned(), value.clone()),
        None => to.remove(field),
    };
}

fn spec_of<K: Kind>(object: &K) -> JsonObject {
    serde_json::from_slice(&object.spec_json()).unwrap_or_default()
}

fn with_spec<K: Kind>(object: &K, spec: JsonObject) -> Result<K> {
    let mut value = object.to_value();
    if let Some(place) = value.get_mut("spec") {
        *place = spec.into();
    }
    K::from_value(value).map_err(Error::internal)
}
