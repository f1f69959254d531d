//! A module's variables, as `tofu show -json -module` lists them, and the JSON Schema that they make.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use sutler_api::JsonObject;

/// Sutler sets those of them that a module declares.
pub const PROVIDED: [&str; 3] = ["sutler_id", "sutler_name", "sutler_namespace"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub variables: BTreeMap<String, Variable>,
    pub outputs: JsonObject,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    r#type: Value,
    pub default: Value,
    description: Option<String>,
    required: bool,
    pub sensitive: bool,
}

impl Interface {
    /// Of the variables for which `is_fixed` does not hold.
    pub fn schema(&self, is_fixed: impl Fn(&str) -> bool) -> Value {
        let open = || {
            (self.variables.iter())
                .filter(|(name, _)| !PROVIDED.contains(&name.as_str()) && !is_fixed(name))
        };
        let properties = open().map(|(name, variable)| (name.clone(), variable.schema()));
        let required = open().filter(|(_, it)| it.required).map(|(name, _)| name);
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "additionalProperties": false,
            "properties": JsonObject::from_iter(properties),
            "required": Vec::from_iter(required),
        })
    }
}

impl Variable {
    pub fn schema(&self) -> Value {
        let mut schema = schema_of(&self.r#type);
        if let Some(description) = &self.description {
            schema["description"] = json!(description);
        }
        if self.sensitive {
            schema["writeOnly"] = json!(true);
        } else if !self.default.is_null() {
            schema["default"] = without_nulls(&self.default);
        }
        schema
    }
}

/// OpenTofu fills an optional attribute that has no default with null, which the schema would not take back.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => (members.iter().filter(|(_, it)| !it.is_null()))
            .map(|(name, it)| (name.clone(), without_nulls(it)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// `type_` is in cty's JSON form, such as `"string"` or `["list", "number"]`.
fn schema_of(type_: &Value) -> Value {
    let inner = &type_[1];
    match type_.as_str().or(type_[0].as_str()).unwrap_or_default() {
        name @ ("string" | "number") => json!({"type": name}),
        "bool" => json!({"type": "boolean"}),
        "list" | "set" => json!({"type": "array", "items": schema_of(inner)}),
        "map" => json!({"type": "object", "additionalProperties": schema_of(inner)}),
        "tuple" => {
            let items = Vec::from_iter(inner.as_array().into_iter().flatten().map(schema_of));
            let mut schema =
                json!({"type": "array", "minItems": items.len(), "maxItems": items.len()});
            if !items.is_empty() {
                schema["items"] = items.into();
            }
            schema
        }
        "object" => {
            let attributes = || inner.as_object().into_iter().flatten();
            let optional = type_[2].as_array().map_or(&[][..], Vec::as_slice);
            let required = attributes()
                .map(|(name, _)| json!(name))
                .filter(|it| !optional.contains(it));
            json!({
                "type": "object",
                "additionalProperties": false,
                "properties": JsonObject::from_iter(attributes().map(|(name, it)| (name.clone(), schema_of(it)))),
                "required": Vec::from_iter(required),
            })
        }
        _ => json!({}),
    }
}
