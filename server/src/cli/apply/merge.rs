//! The three-way merge: the file's fields are set, those that it set last time are removed, and the rest stay.
//!
//! An annotation remembers which fields were set, not their values, so it holds nothing secret.

use serde_json::{Map, Value, json};
use sutler_api::names::RESERVED_PREFIX;

use crate::cli::output::{items, text};

const LAST_APPLIED: &str = "sutler/last-applied";
/// Read when ours is absent, so that files can move from kubectl to this command.
const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The part of an object that a file can set.
pub fn settable(object: &Value) -> Value {
    let pick = |from: &Value, keys: &[&str]| -> Map<String, Value> {
        let entry = |key: &&str| Some((key.to_string(), from.get(key)?.clone()));
        keys.iter().filter_map(entry).collect()
    };
    let mut metadata = pick(
        &object["metadata"],
        &["labels", "annotations", "finalizers"],
    );
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
        annotations.remove(KUBECTL_LAST_APPLIED);
    }
    metadata.retain(|_, map| *map != json!({}));
    let mut part = pick(object, &["spec", "values"]);
    part.insert("metadata".to_owned(), metadata.into());
    part.into()
}

/// Makes `live` what applying `file` calls for.
pub fn merge_into(live: &mut Value, file: &Value) {
    let annotations = &live["metadata"]["annotations"];
    let last = [LAST_APPLIED, KUBECTL_LAST_APPLIED]
        .iter()
        .find_map(|key| serde_json::from_str(annotations[key].as_str()?).ok())
        .map_or(Value::Null, |last| settable(&last));
    let is_the_servers = |finalizer: &Value| text(finalizer).starts_with(RESERVED_PREFIX);
    let mut finalizers = items(&live["metadata"]["finalizers"]).to_vec();
    finalizers.retain(is_the_servers);

    let file = settable(file);
    merge(live, &last, &file);

    let merged = items(&live["metadata"]["finalizers"]);
    finalizers.extend(merged.iter().filter(|it| !is_the_servers(it)).cloned());
    let metadata = json!({
        "annotations": {LAST_APPLIED: field_names(&file).to_string()},
        "finalizers": Some(finalizers).filter(|all| !all.is_empty()),
    });
    json_patch::merge(live, &json!({"metadata": metadata}));
}

fn field_names(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key, field_names(value)))
            .collect(),
        _ => Value::Bool(true),
    }
}

fn merge(live: &mut Value, last: &Value, file: &Value) {
    let (Value::Object(fields), Value::Object(wanted)) = (&mut *live, file) else {
        return *live = file.clone();
    };
    for (key, was_set) in last.as_object().into_iter().flatten() {
        if !wanted.contains_key(key)
            && fields
                .get_mut(key)
                .is_some_and(|it| remove_last_applied(it, was_set))
        {
            fields.remove(key);
        }
    }
    for (key, value) in wanted {
        merge(fields.entry(key).or_insert(Value::Null), &last[key], value);
    }
}

/// Takes out what was set last time, and tells whether that was all of it.
fn remove_last_applied(live: &mut Value, was_set: &Value) -> bool {
    if !(live.is_object() && was_set.is_object()) {
        return true;
    }
    merge(live, was_set, &json!({}));
    live.as_object().is_some_and(Map::is_empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_changes_only_what_it_sets_or_last_set() {
        let cases = [
            (
                "a dropped key goes",
                json!({"a": 1, "b": 2}),
                json!({}),
                json!({"a": 1}),
                json!({"a": 1}),
            ),
            (
                "another's key stays",
                json!({"a": 1}),
                json!({"b": 2}),
                json!({"a": 3}),
                json!({"a": 3, "b": 2}),
            ),
            (
                "another's key stays inside a dropped object",
                json!({"o": {"a": 1}}),
                json!({"o": {"b": 2}}),
                json!({}),
                json!({"o": {"b": 2}}),
            ),
            (
                "an emptied object goes",
                json!({"o": {"a": 1}}),
                json!({}),
                json!({}),
                json!({}),
            ),
            (
                "a list is one value",
                json!({"l": [1]}),
                json!({"l": [1, 2]}),
                json!({"l": [3]}),
                json!({"l": [3]}),
            ),
            (
                "null is a value",
                json!({"a": 1}),
                json!({}),
                json!({"a": null}),
                json!({"a": null}),
            ),
        ];
        for (reason, first, edit, second, expected) in cases {
            let mut live = json!({"metadata": {}});
            merge_into(&mut live, &json!({"values": first}));
            json_patch::merge(&mut live["values"], &edit);
            merge_into(&mut live, &json!({"values": second}));
            assert_eq!(live["values"], expected, "{reason}");
        }
    }

    #[test]
    fn the_servers_finalizer_outlives_a_files_own() {
        let mut live = json!({"metadata": {"finalizers": ["sutler/cleanup"]}});
        merge_into(&mut live, &json!({"metadata": {"finalizers": ["mine"]}}));
        assert_eq!(
            live["metadata"]["finalizers"],
            json!(["sutler/cleanup", "mine"])
        );
        merge_into(&mut live, &json!({}));
        assert_eq!(live["metadata"]["finalizers"], json!(["sutler/cleanup"]));
    }

    #[test]
    fn what_kubectl_last_applied_counts_as_last_set() {
        let annotations = json!({KUBECTL_LAST_APPLIED: r#"{"values":{"a":1}}"#});
        let mut live =
            json!({"metadata": {"annotations": annotations}, "values": {"a": 1, "b": 2}});
        merge_into(&mut live, &json!({"values": {}}));
        assert_eq!(live["values"], json!({"b": 2}));
    }
}
