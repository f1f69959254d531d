//! The parts of a reply that status shows as they are, cut to size and redacted.

use std::collections::BTreeSet;

use serde_json::Value;
use sutler_api::JsonObject;

use super::{DRIFTED_SETTINGS, WARNINGS, redact::Redactor};
use crate::support::document;

const MOST_ENDPOINTS: usize = 64;
const MOST_WARNINGS: usize = 4;
const MOST_ATTRIBUTES: usize = 64;
const LONGEST_ATTRIBUTE_NAME: usize = 128;
const LARGEST_ATTRIBUTE: usize = 1 << 10;
const DEEPEST_ATTRIBUTE: usize = 8;

/// An instance's `metadata.attributes`, if the reply has them.
pub fn attributes_in(body: &JsonObject, redactor: &Redactor) -> Option<JsonObject> {
    let attributes = body.get("metadata")?.get("attributes")?.as_object()?;
    let fitting = attributes.iter().filter(|(name, value)| {
        name.len() <= LONGEST_ATTRIBUTE_NAME
            && value.to_string().len() <= LARGEST_ATTRIBUTE
            && document::depth(value) <= DEEPEST_ATTRIBUTE
    });
    Some(cleaned_members(fitting.take(MOST_ATTRIBUTES), redactor))
}

/// The names of the plan's settings that a fetched instance lacks.
pub fn drifted_settings_in(body: &JsonObject, redactor: &Redactor) -> BTreeSet<String> {
    let names = body.get(DRIFTED_SETTINGS).and_then(Value::as_array);
    (names.into_iter().flatten().filter_map(Value::as_str))
        .filter(|name| name.len() <= LONGEST_ATTRIBUTE_NAME)
        .take(MOST_ATTRIBUTES)
        .map(|name| redactor.clean(name))
        .collect()
}

pub fn warnings_in(body: &JsonObject, redactor: &Redactor) -> Vec<String> {
    let texts = body.get(WARNINGS).and_then(Value::as_array);
    (texts.into_iter().flatten().filter_map(Value::as_str))
        .take(MOST_WARNINGS)
        .map(|text| redactor.clean(text))
        .collect()
}

fn cleaned_members<'a>(
    members: impl Iterator<Item = (&'a String, &'a Value)>,
    redactor: &Redactor,
) -> JsonObject {
    members
        .map(|(name, value)| (redactor.clean(name), cleaned(value, redactor)))
        .collect()
}

fn cleaned(value: &Value, redactor: &Redactor) -> Value {
    match value {
        Value::String(text) => redactor.clean(text).into(),
        Value::Array(items) => items.iter().map(|item| cleaned(item, redactor)).collect(),
        Value::Object(members) => cleaned_members(members.iter(), redactor).into(),
        scalar => match (scalar.to_string(), redactor.redact(&scalar.to_string())) {
            (text, redacted) if text == redacted => scalar.clone(),
            (_, redacted) => redacted.into(),
        },
    }
}

/// The fields of each endpoint that OSB defines.
pub fn endpoints_in(body: &JsonObject, redactor: &Redactor) -> Vec<Value> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(redactor.clean(text).into()),
        Value::Number(_) => Some(value.clone()),
        _ => None,
    };
    let field = |endpoint: &Value, name: &str| {
        let value = match endpoint.get(name)? {
            Value::Array(ports) => ports
                .iter()
                .take(MOST_ENDPOINTS)
                .filter_map(scalar)
                .collect(),
            value => scalar(value)?,
        };
        Some((name.to_owned(), value))
    };
    let listed = body
        .get("endpoints")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    listed
        .take(MOST_ENDPOINTS)
        .map(|endpoint| {
            Value::Object(
                ["host", "ports", "protocol"]
                    .iter()
                    .filter_map(|name| field(endpoint, name))
                    .collect(),
            )
        })
        .collect()
}
