//! The bodies that are not objects: errors, revisions and previews.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Cause, JsonObject, Timestamp};

/// An error, in the form that Kubernetes clients know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Always `Status`.
    #[schema(required = true)]
    pub kind: String,
    /// Always `v1`.
    pub api_version: String,
    /// Always `Failure`.
    pub status: String,
    /// The HTTP status code.
    #[schema(required = true)]
    pub code: u16,
    /// One stable word for the class of error, such as `NotFound`, `Conflict` or `Invalid`.
    #[schema(required = true)]
    pub reason: String,
    /// What went wrong, and the cure.
    #[schema(required = true)]
    pub message: String,
    #[schema(required = true)]
    pub details: StatusDetails,
}

/// What an error is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct StatusDetails {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Every fault that was found.
    #[schema(required = true)]
    pub causes: Vec<Cause>,
}

/// Where a list stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    /// Watch from this to miss nothing.
    pub resource_version: String,
    /// Pass this as `continue` for the next page. Absent on the last.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub continue_: Option<String>,
}

/// The spec that an object had at one generation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub generation: u64,
    #[schema(value_type = Object)]
    pub spec: JsonObject,
    /// The account that wrote it.
    pub author: String,
    pub created_at: Timestamp,
}

/// An object's saved specs, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RevisionList {
    pub items: Vec<Revision>,
}

/// Asks for a saved spec to be written as a new generation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RollbackRequest {
    /// The generation whose spec to go back to.
    pub generation: u64,
}

/// What a change would do. Nothing was stored or sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// The changes to the spec, as JSON Patch operations on the object.
    #[schema(value_type = Vec<Object>)]
    pub patch: Vec<Value>,
    /// The broker calls that they would cause, with Secret values redacted.
    pub calls: Vec<PreviewCall>,
    /// Why the object would be `Stalled` at once, if it would.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled: Option<String>,
    /// For an OpenTofu module: the lines of its plan, with sensitive values hidden.
    #[serde(default, rename = "modulePlan", skip_serializing_if = "Vec::is_empty")]
    pub module_plan: Vec<String>,
}

/// Objects to put in this order, each on top of those before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct BatchPreviewRequest {
    /// Each with its `kind`, `metadata.name` and, if it has one, `metadata.namespace`.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Value>,
}

/// What admission would make of each object. Nothing was stored or sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BatchPreview {
    /// In the order of the request.
    pub items: Vec<BatchPreviewItem>,
}

/// What admission would make of one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BatchPreviewItem {
    /// Absent if it would be admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<crate::Status>,
    pub warnings: Vec<String>,
}

/// One call to a broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PreviewCall {
    pub method: String,
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub body: Option<Value>,
}

/// One operation of a JSON Patch, as RFC 6902 has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PatchOperation {
    /// `add`, `remove`, `replace`, `move`, `copy` or `test`.
    #[schema(examples("add"))]
    pub op: String,
    /// A JSON Pointer.
    #[schema(examples("/metadata/labels/team"))]
    pub path: String,
    /// For `move` and `copy`.
    pub from: Option<String>,
    /// For `add`, `replace` and `test`.
    pub value: Option<Value>,
}

/// Which build is serving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub version: String,
    /// The same, as `kubectl version` reads it.
    pub git_version: String,
    /// The stored format that it writes.
    pub format: u32,
}

/// Which keys the store is sealed with. Each is named by its id, which tells nothing about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Sealing {
    /// The key that seals every write.
    #[schema(required = true)]
    pub key: String,
    /// A key that takes over once every running replica has it as its `--key-file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_key: Option<String>,
    /// Earlier keys that the store still needs.
    #[schema(required = true)]
    pub old_keys: Vec<String>,
    /// How many values those still seal.
    #[schema(required = true)]
    pub values_left: u64,
    /// The keys that this replica was given and that the store does not need.
    #[schema(required = true)]
    pub unused_keys: Vec<String>,
    /// Whether `key` alone opens the store, and no change is waiting.
    #[schema(required = true)]
    pub done: bool,
}
