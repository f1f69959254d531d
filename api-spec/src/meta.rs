//! The metadata that every object carries.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Faults, Timestamp, is_default, names};

const QUALIFIED_FORM: &str = "must be at most 63 letters, digits, '-', '_' and '.', after an optional prefix such as example.com/";

/// Whether a kind's objects live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Server,
    Namespace,
}

/// Names one object of a known kind. The namespace is empty for a server-wide kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn server_wide(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(formatter, "{}/", self.namespace)?;
        }
        formatter.write_str(&self.name)
    }
}

/// The object that made this one and answers for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub controller: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub block_owner_deletion: bool,
}

/// An object's identity, versions and labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectMeta {
    /// Changes with every write. Send it back to make a write conditional.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,
    /// A DNS subdomain, unique within the kind and namespace.
    pub name: String,
    /// On create, a prefix from which the server makes a unique name.
    #[serde(skip_serializing_if = "is_default")]
    pub generate_name: String,
    /// A DNS label. Namespaces need no creating.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Set by the server. Tells apart objects that had the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// Set by the server. Rises by one when the spec changes in meaning.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: u64,
    /// Set by the server.
    #[serde(skip_serializing_if = "is_default")]
    pub creation_timestamp: Option<Timestamp>,
    /// Set by the server when deletion is asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_timestamp: Option<Timestamp>,
    /// Short values that selectors match.
    pub labels: BTreeMap<String, String>,
    /// Free text. `sutler/paused` and `sutler/protected` take `"true"`.
    pub annotations: BTreeMap<String, String>,
    /// A deleted object stays until this list is empty.
    #[serde(skip_serializing_if = "is_default")]
    pub finalizers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub owner_references: Vec<OwnerReference>,
}

impl ObjectMeta {
    pub fn named(key: &ObjectKey) -> Self {
        Self {
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            ..Self::default()
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.is_flagged(names::PAUSED_ANNOTATION)
    }

    pub fn is_protected(&self) -> bool {
        self.is_flagged(names::PROTECTED_ANNOTATION)
    }

    /// Whether `sutler/allow-destroy` holds the present generation.
    pub fn allows_destroy(&self) -> bool {
        let allowed = self.annotations.get(names::ALLOW_DESTROY_ANNOTATION);
        allowed.is_some_and(|generation| generation.parse() == Ok(self.generation))
    }

    /// Whether `sutler/cleanup` still holds the object.
    pub fn awaits_cleanup(&self) -> bool {
        self.finalizers
            .iter()
            .any(|finalizer| finalizer == names::CLEANUP_FINALIZER)
    }

    /// Takes `sutler/cleanup` off.
    pub fn finish_cleanup(&mut self) {
        self.finalizers
            .retain(|finalizer| finalizer != names::CLEANUP_FINALIZER);
    }

    pub fn set_created(&mut self, now: Timestamp) {
        self.creation_timestamp = Some(whole_seconds(now));
    }

    /// Marks the object as being deleted, unless it already is.
    pub fn set_deleting(&mut self, now: Timestamp) {
        self.deletion_timestamp.get_or_insert(whole_seconds(now));
    }

    fn is_flagged(&self, annotation: &str) -> bool {
        self.annotations
            .get(annotation)
            .is_some_and(|value| value == "true")
    }

    pub fn check(&self, scope: Scope, faults: &mut Faults) {
        let name_field = if self.generate_name.is_empty() {
            "metadata.name"
        } else {
            "metadata.generateName"
        };
        names::check_name(name_field, &self.name, faults);
        if scope == Scope::Namespace {
            names::check_namespace("metadata.namespace", &self.namespace, faults);
        }
        for (key, value) in &self.labels {
            if !names::is_qualified_name(key) {
                faults.invalid(
                    format!("metadata.labels.{key}"),
                    format!("the key {QUALIFIED_FORM}"),
                );
            } else if !names::is_label_value(value) {
                let form = "must be at most 63 letters, digits, '-', '_' and '.'; use an annotation for other text";
                faults.invalid(format!("metadata.labels.{key}"), form);
            }
        }
        for (key, value) in &self.annotations {
            let is_flag =
                [names::PAUSED_ANNOTATION, names::PROTECTED_ANNOTATION].contains(&key.as_str());
            if !names::is_qualified_name(key) {
                faults.invalid(
                    format!("metadata.annotations.{key}"),
                    format!("the key {QUALIFIED_FORM}"),
                );
            } else if is_flag && value != "true" && value != "false" {
                // Taking "yes" for false would leave unguarded what its owner believes is safe.
                faults.invalid(
                    format!("metadata.annotations.{key}"),
                    r#"must be "true" or "false""#,
                );
            } else if key == names::ALLOW_DESTROY_ANNOTATION && value.parse::<u64>().is_err() {
                faults.invalid(
                    format!("metadata.annotations.{key}"),
                    r#"must be the generation whose update may destroy, such as "3""#,
                );
            }
        }
        for (index, finalizer) in self.finalizers.iter().enumerate() {
            if !names::is_qualified_name(finalizer) {
                faults.invalid(format!("metadata.finalizers[{index}]"), QUALIFIED_FORM);
            }
        }
    }
}

/// Kubernetes clients expect times in metadata and conditions to have no fraction.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
