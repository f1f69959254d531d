//! utoipa's schemas, put into the plain forms that client generators handle well.

use serde_json::{Value, json};
use sutler_api::{JsonObject, KINDS};

use crate::http::route::Named;

pub(super) fn publish(named: Named) -> JsonObject {
    let mut schemas: JsonObject = named
        .into_iter()
        .map(|(name, schema)| (name, serde_json::to_value(schema).unwrap_or_default()))
        .collect();
    schemas.values_mut().for_each(simplify);
    for kind in KINDS.iter().filter(|kind| !kind.reasons.is_empty()) {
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

fn simplify(schema: &mut Value) {
    let Value::Object(fields) = schema else {
        return;
    };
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
    if fields.get("type").is_some_and(|type_| type_ == "object")
        && !fields.contains_key("properties")
    {
        fields.entry("additionalProperties").or_insert(json!(true));
    }
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify),
            ("items" | "additionalProperties", inner) => simplify(inner),
            _ => {}
        }
    }
}
