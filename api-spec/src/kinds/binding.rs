//! ServiceBinding: credentials for an instance.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    CauseReason, CleanupStatus, Column, CurrentOperation, Duration, Faults, JsonObject, KindInfo,
    LifecycleReason, MOST_SECRET_SOURCES, ManagementPolicy, NameRef, ObjectKey, ParametersSource,
    Scope, SecretSource, Timestamp, Writers, check_external_id, check_parameters_from,
    check_policies, is_default, names,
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

impl ServiceBinding {
    pub fn instance_key(&self) -> ObjectKey {
        let NameRef { name, namespace } = &self.spec.instance_ref;
        ObjectKey::new(
            if namespace.is_empty() {
                &self.metadata.namespace
            } else {
                namespace
            },
            name,
        )
    }

    /// Whether its instance is another namespace's.
    pub fn uses_share(&self) -> bool {
        let namespace = &self.spec.instance_ref.namespace;
        !namespace.is_empty() && *namespace != self.metadata.namespace
    }
}

/// The credentials that are wanted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceBindingSpec {
    /// An instance in the same namespace, or with `namespace`, one that is shared with this one. Fixed.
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
    /// When the server deletes it. May be moved or removed until then.
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
    /// Credentials from before `rotationRequests` reached this are unbound at once. `revoke` raises both.
    #[serde(skip_serializing_if = "is_default")]
    pub revoked_below: u64,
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
            expires_at: None,
            revoked_below: 0,
        }
    }
}

impl ServiceBindingSpec {
    fn check(&self, faults: &mut Faults) {
        names::check_name("spec.instanceRef.name", &self.instance_ref.name, faults);
        if !self.instance_ref.namespace.is_empty() {
            names::check_namespace(
                "spec.instanceRef.namespace",
                &self.instance_ref.namespace,
                faults,
            );
        }
        if self.revoked_below > self.rotation_requests {
            faults.invalid(
                "spec.revokedBelow",
                "must not be above spec.rotationRequests; raise both, as revoke does",
            );
        }
        if !self.secret_name.is_empty() {
            names::check_name("spec.secretName", &self.secret_name, faults);
        }
        check_parameters_from(&self.parameters_from, faults);
        check_policies(&self.management_policies, faults);
        check_external_id(self.external_id.as_deref(), faults);
        if let Some(source) = &self.credentials_from {
            source.check("spec.credentialsFrom", faults);
            if self.external_id.is_none() {
                faults.required(
                    "spec.externalID",
                    "credentialsFrom is only for adopting a binding",
                );
            }
        }
        if self
            .rotation_interval
            .as_ref()
            .is_some_and(|interval| interval.get().is_zero())
        {
            faults.invalid(
                "spec.rotationInterval",
                "must be longer than 0s; leave it out for no rotation on a schedule",
            );
        }
        if self.added_secrets().count() > MOST_SECRET_SOURCES {
            let message =
                format!("must have at most {MOST_SECRET_SOURCES} addKeysFrom; merge the Secrets");
            faults.add("spec.secretTransforms", CauseReason::LimitExceeded, message);
        }
        for (index, transform) in self.secret_transforms.iter().enumerate() {
            transform.check(&format!("spec.secretTransforms[{index}]"), faults);
        }
    }

    /// The name of the Secret of each `addKeysFrom`, after its place in `secretTransforms`.
    pub fn added_secrets(&self) -> impl Iterator<Item = (usize, &str)> {
        self.secret_transforms
            .iter()
            .enumerate()
            .filter_map(|(index, transform)| {
                Some((
                    index,
                    transform.add_keys_from.as_ref()?.secret_ref.name.as_str(),
                ))
            })
    }

    /// The name of every Secret that the binding takes values from.
    pub fn source_secrets(&self) -> impl Iterator<Item = &str> {
        let parameters = self
            .parameters_from
            .iter()
            .map(|source| source.secret_ref.name.as_str());
        let credentials = self
            .credentials_from
            .iter()
            .map(|source| source.secret_ref.name.as_str());
        parameters
            .chain(credentials)
            .chain(self.added_secrets().map(|(_, name)| name))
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

impl SecretTransform {
    fn check(&self, field: &str, faults: &mut Faults) {
        let mut require = |path: &str, key: &str| {
            if key.is_empty() {
                faults.required(format!("{field}.{path}"), "name a key");
            }
        };
        match (
            &self.rename_key,
            &self.add_key,
            &self.remove_key,
            &self.add_keys_from,
        ) {
            (Some(rename), None, None, None) => {
                require("renameKey.from", &rename.from);
                require("renameKey.to", &rename.to);
            }
            (None, Some(add), None, None) => {
                require("addKey.key", &add.key);
                add.check(&format!("{field}.addKey"), faults);
            }
            (None, None, Some(remove), None) => require("removeKey.key", &remove.key),
            (None, None, None, Some(source)) => {
                source.check(&format!("{field}.addKeysFrom"), faults)
            }
            _ => faults.invalid(
                field,
                "must have exactly one of renameKey, addKey, removeKey and addKeysFrom",
            ),
        }
    }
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

impl AddKey {
    fn check(&self, field: &str, faults: &mut Faults) {
        let is_pointer = |pointer: &str| {
            (pointer.is_empty() || pointer.starts_with('/'))
                && pointer
                    .split('~')
                    .skip(1)
                    .all(|escaped| escaped.starts_with(['0', '1']))
        };
        match (&self.pointer, &self.value) {
            (Some(pointer), None) if !is_pointer(pointer) => faults.invalid(
                format!("{field}.pointer"),
                "must be a JSON Pointer such as /hosts/0, with ~1 for '/' and ~0 for '~' in a key",
            ),
            (Some(_), None) | (None, Some(_)) => {}
            _ => faults.invalid(field, "must have exactly one of pointer and value"),
        }
    }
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

/// All that a namespace learns of an instance that is shared with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SharedInstance {
    pub class: String,
    pub plan: String,
    pub ready: bool,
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
        /// Only where the instance is another namespace's.
        #[serde(skip_serializing_if = "is_default")]
        pub shared_instance: Option<SharedInstance>,
    }
}
