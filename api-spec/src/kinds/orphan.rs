//! Orphan: a DELETE that is still owed to a broker after its object has gone.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Column, CurrentOperation, Faults, KindInfo, LifecycleReason, Scope, Writers, is_default,
};

kind! {
    /// Something that may still exist at a broker, and that the server keeps trying to delete.
    /// Deleting the Orphan gives up on it.
    Orphan { spec: OrphanSpec, status: OrphanStatus }
    KindInfo {
        kind: "Orphan",
        plural: "orphans",
        short_names: &[],
        scope: Scope::Server,
        writers: Writers::ServerAndDeletingAdmins,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "Broker", pointer: "/spec/broker" },
            Column { name: "Kind", pointer: "/spec/from/kind" },
            Column { name: "From", pointer: "/spec/from/name" },
            Column { name: "Namespace", pointer: "/spec/from/namespace" },
        ],
        reasons: LifecycleReason::ALL,
    }
}

/// Everything that the DELETE needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OrphanSpec {
    pub broker: String,
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// Absent for an instance.
    #[serde(rename = "bindingID", skip_serializing_if = "is_default")]
    pub binding_id: Option<String>,
    #[serde(rename = "serviceID")]
    pub service_id: String,
    #[serde(rename = "planID")]
    pub plan_id: String,
    pub from: OrphanSource,
}

impl OrphanSpec {
    /// Only the server writes Orphans, from ids that it already holds.
    fn check(&self, _faults: &mut Faults) {}
}

/// The object that left an Orphan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OrphanSource {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

status! {
    /// How the clean-up is going.
    OrphanStatus {
        #[serde(skip_serializing_if = "is_default")]
        pub current_operation: Option<CurrentOperation>,
    }
}
