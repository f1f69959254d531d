//! An object as a caller sent it: typed, with the faults of its form still attached.

use serde_json::Value;
use sutler_api::{API_VERSION, CauseReason, Faults, JsonObject, Kind, MAX_NESTING, ObjectKey};

use super::spec_fields::RESOLVED;
use crate::support::{
    document,
    error::{Error, Refused, Result},
};

/// Leaves room for the random part in the longest name.
const LONGEST_NAME_PREFIX: usize = 245;
/// Without vowels, a generated name spells no words.
const NAME_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

#[derive(Clone)]
pub struct Submitted<K> {
    pub object: K,
    /// Admission adds its own to these, and refuses them all at once.
    pub faults: Faults,
}

impl<K: Kind> From<K> for Submitted<K> {
    fn from(object: K) -> Self {
        Self {
            object,
            faults: Faults::default(),
        }
    }
}

impl<K: Kind> Submitted<K> {
    /// Reads a body that writes the object at `key`, whose name is empty if the body is to give it.
    /// `status` and `spec.resolved` are not the caller's to write, and are ignored.
    pub fn read(body: Value, key: &ObjectKey) -> Result<Self> {
        let mut fields = into_fields(body)?;
        fields.remove("status");
        if let Some(Value::Object(spec)) = fields.get_mut("spec") {
            spec.remove(RESOLVED);
        }
        Self::conform(fields, key)
    }

    /// Reads a body that writes the status at `key`. The rest is used only to say which version is meant.
    pub fn read_status(body: Value, key: &ObjectKey) -> Result<Self> {
        let mut fields = into_fields(body)?;
        fields.remove("spec");
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|field, _| {
                ["name", "namespace", "uid", "resourceVersion"].contains(&field.as_str())
            });
        }
        Self::conform(fields, key)
    }

    fn conform(fields: JsonObject, key: &ObjectKey) -> Result<Self> {
        let mut body = Value::Object(fields);
        if document::depth(&body) > MAX_NESTING {
            return Err(too_deep());
        }
        let mut faults = Faults::default();
        for (field, expected) in [("apiVersion", API_VERSION), ("kind", K::INFO.kind)] {
            let given = body
                .as_object_mut()
                .and_then(|fields| fields.remove(field))
                .unwrap_or_default();
            if !given.is_null() && given != expected && given != "" {
                faults.invalid(
                    field,
                    format!("must be {expected} at this URL, or be left out"),
                );
            }
        }
        K::shape().conform(&mut body, "", &mut faults);
        let mut object = K::from_value(body).map_err(|_| {
            Error::because(
                Refused::Invalid,
                "",
                CauseReason::Invalid,
                "the body does not fit the kind's schema",
            )
        })?;

        let metadata = object.metadata_mut();
        for (field, given, in_url) in [
            (
                "metadata.namespace",
                &mut metadata.namespace,
                &key.namespace,
            ),
            ("metadata.name", &mut metadata.name, &key.name),
        ] {
            if !in_url.is_empty() {
                if !given.is_empty() && given != in_url {
                    faults.invalid(
                        field,
                        format!("must be {in_url:?}, as in the URL, or be left out"),
                    );
                }
                given.clone_from(in_url);
            }
        }
        if !K::INFO.is_namespaced() {
            metadata.namespace.clear();
        }
        if metadata.name.is_empty() && !metadata.generate_name.is_empty() {
            metadata.name = generated_name(&metadata.generate_name);
        }
        Ok(Self { object, faults })
    }
}

/// The refusal of an object that is nested past the limit.
pub fn too_deep() -> Error {
    let message =
        format!("the object is nested deeper than the limit of {MAX_NESTING}; flatten it");
    Error::because(Refused::Invalid, "", CauseReason::LimitExceeded, message)
}

fn into_fields(body: Value) -> Result<JsonObject> {
    match body {
        Value::Object(fields) => Ok(fields),
        _ => Err(Error::because(
            Refused::BadRequest,
            "",
            CauseReason::Unparsable,
            "the body must be one JSON or YAML object (line 1, column 1)",
        )),
    }
}

fn generated_name(prefix: &str) -> String {
    let random = std::iter::repeat_with(|| fastrand::choice(NAME_LETTERS))
        .flatten()
        .take(8);
    prefix
        .chars()
        .take(LONGEST_NAME_PREFIX)
        .chain(random.map(|letter| char::from(*letter)))
        .collect()
}
