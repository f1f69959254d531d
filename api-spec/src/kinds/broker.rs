//! Broker: where a catalog comes from and where its calls go.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Column, Duration, Faults, KindInfo, Scope, SecretSource, Timestamp, Writers, is_default, names,
};

kind! {
    /// An Open Service Broker. Its catalog becomes ServiceClasses and ServicePlans.
    Broker { spec: BrokerSpec, status: BrokerStatus }
    KindInfo {
        kind: "Broker",
        plural: "brokers",
        short_names: &[],
        scope: Scope::Server,
        writers: Writers::Admins,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "URL", pointer: "/spec/url" },
        ],
        reasons: BrokerReason::ALL,
    }
}

reasons! {
    /// Why a Broker's conditions are as they are.
    BrokerReason {
        /// The catalog was fetched and stored.
        CatalogFetched,
    }
}

/// How to reach a broker, and what to take from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerSpec {
    /// The broker's address, without `/v2`.
    #[schema(required = true, examples("https://broker.example.com/osb"))]
    pub url: String,
    /// A Secret in `sutler-system` that holds `username` and `password`, or `token`.
    #[serde(skip_serializing_if = "is_default")]
    pub auth: Option<SecretSource>,
    /// PEM certificates to trust for this broker.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_bundle: Option<String>,
    /// The value of `X-Broker-API-Version`. Default `2.17`.
    pub osb_version: String,
    /// How often to fetch the catalog; `0s` for only when the spec changes. Default `15m`.
    pub relist_interval: Duration,
    /// Raise it to fetch the catalog now.
    pub relist_requests: u64,
    /// The most calls in flight at once. Default 32.
    pub max_concurrent_requests: u32,
    /// The namespaces that may use it; `*` stands for any run of characters. Default: all.
    #[serde(skip_serializing_if = "is_default")]
    pub visible_to: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub catalog_restrictions: CatalogRestrictions,
}

impl Default for BrokerSpec {
    fn default() -> Self {
        Self {
            url: String::new(),
            auth: None,
            ca_bundle: None,
            osb_version: "2.17".to_owned(),
            relist_interval: Duration::from_minutes(15),
            relist_requests: 0,
            max_concurrent_requests: 32,
            visible_to: Vec::new(),
            catalog_restrictions: CatalogRestrictions::default(),
        }
    }
}

impl BrokerSpec {
    pub fn is_visible_to(&self, namespace: &str) -> bool {
        self.visible_to.is_empty() || names::matches_namespace(&self.visible_to, namespace)
    }

    fn check(&self, faults: &mut Faults) {
        names::check_patterns("spec.visibleTo", &self.visible_to, faults);
    }
}

/// Selectors that a catalog's entries must all match to be offered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogRestrictions {
    /// Such as `spec.externalName in (kv, sql)`.
    #[serde(skip_serializing_if = "is_default")]
    pub service_class: Vec<String>,
    /// Such as `spec.free=true`.
    #[serde(skip_serializing_if = "is_default")]
    pub service_plan: Vec<String>,
}

status! {
    /// How the last fetch of the catalog went.
    BrokerStatus {
        /// When the catalog was last fetched and stored.
        #[serde(skip_serializing_if = "is_default")]
        pub last_catalog_retrieval_time: Option<Timestamp>,
        /// The entries and schemas that were skipped, and why.
        #[serde(skip_serializing_if = "is_default")]
        pub warnings: Vec<String>,
    }
}
