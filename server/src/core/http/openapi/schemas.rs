//! utoipa's schemas, put into the plain forms that client generators handle well.

use serde_json::{Value, json};
use sutler_api::JsonObject;

use crate::{
    core::{feature::Features, http::route::Named},
    support::document::{self, Syntax},
};

pub(super) fn publish(features: &Features, named: Named) -> JsonObject {
    let mut schemas: JsonObject = named
        .into_iter()
        .map(|(name, schema)| (name, serde_json::to_value(schema).unwrap_or_default()))
        .collect();
    for schema in schemas.values_mut() {
        walk(schema, simplify);
    }
    features
        .examples()
        .for_each(|examples| add_examples(examples, &mut schemas));
    for kind in features.kinds().filter(|kind| !kind.reasons.is_empty()) {
        if let Some(Value::String(description)) = schemas
            .get_mut(kind.kind)
            .and_then(|schema| schema.get_mut("description"))
        {
            description.push_str(&format!(
                "\n\nIts conditions give these reasons:\n\n{}",
                reason_list(kind.reasons)
            ));
        }
    }
    schemas
}

pub(super) fn reason_list(reasons: &[(&str, &str)]) -> String {
    reasons
        .iter()
        .map(|(reason, meaning)| format!("- `{reason}`: {meaning}"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Visits a schema, and then each schema inside it.
pub(super) fn walk(schema: &mut Value, visit: fn(&mut JsonObject)) {
    let Value::Object(fields) = schema else {
        return;
    };
    visit(fields);
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|inner| walk(inner, visit));
            }
            ("items" | "additionalProperties", inner) => walk(inner, visit),
            _ => {}
        }
    }
}

fn add_examples(examples: &str, schemas: &mut JsonObject) {
    let examples = document::parse_all(examples.as_bytes(), Syntax::Yaml);
    for example in examples.expect("examples are YAML") {
        let kind = example.value["kind"].as_str().unwrap_or_default();
        if let Some(schema) = schemas.get_mut(kind) {
            schema["examples"] = json!([example.value]);
        }
    }
}

fn simplify(fields: &mut JsonObject) {
    // The server leaves an absent field out and never sends `null`, so nothing need be nullable.
    if let Some(Value::Array(choices)) = fields.get_mut("oneOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = choices.as_mut_slice() {
            let only = std::mem::take(only);
            fields.remove("oneOf");
            fields.extend(only);
        }
    }
    if let Some(Value::Array(types)) = fields.get("type") {
        fields.insert(
            "type".to_owned(),
            types.first().cloned().unwrap_or_default(),
        );
    }
    // These are Rust's empty values. A generated client would send them as if its user had.
    fields.remove("default");
    fields.remove("propertyNames");
    // Generators differ on what an object without fields, or with fields of an empty schema, may hold.
    let holds_anything = fields.get("type").is_some_and(|type_| type_ == "object")
        && !fields.contains_key("properties")
        && fields
            .get("additionalProperties")
            .is_none_or(|inner| *inner == json!({}));
    if holds_anything {
        fields.insert("additionalProperties".to_owned(), true.into());
    }
}
