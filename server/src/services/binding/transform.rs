//! From a broker's credentials to the values of the binding's Secret.
//!
//! The credentials are kept as they came, so a transform can be edited, or can fail, without a new bind.

use serde_json::Value;
use sutler_api::{
    AddKey, JsonObject, LifecycleReason, MAX_NESTING, MAX_OBJECT_BYTES, ServiceBindingSpec,
};

use crate::{
    secrets::SecretValues,
    services::{operation::context::Decision, parameters::missing_secret},
    support::document,
};

/// The Secret's values, or what to report in their place. Renaming or removing an absent key does nothing.
pub fn apply(
    spec: &ServiceBindingSpec,
    credentials: &JsonObject,
    secrets: &SecretValues,
) -> Result<JsonObject, Decision> {
    let mut values = credentials.clone();
    // A pointer can copy everything, so a few transforms could otherwise double the size many times.
    let mut room = MAX_OBJECT_BYTES;
    for (index, transform) in spec.secret_transforms.iter().enumerate() {
        let field = format!("spec.secretTransforms[{index}]");
        let failed = |why: &str| {
            Decision::stalled(
                LifecycleReason::TransformFailed,
                format!("{field}: {why}; change or remove it"),
            )
        };
        let mut added = JsonObject::new();
        if let Some(rename) = &transform.rename_key
            && let Some(value) = values.remove(&rename.from)
        {
            values.insert(rename.to.clone(), value);
        }
        if let Some(remove) = &transform.remove_key {
            values.remove(&remove.key);
        }
        if let Some(add) = &transform.add_key {
            let nothing = || {
                failed(&format!(
                    "the credentials have nothing at {:?}",
                    add.pointer.as_deref().unwrap_or_default()
                ))
            };
            added.insert(
                add.key.clone(),
                value_of(add, &mut values).ok_or_else(nothing)?,
            );
        }
        if let Some(source) = &transform.add_keys_from {
            let name = &source.secret_ref.name;
            let missing = || {
                Decision::waiting_for_secrets(&[missing_secret(
                    &format!("{field}.addKeysFrom"),
                    name,
                )])
            };
            added.clone_from(secrets.get(name).ok_or_else(missing)?);
        }
        for (key, value) in added {
            let size = key.len() + value.to_string().len();
            room = room
                .checked_sub(size)
                .ok_or_else(|| failed("the transforms add more than the limit of 1 MiB"))?;
            // The Secret and its `values` are two more levels.
            if document::depth(&value) + 2 > MAX_NESTING {
                return Err(failed(&format!(
                    "the Secret would be nested deeper than the limit of {MAX_NESTING}"
                )));
            }
            values.insert(key, value);
        }
    }
    Ok(values)
}

fn value_of(add: &AddKey, values: &mut JsonObject) -> Option<Value> {
    let Some(pointer) = &add.pointer else {
        return add.value.clone();
    };
    // Lent to a `Value` and taken back, since a copy for each transform would be quadratic.
    let whole = Value::Object(std::mem::take(values));
    let found = whole.pointer(pointer).cloned();
    if let Value::Object(lent) = whole {
        *values = lent;
    }
    found
}
