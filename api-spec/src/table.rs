//! A kind's table, the same for kubectl and for the command line.

use serde::Deserialize;
use serde_json::Value;

use crate::{Condition, Conditions, KindInfo, Progress, Timestamp};

/// `describe` has the rest.
const MAX_MESSAGE_CHARS: usize = 240;

pub fn headings(kind: &KindInfo) -> Vec<&'static str> {
    let own = kind.columns.iter().map(|column| column.name);
    std::iter::once("Name")
        .chain(own)
        .chain(kind.has_status.then_some("State"))
        .chain(["Age"])
        .chain(kind.has_status.then_some("Message"))
        .collect()
}

/// One object's row, under `headings`.
pub fn cells(kind: &KindInfo, object: &Value, now: Timestamp) -> Vec<String> {
    let pointers =
        std::iter::once("/metadata/name").chain(kind.columns.iter().map(|column| column.pointer));
    let created = Timestamp::deserialize(&object["metadata"]["creationTimestamp"]);
    // A blank would shift the later columns for `awk`.
    let or_dash = |text: String| {
        if text.is_empty() {
            "-".to_owned()
        } else {
            text
        }
    };
    (pointers.map(|pointer| or_dash(cell(&select(object, pointer)))))
        .chain(kind.has_status.then(|| state(object)))
        .chain([created.map(|created| age(created, now)).unwrap_or_default()])
        .chain(kind.has_status.then(|| message(object)))
        .collect()
}

/// Why the object is in its state. Nothing if it is ready, or if its conditions are of an earlier generation.
fn message(object: &Value) -> String {
    let status = &object["status"];
    let conditions = Conditions::deserialize(&status["conditions"]).unwrap_or_default();
    let is_observed = status["observedGeneration"] == object["metadata"]["generation"];
    let mut text = match conditions.most_relevant().filter(|_| is_observed) {
        // The state of any other is its reason.
        Some(it) if it.type_ == Condition::STALLED => format!("{}: {}", it.reason, it.message),
        Some(it) => it.message.clone(),
        None => String::new(),
    };
    if let Some((end, _)) = text.char_indices().nth(MAX_MESSAGE_CHARS) {
        text.replace_range(end.., "…");
    }
    cell(&text.into())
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

fn select(value: &Value, pointer: &str) -> Value {
    let Some((list, rest)) = pointer.split_once("/*") else {
        return value.pointer(pointer).cloned().unwrap_or_default();
    };
    let items = value
        .pointer(list)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    items
        .map(|item| select(item, rest))
        .filter(|it| !it.is_null())
        .collect()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
