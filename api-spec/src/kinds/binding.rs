//! ServiceBinding: credentials for an instance.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    CleanupStatus, Column, CurrentOperation, Duration, Faults, JsonObject, KindInfo,
    LifecycleReason, ManagementPolicy, NameRef, ParametersSource, Scope, SecretSource, Timestamp,
    Writers, check_instance_ref, is_default,
};

kind! {
    /// Credentials for an instance, kept in a Secret that the binding owns.
    ServiceBinding { spec: ServiceBindingSpec, status: ServiceBindingStatus }
    KindInfo {
        kind: "ServiceBinding",
        plural: "servicebindings",
        short_names: &["sb", "binding", "bindings"],
        scope: Scope::Namespace,
        writers: Writers::Users,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "Instance", pointer: "/spec/instanceRef/name" },
            Column { name: "Secret", pointer: "/spec/secretName" },
        ],
        reasons: LifecycleReason::ALL,
    }
}

/// The credentials that are wanted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceBindingSpec {
    /// An instance in the same namespace. Fixed.
    #[schema(required = true)]
    pub instance_ref: NameRef,
    /// Passed to the broker. Fixed, and not sealed.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub parameters: JsonObject,
    /// Fixed.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters_from: Vec<ParametersSource>,
    /// The Secret to write. Default: the binding's name. Fixed.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_name: String,
    /// Applied in order. Editing them needs no new bind.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_transforms: Vec<SecretTransform>,
    /// Raise it to rotate, or to retry.
    pub rotation_requests: u64,
    /// Rotate this often.
    #[serde(skip_serializing_if = "is_default")]
    pub rotation_interval: Option<Duration>,
    /// How long the old credentials keep working after a rotation. Default `10m`.
    pub rotation_overlap: Duration,
    /// Admins only: `*`, or `Observe` with any of `Create`, `Update` and `Delete`.
    #[serde(skip_serializing_if = "is_default")]
    pub management_policies: Vec<ManagementPolicy>,
    /// Admins only, and fixed: adopt the binding that the broker has under this id.
    #[serde(rename = "externalID", skip_serializing_if = "is_default")]
    pub external_id: Option<String>,
    /// With `externalID`: where the credentials are, if the broker cannot be asked.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_from: Option<SecretSource>,
}

impl Default for ServiceBindingSpec {
    fn default() -> Self {
        Self {
            instance_ref: NameRef::default(),
            parameters: JsonObject::new(),
            parameters_from: Vec::new(),
            secret_name: String::new(),
            secret_transforms: Vec::new(),
            rotation_requests: 0,
            rotation_interval: None,
            rotation_overlap: Duration::from_minutes(10),
            management_policies: Vec::new(),
            external_id: None,
            credentials_from: None,
        }
    }
}

impl ServiceBindingSpec {
    fn check(&self, faults: &mut Faults) {
        check_instance_ref(&self.instance_ref, faults);
    }
}

/// One change to the credentials. Give exactly one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretTransform {
    #[serde(skip_serializing_if = "is_default")]
    pub rename_key: Option<RenameKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub add_key: Option<AddKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub remove_key: Option<RemoveKey>,
    /// Adds every value of a Secret in the same namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub add_keys_from: Option<SecretSource>,
}

/// Gives a key another name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RenameKey {
    #[schema(required = true)]
    pub from: String,
    #[schema(required = true)]
    pub to: String,
}

/// Adds a key. Give either `pointer` or `value`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AddKey {
    #[schema(required = true)]
    pub key: String,
    /// A JSON Pointer into the credentials, such as `/hosts/0`.
    #[serde(skip_serializing_if = "is_default")]
    pub pointer: Option<String>,
    /// Any JSON. Not sealed.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<Value>,
}

/// Drops a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RemoveKey {
    #[schema(required = true)]
    pub key: String,
}

/// Credentials that a rotation replaced, and that still work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RetiringBinding {
    #[serde(rename = "externalID")]
    pub external_id: String,
    /// When they are unbound.
    #[serde(skip_serializing_if = "is_default")]
    pub unbind_at: Option<Timestamp>,
}

status! {
    /// Where a binding stands at its broker.
    ServiceBindingStatus {
        /// Its id at the broker.
        #[serde(rename = "externalID", skip_serializing_if = "is_default")]
        pub external_id: Option<String>,
        pub unbind_status: CleanupStatus,
        #[serde(skip_serializing_if = "is_default")]
        pub retiring: Vec<RetiringBinding>,
        /// When the broker says that the credentials stop working.
        #[serde(skip_serializing_if = "is_default")]
        pub expires_at: Option<Timestamp>,
        /// The hosts and ports that an application must reach.
        #[serde(skip_serializing_if = "is_default")]
        #[schema(value_type = Vec<Object>)]
        pub endpoints: Vec<Value>,
        #[serde(skip_serializing_if = "is_default")]
        pub current_operation: Option<CurrentOperation>,
    }
}
