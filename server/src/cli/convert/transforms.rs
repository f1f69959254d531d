//! `secretTransforms`, and their inverse.
//!
//! An exported Secret has been through its transforms already. Sutler applies them again, to these
//! credentials and to those of each rotation, so they are undone first.

use anyhow::Result;
use serde_json::{Value, json};
use sutler_api::{AddKey, JsonObject, MAX_NESTING, SecretTransform};

use super::{
    export::Entry,
    secrets::{Secrets, decode_text},
};
use crate::{
    cli::output::items,
    support::document::{self, Syntax},
};

pub fn convert(
    binding: &Entry,
    theirs: &Value,
    secrets: &mut Secrets,
) -> Result<Vec<SecretTransform>> {
    let mut ours = Vec::new();
    for (index, transform) in items(theirs).iter().enumerate() {
        match convert_one(binding, transform) {
            Ok(transform) => {
                if let Some(source) = &transform.add_keys_from {
                    secrets.carry(binding, &source.secret_ref.name)?;
                }
                ours.push(transform);
            }
            Err(why) => binding.report_lost(format!(
                "spec.secretTransforms[{index}] is not carried over: {why}"
            )),
        }
    }
    Ok(ours)
}

fn convert_one(binding: &Entry, transform: &Value) -> Result<SecretTransform, &'static str> {
    let namespace = transform["addKeysFrom"]["secretRef"]["namespace"]
        .as_str()
        .unwrap_or_default();
    if !namespace.is_empty() && namespace != binding.key.namespace {
        return Err("addKeysFrom reads only the binding's own namespace; copy the Secret there");
    }
    let mut ours: SecretTransform = serde_json::from_value(transform.clone()).unwrap_or_default();
    if let Some(add) = &mut ours.add_key {
        let theirs = &transform["addKey"];
        (add.pointer, add.value) = match (
            theirs["jsonPathExpression"].as_str(),
            theirs["stringValue"].as_str(),
        ) {
            (Some(path), _) => (
                Some(pointer(path).ok_or("its JSONPath is more than a path to one value")?),
                None,
            ),
            (None, Some(text)) => (None, Some(text.into())),
            (None, None) => (
                None,
                Some(
                    decode_text(&theirs["value"])
                        .ok_or("its value is not Base64 of UTF-8 text")?
                        .into(),
                ),
            ),
        };
    }
    if ours == SecretTransform::default() {
        return Err("it is not a renameKey, addKey, addKeysFrom or removeKey");
    }
    Ok(ours)
}

/// The JSON Pointer for a JSONPath such as `{.db.hosts[0]}`.
fn pointer(path: &str) -> Option<String> {
    let path = path
        .trim()
        .strip_prefix('{')?
        .strip_suffix('}')?
        .trim()
        .trim_start_matches('$');
    let mut steps = Vec::new();
    for part in path.strip_prefix('.')?.split('.') {
        let mut pieces = part.split('[');
        let is_name = |name: &&str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        steps.push(pieces.next().filter(is_name)?);
        for index in pieces {
            let index = index.strip_suffix(']')?;
            // A JSON Pointer finds no item at `01` or `+1`.
            if index.parse::<u32>().ok()?.to_string().as_str() != index {
                return None;
            }
            steps.push(index);
        }
    }
    (steps.len() < MAX_NESTING).then(|| format!("/{}", steps.join("/")))
}

/// Credentials from which `transforms` make `values` again.
pub fn undo(transforms: &[SecretTransform], mut values: JsonObject) -> JsonObject {
    for transform in transforms.iter().rev() {
        if let Some(rename) = &transform.rename_key
            && let Some(value) = values.remove(&rename.to)
        {
            values.insert(rename.from.clone(), value);
        }
        if let Some(AddKey {
            key,
            pointer: Some(pointer),
            ..
        }) = &transform.add_key
            && let Some(added) = values.remove(key)
        {
            restore(&mut values, pointer, added);
        }
    }
    values
}

