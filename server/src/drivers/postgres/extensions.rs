//! `parameters.extensions`.

use serde::Deserialize;
use serde_json::{Value, json};
use sutler_api::JsonObject;

use super::sql::{ident, idents, literal};
use crate::drivers::driver::Failure;

pub const PARAMETER: &str = "extensions";

pub fn schema(allowed: &[String]) -> Value {
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "additionalProperties": false,
    });
    if allowed.is_empty() {
        // An instance may come from another plan with an emptied list, but no form should ask for one.
        schema["patternProperties"] = json!({format!("^{PARAMETER}$"): {"const": []}});
    } else {
        schema["properties"] = json!({PARAMETER: {
            "type": "array",
            "uniqueItems": true,
            "description": "Extensions to install. Taking one out of the list drops it.",
            "items": {"type": "string", "enum": allowed},
        }});
    }
    schema
}

/// Those that `parameters` ask for, if they speak of any.
pub fn ordered(parameters: &JsonObject) -> Result<Option<Vec<String>>, Failure> {
    let ordered = parameters.get(PARAMETER).map(Vec::deserialize).transpose();
    ordered.map_err(|_| Failure::Refused("parameters.extensions must be a list of names".into()))
}

pub fn check_allowed(ordered: &[String], allowed: &[String], plan: &str) -> Result<(), Failure> {
    match ordered.iter().find(|name| !allowed.contains(name)) {
        Some(name) => Err(Failure::Refused(format!(
            "the plan {plan} does not offer the extension {name:?}; take it out of parameters.extensions, or choose a plan that has it"
        ))),
        None => Ok(()),
    }
}

/// The commands that go from the `old` extensions to the `new`. The admin must be a member of `owner`, which is quoted.
///
/// The owner installs them, so that a tenant's migrations and restores can manage them. An extension's script may
/// call what a tenant has put in `public`, and that could leave a plain `SET ROLE`; it cannot leave a definer's rights.
pub fn change(owner: &str, old: &[String], new: &[String]) -> String {
    let removed = idents(old.iter().filter(|name| !new.contains(name)));
    let mut body = String::new();
    if !removed.is_empty() {
        body += &format!("DROP EXTENSION IF EXISTS {removed} RESTRICT; ");
    }
    for name in new {
        // Here CASCADE only installs what the extension requires, if the owner could do that too.
        body += &format!("CREATE EXTENSION IF NOT EXISTS {} CASCADE; ", ident(name));
    }
    if body.is_empty() {
        return body;
    }
    format!(
        "SET LOCAL ROLE {owner};
         CREATE FUNCTION pg_temp.change_extensions() RETURNS void LANGUAGE plpgsql
             SECURITY DEFINER SET search_path = public, pg_temp AS {};
         SELECT pg_temp.change_extensions(); SET LOCAL ROLE NONE; DROP FUNCTION pg_temp.change_extensions();",
        literal(&format!("BEGIN {body} END")),
    )
}
