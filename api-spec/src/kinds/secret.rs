//! Secret: values that are sealed at rest and never quoted.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Column, Faults, JsonObject, KindInfo, Scope, Writers, is_default, names};

object! {
    /// Passwords, tokens and credentials. Sealed whole before it is stored.
    Secret {
        /// Any JSON, not Base64.
        #[schema(value_type = Object)]
        pub values: JsonObject,
    }
    KindInfo {
        kind: "Secret",
        plural: "secrets",
        short_names: &[],
        scope: Scope::Namespace,
        writers: Writers::Users,
        has_status: false,
        has_revisions: false,
        columns: &[
            Column { name: "Owner", pointer: "/metadata/ownerReferences/*/name" },
        ],
        reasons: &[],
    };

    fn same_spec(&self, other: &Self) -> bool {
        self.values == other.values
    }

    fn check(&self, _faults: &mut Faults) {}
}

/// Names another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NameRef {
    #[schema(required = true)]
    pub name: String,
    /// Only in a binding's `instanceRef`: the namespace of an instance that is shared with the binding's.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// Takes values from a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretSource {
    #[schema(required = true)]
    pub secret_ref: NameRef,
}

impl SecretSource {
    /// `field` is the path of this source.
    pub fn check(&self, field: &str, faults: &mut Faults) {
        names::check_name(
            format!("{field}.secretRef.name"),
            &self.secret_ref.name,
            faults,
        );
        if !self.secret_ref.namespace.is_empty() {
            faults.add(
                format!("{field}.secretRef.namespace"),
                crate::CauseReason::UnknownField,
                "a Secret of another namespace cannot be used; remove this",
            );
        }
    }
}
