//! What a call is about, and which values must be kept out of its reply.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sutler_api::JsonObject;

/// An instance or binding at a broker: every id that a call about it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub broker: String,
    pub service_id: String,
    pub plan_id: String,
    pub instance_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding_id: Option<String>,
}

impl Target {
    /// The binding's id, or the instance's if it is no binding.
    pub fn id(&self) -> &str {
        self.binding_id.as_deref().unwrap_or(&self.instance_id)
    }

    pub fn with_id(mut self, id: String) -> Self {
        *self.binding_id.as_mut().unwrap_or(&mut self.instance_id) = id;
        self
    }

    pub fn is_binding(&self) -> bool {
        self.binding_id.is_some()
    }
}

/// What a broker might echo and must not be quoted on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SensitiveValues {
    /// The parameters that came from Secrets.
    #[serde(skip_serializing_if = "JsonObject::is_empty")]
    pub parameters: JsonObject,
    /// Credentials, and secret parameters that were sent before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Value>,
}

impl SensitiveValues {
    pub fn of(parameters: &JsonObject) -> Self {
        Self {
            parameters: parameters.clone(),
            earlier: Vec::new(),
        }
    }

    pub fn and_credentials(mut self, credentials: &JsonObject) -> Self {
        self.earlier
            .extend(super::secrets_among(credentials).cloned());
        self
    }

    pub fn and(mut self, earlier: &JsonObject) -> Self {
        self.earlier.extend(earlier.values().cloned());
        self
    }
}
