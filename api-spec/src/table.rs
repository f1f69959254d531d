//! A kind's table, the same for kubectl and for the command line.

use serde::Deserialize;
use serde_json::Value;

use crate::{Conditions, KindInfo, Progress, Timestamp};

pub fn headings(kind: &KindInfo) -> Vec<&'static str> {
    let own = kind.columns.iter().map(|column| column.name);
    std::iter::once("Name")
        .chain(own)
        .chain(kind.has_status.then_some("State"))
        .chain(["Age"])
        .collect()
}

/// One object's row, under `headings`.
pub fn cells(kind: &KindInfo, object: &Value, now: Timestamp) -> Vec<String> {
    let pointers =
        std::iter::once("/metadata/name").chain(kind.columns.iter().map(|column| column.pointer));
    let created = Timestamp::deserialize(&object["metadata"]["creationTimestamp"]);
    (pointers.map(|pointer| object.pointer(pointer).map(cell).unwrap_or_default()))
        .chain(kind.has_status.then(|| state(object)))
        .chain([created.map(|created| age(created, now)).unwrap_or_default()])
        .collect()
}

/// One word for where a reconciled object stands.
pub fn state(object: &Value) -> String {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let conditions = Conditions::deserialize(&status["conditions"]).unwrap_or_default();
    let observed_generation = status["observedGeneration"].as_u64().unwrap_or_default();
    let progress = Progress {
        observed_generation,
        latest_ready_generation: None,
        conditions: &conditions,
    };
    match progress.state(metadata["generation"].as_u64().unwrap_or_default()) {
        "Ready" if !metadata["deletionTimestamp"].is_null() => "Deleting",
        state => state,
    }
    .to_owned()
}

/// How long ago, in its largest unit.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
