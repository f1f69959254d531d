//! As much of a plan's JSON Schema as typing and listing parameters needs. The server does the validating.

use serde_json::Value;

use super::output::{items, text};

/// Bounds the walk through a broker's schema, whose `$ref`s may loop.
const MAX_SUBSCHEMAS: usize = 256;

/// `starts` and every schema that they refer to or combine.
pub fn subschemas<'a>(root: &'a Value, starts: Vec<&'a Value>) -> Vec<&'a Value> {
    reachable(root, starts, &["allOf", "anyOf", "oneOf"])
}

/// Whether `key` is needed whichever alternative is chosen.
pub fn is_required(schema: &Value, key: &str) -> bool {
    let parts = reachable(schema, vec![schema], &["allOf"]);
    parts
        .iter()
        .flat_map(|it| items(&it["required"]))
        .any(|it| it == key)
}

fn reachable<'a>(root: &'a Value, starts: Vec<&'a Value>, keywords: &[&str]) -> Vec<&'a Value> {
    let mut found = starts;
    for position in 0..MAX_SUBSCHEMAS {
        let Some(&schema) = found.get(position) else {
            break;
        };
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        found.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        found.extend(keywords.iter().flat_map(|word| items(&schema[word])));
    }
    found.truncate(MAX_SUBSCHEMAS);
    found
}

pub fn allowed_types(schema: &Value, key: &str) -> Vec<String> {
    let objects = subschemas(schema, vec![schema]);
    let mut properties: Vec<&Value> = objects
        .iter()
        .filter_map(|it| it["properties"].get(key))
        .collect();
    if properties.is_empty() {
        properties.extend(
            objects
                .iter()
                .filter_map(|it| it.get("additionalProperties")),
        );
    }
    let mut types = Vec::new();
    for property in subschemas(schema, properties) {
        types.extend(property["type"].as_str().map(str::to_owned));
        types.extend(items(&property["type"]).iter().map(text));
        types.extend(choices(property).map(|member| type_of(member).to_owned()));
    }
    types
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The values that one schema lists.
pub fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["enum"]).iter().chain(schema.get("const"))
}
