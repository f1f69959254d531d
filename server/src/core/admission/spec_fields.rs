//! The spec fields that behave alike in every kind that has them.

use serde_json::Value;
use sutler_api::{JsonObject, Kind};

use crate::support::error::{Error, Result};

/// Read-only: what admission worked out.
pub const RESOLVED: &str = "resolved";
const PLAN_EXECUTION: &str = "planExecution";
const MANAGEMENT_POLICIES: &str = "managementPolicies";
const MAINTENANCE_VERSION: &str = "maintenanceVersion";

/// Raised to ask for something once more. They never fall.
const COUNTERS: [&str; 3] = ["relistRequests", "updateRequests", "rotationRequests"];
/// They keep their values when a write leaves them out.
const KEPT: [&str; 7] = [
    "plan",
    "broker",
    "externalID",
    MAINTENANCE_VERSION,
    MANAGEMENT_POLICIES,
    "secretName",
    PLAN_EXECUTION,
];

/// `new`, with the values of `old` for what it may not lower or lose.
pub(super) fn keep_left_out<K: Kind>(old: &K, new: &K) -> Result<K> {
    let (old, mut spec) = (spec_of(old), spec_of(new));
    for field in KEPT {
        if !spec.contains_key(field) {
            copy(field, &old, &mut spec);
        }
    }
    for counter in COUNTERS {
        if spec.get(counter).and_then(Value::as_u64) < old.get(counter).and_then(Value::as_u64) {
            copy(counter, &old, &mut spec);
        }
    }
    copy(RESOLVED, &old, &mut spec);
    with_spec(new, spec)
}

/// `current` with a saved spec, but for the fields that a rollback leaves as they are now.
pub(super) fn rolled_back<K: Kind>(current: &K, mut saved: JsonObject) -> Result<K> {
    let now = spec_of(current);
    for field in
        COUNTERS
            .into_iter()
            .chain([PLAN_EXECUTION, MANAGEMENT_POLICIES, MAINTENANCE_VERSION])
    {
        copy(field, &now, &mut saved);
    }
    with_spec(current, saved)
}

/// The settings in which a saved spec differs from `current`, and that a rollback to it leaves as they are.
pub(super) fn not_rolled_back<K: Kind>(current: &K, saved: &JsonObject) -> Vec<&'static str> {
    let now = spec_of(current);
    let mut fields = vec![MANAGEMENT_POLICIES, MAINTENANCE_VERSION];
    fields.retain(|field| now.get(*field) != saved.get(*field));
    fields
}

/// Whether a field only asks for work, or is admission's own, and so says nothing of what is wanted.
pub fn is_bookkeeping(field: &str) -> bool {
    [PLAN_EXECUTION, RESOLVED].contains(&field) || COUNTERS.contains(&field)
}

/// Whether more changed than a counter or `planExecution`.
pub(super) fn deserves_revision<K: Kind>(old: &K, new: &K) -> bool {
    changed(old, new)
        .iter()
        .any(|field| field != PLAN_EXECUTION && !COUNTERS.contains(&field.as_str()))
}

/// Whether a field only steers what the server does about the rest of the spec: retrying, triggering or letting go.
pub fn is_operational(field: &str) -> bool {
    COUNTERS.contains(&field) || [PLAN_EXECUTION, MANAGEMENT_POLICIES].contains(&field)
}

/// The paths of the changed fields that may not change while the object is being deleted.
pub(super) fn frozen_while_deleting<K: Kind>(old: &K, new: &K) -> Vec<String> {
    let free = [
        MAINTENANCE_VERSION,
        MANAGEMENT_POLICIES,
        PLAN_EXECUTION,
        RESOLVED,
    ];
    let is_frozen = |field: &String| !free.contains(&field.as_str());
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