/// Makes `pointer` lead to `added`. Kubernetes flattened what it led through to JSON text, or a later step removed that.
fn restore(values: &mut JsonObject, pointer: &str, added: Value) {
    let mut steps = pointer.split('/').skip(1);
    let top = steps.next().unwrap_or_default();
    let mut place = values.entry(top).or_insert(Value::Null);
    for step in steps {
        if let Some(json) = place.as_str() {
            *place = document::parse(json.as_bytes(), Syntax::Json).unwrap_or_default();
        }
        if place.pointer(&format!("/{step}")).is_none() && !place.is_object() {
            *place = json!({});
        }
        place = match step.parse::<usize>() {
            Ok(index) if place.is_array() => &mut place[index],
            _ => &mut place[step],
        };
    }
    if place.is_null() {
        *place = added;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::properties::{seeded, soup};

    const PATH_WORDS: &[&str] = &[
        ".a", ".é", ".", "[0]", "[01]", "[+1]", "[", "]", "/", "~", "*",
    ];
    const EXPORTED: &[&str] = &["", "é", "[", "[1]", r#"{"a": [null], "0": "[2]"}"#];

    #[test]
    fn only_a_plain_path_becomes_a_pointer() {
        let cases = [
            ("{.db.host}", Some("/db/host"), "fields"),
            ("{ $.hosts[0].ip }", Some("/hosts/0/ip"), "an index"),
            ("{.host}:{.port}", None, "a template"),
            ("{.hosts[*]}", None, "many values"),
            ("{..host}", None, "a search"),
            ("{.hosts[-1]}", None, "from the end"),
            ("{.hosts[01]}", None, "no index in a pointer"),
        ];
        for (path, expected, reason) in cases {
            assert_eq!(pointer(path).as_deref(), expected, "{reason}");
        }
    }

    #[test]
    fn undoing_rebuilds_what_a_pointer_reads() {
        let add = json!({"addKey": {"key": "host", "pointer": "/db/hosts/0"}});
        let transforms: Vec<SecretTransform> = serde_json::from_value(json!([add])).unwrap();
        let cases = [
            (
                json!({"host": "a", "db": r#"{"hosts":["a"]}"#}),
                json!({"db": {"hosts": ["a"]}}),
                "flattened",
            ),
            (
                json!({"host": "a"}),
                json!({"db": {"hosts": {"0": "a"}}}),
                "removed by a later step",
            ),
        ];
        for (exported, expected, reason) in cases {
            let values = exported.as_object().unwrap().clone();
            assert_eq!(Value::from(undo(&transforms, values)), expected, "{reason}");
        }
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_path_leads_to_its_value_and_restoring_undoes_the_flattening_on_the_way(
            steps in prop::collection::vec(prop_oneof!["[aé_-]{1,2}", "[0-2]"], 1..5),
        ) {
            let (mut path, mut tree) = (String::new(), json!("leaf"));
            for step in steps.iter().rev() {
                if let Ok(index) = step.parse::<usize>() {
                    path = format!("[{index}]{path}");
                    let mut list = vec![json!(0); 3];
                    list[index] = tree;
                    tree = Value::Array(list);
                } else {
                    path = format!(".{step}{path}");
                    let mut fields = json!({"other": 0});
                    fields[step.as_str()] = tree;
                    tree = fields;
                }
            }
            let found = pointer(&["{.top", path.as_str(), "}"].concat()).unwrap();
            let mut values = JsonObject::new();
            values.insert("top".to_owned(), Value::String(tree.to_string()));
            restore(&mut values, &found, json!("leaf"));
            let (restored, original) = (Value::Object(values), json!({"top": tree}));
            prop_assert_eq!(original.pointer(&found).and_then(Value::as_str), Some("leaf"));
            prop_assert_eq!(restored, original);
        }

        #[test]
        fn any_path_that_is_accepted_keeps_its_steps_and_can_be_restored(
            rest in prop_oneof![soup(PATH_WORDS), "([.]a|[.]é|\\[[+0]?[01]\\]){0,3}"],
            exported in select(EXPORTED),
        ) {
            if let Some(found) = pointer(&["{.top", rest.as_str(), "}"].concat()) {
                let steps = rest.trim_end().replace(['.', '['], "/").replace(']', "");
                prop_assert_eq!(found.strip_prefix("/top"), Some(steps.as_str()));
                prop_assert!(!rest.contains("[01]") && !rest.contains(['+', '/', '~', '*']));
                let mut values = json!({"top": exported, "other": "kept"});
                restore(values.as_object_mut().unwrap(), &found, json!("added"));
                prop_assert!(values.pointer(&found).is_some_and(|it| !it.is_null()));
                prop_assert_eq!(values["other"].as_str(), Some("kept"));
            }
        }
    }
}
