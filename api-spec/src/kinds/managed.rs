//! What instances, bindings and Orphans share: each stands for something at a broker.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Faults, NameRef, Timestamp, is_default, names};

reasons! {
    /// Why an instance's, binding's or Orphan's conditions are as they are.
    LifecycleReason {
        /// The annotation `sutler/paused` holds all calls back.
        Paused,
    }
}

/// An action that the server may take at the broker. `*` is all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum ManagementPolicy {
    #[serde(rename = "*")]
    All,
    Observe,
    Create,
    Update,
    Delete,
}

/// Takes parameters from a Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ParametersSource {
    #[schema(required = true)]
    pub secret_ref: SecretKeyRef,
    /// Take the object under this key, not all of the Secret's values.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

/// Names a Secret, or one of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretKeyRef {
    #[schema(required = true)]
    pub name: String,
    /// Take the object under this key, not all of the Secret's values.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

/// Whether deleting the object owes the broker a DELETE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum CleanupStatus {
    #[default]
    NotRequired,
    Required,
    Succeeded,
}

/// What the server is doing at the broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CurrentOperation {
    /// `Provision`, `Update`, `Deprovision`, `Bind` or `Unbind`.
    #[serde(rename = "type")]
    pub type_: String,
    /// The generation that called for it.
    pub generation: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Timestamp>,
    /// The broker's own words.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    pub attempts: u32,
    /// When the request is next sent, after a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub next_attempt_at: Option<Timestamp>,
}

pub(crate) fn check_instance_ref(instance: &NameRef, faults: &mut Faults) {
    names::check_name("spec.instanceRef.name", &instance.name, faults);
}
