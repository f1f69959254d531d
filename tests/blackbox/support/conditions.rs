//! Reads `status.conditions` the way a client does.

use serde_json::Value;

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions
        .into_iter()
        .flatten()
        .find(|each| each["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub fn is_true(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

/// Present and false: an absent condition is neither true nor false.
pub fn is_false(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "False"
}

pub fn reason<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["reason"]
        .as_str()
        .unwrap_or_default()
}

pub fn message<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["message"]
        .as_str()
        .unwrap_or_default()
}

/// The status speaks of the present spec.
pub(super) fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// The server has seen this generation and is not working on it.
pub fn is_settled(object: &Value) -> bool {
    is_observed(object) && !is_true(object, "Reconciling")
}
