//! No legal request hurts another tenant. Speed is for `tests/bench`; these tests show the limits and the order.

mod costs;
mod shares;
mod sizes;

use serde_json::{Value, json};

use crate::support::*;

fn on_small(parameters: Value) -> Value {
    json!({"spec": {"class": "kv", "plan": "small", "parameters": parameters}})
}

fn instance_in(namespace: &str, name: impl std::fmt::Display) -> String {
    format!("namespaces/{namespace}/serviceinstances/{name}")
}
