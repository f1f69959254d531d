//! The parameters of an instance or binding, merged from a Policy's defaults, the spec and Secrets.
//!
//! Admission and the reconcilers merge by this one function, so what was judged is what is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sutler_api::{
    Cause, CauseReason, Faults, JsonObject, ParametersSource, SchemaUse, ServicePlanSpec,
};

use crate::{
    secrets::{
        SecretValues,
        record::{MOST_NAMED, are_too_large},
    },
    support::schema::Schema,
};

/// What stands in for a value that came from a Secret.
pub const REDACTED: &str = "<redacted>";

const MOST_DUPLICATES_NAMED: usize = 20;

/// Top-level parameters, kept apart by whether they may be shown. No key is in both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameters {
    #[serde(skip_serializing_if = "JsonObject::is_empty")]
    pub plain: JsonObject,
    #[serde(skip_serializing_if = "JsonObject::is_empty")]
    pub secret: JsonObject,
}

impl Parameters {
    /// `given` and the Secrets' values, over `defaults`. A top-level key replaces its default whole.
    pub fn merge(
        defaults: &JsonObject,
        given: &JsonObject,
        sources: &[ParametersSource],
        secrets: &SecretValues,
    ) -> Result<Self, Vec<Cause>> {
        if are_too_large(secrets) {
            let message = format!(
                "the Secrets that this object names hold more than {} MiB between them, or are over {}; name fewer, or make them smaller",
                MOST_NAMED.bytes >> 20,
                MOST_NAMED.values_limit()
            );
            return Err(vec![Cause::new(
                "spec.parametersFrom",
                CauseReason::LimitExceeded,
                message,
            )]);
        }
        let mut secret = JsonObject::new();
        let mut causes = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let field = format!("spec.parametersFrom[{index}]");
            match values_of(source, secrets, &field) {
                Ok(values) => {
                    for (key, value) in values {
                        if !secret.contains_key(key) && !given.contains_key(key) {
                            secret.insert(key.clone(), value.clone());
                        } else if causes.len() >= MOST_DUPLICATES_NAMED {
                            return Err(causes);
                        } else {
                            let message = format!(
                                "gives the parameter {key:?} a second time; give it in one place"
                            );
                            causes.push(Cause::new(&field, CauseReason::Duplicate, message));
                        }
                    }
                }
                Err(cause) => causes.push(cause),
            }
        }
        if causes.is_empty() {
            Ok(Self {
                plain: plain_beside(&secret, defaults, given),
                secret,
            })
        } else {
            Err(causes)
        }
    }

    /// Whether merging `defaults` and `given` with the same secret values would give these again.
    pub fn came_from(&self, defaults: &JsonObject, given: &JsonObject) -> bool {
        self.plain == plain_beside(&self.secret, defaults, given)
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.plain.get(key).or_else(|| self.secret.get(key))
    }

    /// All of them, as the broker gets them.
    pub fn revealed(&self) -> JsonObject {
        let mut all = self.plain.clone();
        all.extend(self.secret.clone());
        all
    }

    /// All of them, as status shows them.
    pub fn redacted(&self) -> JsonObject {
        let mut all = self.plain.clone();
        all.extend(self.secret.keys().map(|key| (key.clone(), REDACTED.into())));
        all
    }

    /// The keys that were added, removed or given another value since `old`.
    pub fn changed_since(&self, old: &Self) -> BTreeSet<String> {
        [&self.plain, &self.secret, &old.plain, &old.secret]
            .into_iter()
            .flat_map(JsonObject::keys)
            .filter(|key| self.get(key) != old.get(key))
            .cloned()
            .collect()
    }
}

fn plain_beside(secret: &JsonObject, defaults: &JsonObject, given: &JsonObject) -> JsonObject {
    let mut plain = defaults.clone();
    plain.retain(|key, _| !secret.contains_key(key));
    plain.extend(given.clone());
    plain
}

fn values_of<'a>(
    source: &ParametersSource,
    secrets: &'a SecretValues,
    field: &str,
) -> Result<&'a JsonObject, Cause> {
    let name = &source.secret_ref.name;
    let values = secrets
        .get(name)
        .ok_or_else(|| missing_secret(field, name))?;
    let Some(key) = source.key() else {
        return Ok(values);
    };
    let (reason, message) = match values.get(key) {
        Some(Value::Object(values)) => return Ok(values),
        Some(_) => (
            CauseReason::Invalid,
            format!("the value of {key:?} in Secret {name:?} must be an object of parameters"),
        ),
        None => (
            CauseReason::NotFound,
            format!(
                "Secret {name:?} has no key {key:?}; add it, or leave out key to take all its values"
            ),
        ),
    };
    Err(Cause::new(format!("{field}.key"), reason, message))
}

/// The fault of a spec whose `field` holds a `secretRef` to nothing.
pub fn missing_secret(field: &str, name: &str) -> Cause {
    let message = format!("Secret {name:?} does not exist in this namespace; create it");
    Cause::new(
        format!("{field}.secretRef.name"),
        CauseReason::NotFound,
        message,
    )
}

/// Judges `parameters` by the plan's schema for `purpose`, if it has one.
pub fn check_schema(
    plan: &ServicePlanSpec,
    purpose: SchemaUse,
    parameters: JsonObject,
    faults: &mut Faults,
) {
    if let Some(Ok(schema)) = plan.schema(purpose).map(Schema::compile) {
        schema.validate(&parameters.into(), "spec.parameters", faults);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn merge(given: Value, sources: Value) -> Result<Parameters, Vec<Cause>> {
        let defaults = from_value(json!({"size": 1, "backup": {"days": 7}, "pin": 0})).unwrap();
        let secrets = from_value(json!({"login": {"pin": 4, "more": {"key": "k"}}})).unwrap();
        let sources: Vec<ParametersSource> = from_value(sources).unwrap();
        Parameters::merge(&defaults, &from_value(given).unwrap(), &sources, &secrets)
    }

    #[test]
    fn what_the_user_gives_replaces_a_default_whole() {
        let merged = merge(
            json!({"backup": {"on": true}}),
            json!([{"secretRef": {"name": "login"}}]),
        )
        .unwrap();
        assert_eq!(
            json!(merged.revealed()),
            json!({"size": 1, "backup": {"on": true}, "pin": 4, "more": {"key": "k"}})
        );
        assert_eq!(
            json!(merged.redacted()),
            json!({"size": 1, "backup": {"on": true}, "pin": REDACTED, "more": REDACTED})
        );
    }

    #[test]
    fn a_source_that_cannot_be_merged_is_named() {
        let login = |key: Option<&str>| json!({"secretRef": {"name": "login"}, "key": key});
        for (given, sources, field, reason) in [
            (
                json!({"key": 1}),
                json!([login(Some("more"))]),
                "[0]",
                "Duplicate",
            ),
            (
                json!({}),
                json!([login(None), login(None)]),
                "[1]",
                "Duplicate",
            ),
            (json!({}), json!([login(Some("pin"))]), "[0].key", "Invalid"),
            (
                json!({}),
                json!([login(Some("absent"))]),
                "[0].key",
                "NotFound",
            ),
            (
                json!({}),
                json!([{"secretRef": {"name": "absent"}}]),
                "[0].secretRef.name",
                "NotFound",
            ),
        ] {
            let cause = merge(given, sources).unwrap_err().remove(0);
            assert_eq!(
                (cause.field, cause.reason.as_str()),
                (format!("spec.parametersFrom{field}"), reason)
            );
        }
    }
}
