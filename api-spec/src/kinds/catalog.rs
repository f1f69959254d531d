//! ServiceClass and ServicePlan: a broker's catalog, with defaults and overrides worked out.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Column, Faults, JsonObject, KindInfo, Scope, Writers, is_default};

kind! {
    /// A service that a broker offers. Written by the server, from the catalog.
    ServiceClass { spec: ServiceClassSpec, status: CatalogEntryStatus }
    KindInfo {
        kind: "ServiceClass",
        plural: "serviceclasses",
        short_names: &["class", "classes"],
        scope: Scope::Server,
        writers: Writers::Server,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "Class", pointer: "/spec/externalName" },
            Column { name: "Broker", pointer: "/spec/broker" },
        ],
        reasons: CatalogReason::ALL,
    }
}

kind! {
    /// A tier of a service. Written by the server, from the catalog.
    ServicePlan { spec: ServicePlanSpec, status: CatalogEntryStatus }
    KindInfo {
        kind: "ServicePlan",
        plural: "serviceplans",
        short_names: &["plan", "plans"],
        scope: Scope::Server,
        writers: Writers::Server,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "Plan", pointer: "/spec/externalName" },
            Column { name: "Class", pointer: "/spec/class" },
            Column { name: "Broker", pointer: "/spec/broker" },
            Column { name: "Free", pointer: "/spec/free" },
        ],
        reasons: CatalogReason::ALL,
    }
}

reasons! {
    /// Why a class's or plan's conditions are as they are.
    CatalogReason {
        /// The broker offers it.
        InCatalog,
        /// It has left the catalog, and stays only for the instances that use it.
        RemovedFromBrokerCatalog,
    }
}

/// A service's catalog entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceClassSpec {
    /// The name of the Broker.
    pub broker: String,
    /// The service's id in the catalog.
    #[serde(rename = "externalID")]
    pub external_id: String,
    /// The service's name in the catalog: what an instance gives as `class`.
    pub external_name: String,
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    pub bindable: bool,
    pub plan_updateable: bool,
    pub instances_retrievable: bool,
    pub bindings_retrievable: bool,
    pub allow_context_updates: bool,
    /// The broker's own keys, such as `displayName` and `documentationUrl`.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub metadata: JsonObject,
    /// The dashboard's OAuth client, without its secret.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub dashboard_client: JsonObject,
}

impl ServiceClassSpec {
    /// Entries are judged when the catalog is read.
    fn check(&self, _faults: &mut Faults) {}
}

/// A plan's catalog entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePlanSpec {
    /// The name of the Broker.
    pub broker: String,
    /// Its service's name in the catalog.
    pub class: String,
    /// Its service's id in the catalog.
    #[serde(rename = "classID")]
    pub class_id: String,
    /// The plan's id in the catalog.
    #[serde(rename = "externalID")]
    pub external_id: String,
    /// The plan's name in the catalog: what an instance gives as `plan`.
    pub external_name: String,
    pub description: String,
    pub free: bool,
    pub bindable: bool,
    /// Whether an instance may move from this plan to another.
    pub plan_updateable: bool,
    pub binding_rotatable: bool,
    /// In seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub maximum_polling_duration: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub maintenance_info: Option<MaintenanceInfo>,
    /// The usable JSON Schemas, laid out as in the catalog: `service_instance.create.parameters`,
    /// `service_instance.update.parameters` and `service_binding.create.parameters`.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub schemas: JsonObject,
    /// The broker's own keys, such as `displayName`, `bullets` and `costs`.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub metadata: JsonObject,
}

/// The request whose parameters a schema describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaUse {
    Provision,
    Update,
    Bind,
}

impl SchemaUse {
    pub const ALL: [Self; 3] = [Self::Provision, Self::Update, Self::Bind];

    /// The two keys that lead to it in a plan's `schemas`.
    pub fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::Provision => ("service_instance", "create"),
            Self::Update => ("service_instance", "update"),
            Self::Bind => ("service_binding", "create"),
        }
    }
}

impl ServicePlanSpec {
    pub fn schema(&self, purpose: SchemaUse) -> Option<&Value> {
        let (resource, action) = purpose.place();
        self.schemas.get(resource)?.get(action)?.get("parameters")
    }

    /// Entries are judged when the catalog is read.
    fn check(&self, _faults: &mut Faults) {}
}

/// The version of the software behind a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MaintenanceInfo {
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
}

status! {
    /// Whether the broker still offers a class or plan.
    CatalogEntryStatus {
        /// True while it is kept only for the instances that use it.
        pub removed_from_broker_catalog: bool,
    }
}
