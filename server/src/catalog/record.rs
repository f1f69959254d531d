//! How Brokers, classes and plans are kept, and how they are found by the catalog's own names and ids.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sutler_api::{
    Broker, BrokerReason, ObjectKey, SYSTEM_NAMESPACE, ServiceClass, ServicePlan, Timestamp,
};
use sutler_store::Term;

use crate::{
    core::objects::{Persist, Stored, Txn},
    secrets::record::readers,
    support::error::Result,
};

const CLASS_IDS: &str = "class-id";
const CLASS_NAMES: &str = "class-name";
const PLAN_IDS: &str = "plan-id";
const USES: &str = "catalog-use";

pub const RESIDENT: &[&str] = &[
    "o/brokers/",
    "o/serviceclasses/",
    "o/serviceplans/",
    "i/class-id/",
    "i/class-name/",
    "i/plan-id/",
];

/// How the fetching of a Broker's catalog stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerRecord {
    /// The generation that the last attempt was made for.
    pub generation: u64,
    /// The address and credentials that it was made with.
    pub access_version: u64,
    /// Why it failed, if it did.
    pub failure: Option<FetchFailure>,
    /// When the next is due, if nothing changes first.
    pub next_fetch: Option<Timestamp>,
    /// When a catalog was last stored.
    pub fetched_at: Option<Timestamp>,
    /// What was skipped in that catalog.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchFailure {
    pub reason: BrokerReason,
    pub message: String,
    /// How many attempts failed just before this one.
    pub earlier: u32,
}

impl Persist for Broker {
    type Record = BrokerRecord;
    const HOT: bool = true;

    fn index_terms(&self, _record: &BrokerRecord) -> Vec<Term> {
        auth_secret(self).iter().map(readers).collect()
    }
}

impl Persist for ServiceClass {
    type Record = ();
    const HOT: bool = true;

    fn index_terms(&self, _record: &()) -> Vec<Term> {
        vec![
            Term::new(CLASS_IDS, &[&self.spec.broker, &self.spec.external_id]),
            Term::new(CLASS_NAMES, &[&self.spec.external_name]),
        ]
    }
}

impl Persist for ServicePlan {
    type Record = ();
    const HOT: bool = true;

    fn index_terms(&self, _record: &()) -> Vec<Term> {
        let spec = &self.spec;
        let id = Term::new(PLAN_IDS, &[&spec.broker, &spec.class_id, &spec.external_id]);
        let withdrawn = self
            .status
            .removed_from_broker_catalog
            .then(withdrawn_plans);
        std::iter::once(id).chain(withdrawn).collect()
    }
}

/// The Secret that a Broker signs in with.
pub fn auth_secret(broker: &Broker) -> Option<ObjectKey> {
    let auth = broker.spec.auth.as_ref()?;
    Some(ObjectKey::new(SYSTEM_NAMESPACE, &auth.secret_ref.name))
}

/// Leads to the plans that are kept only for their instances.
pub fn withdrawn_plans() -> Term {
    Term::new("plan-withdrawn", &[])
}

/// Held by each instance that needs this plan, which keeps it when it leaves the catalog.
pub fn plan_use(broker: &str, class_id: &str, plan_id: &str) -> Term {
    Term::new(USES, &[broker, class_id, plan_id])
}

/// Held by whatever may still have to call this Broker. It also leads to the holders of a [`plan_use`].
pub fn broker_use(broker: &str) -> Term {
    Term::new(USES, &[broker])
}

/// Leads to every user of any Broker or plan.
pub fn any_use() -> Term {
    Term::new(USES, &[])
}

/// Withdrawn entries are found too: see `status.removed_from_broker_catalog`.
impl Txn {
    pub async fn all_classes(&self) -> Result<Vec<Arc<Stored<ServiceClass>>>> {
        self.all().await
    }

    /// The classes that have this name in any broker's catalog.
    pub async fn classes_named(&self, name: &str) -> Result<Vec<Arc<Stored<ServiceClass>>>> {
        self.find(&Term::new(CLASS_NAMES, &[name])).await
    }

    pub async fn class_by_id(
        &self,
        broker: &str,
        class_id: &str,
    ) -> Result<Option<Arc<Stored<ServiceClass>>>> {
        Ok(self
            .find(&Term::new(CLASS_IDS, &[broker, class_id]))
            .await?
            .pop())
    }

    pub async fn plans_of(
        &self,
        broker: &str,
        class_id: &str,
    ) -> Result<Vec<Arc<Stored<ServicePlan>>>> {
        self.find(&Term::new(PLAN_IDS, &[broker, class_id])).await
    }

    pub async fn plan_by_id(
        &self,
        broker: &str,
        class_id: &str,
        plan_id: &str,
    ) -> Result<Option<Arc<Stored<ServicePlan>>>> {
        Ok(self
            .find(&Term::new(PLAN_IDS, &[broker, class_id, plan_id]))
            .await?
            .pop())
    }

    pub async fn classes_from(&self, broker: &str) -> Result<Vec<Arc<Stored<ServiceClass>>>> {
        self.find(&Term::new(CLASS_IDS, &[broker])).await
    }

    pub async fn plans_from(&self, broker: &str) -> Result<Vec<Arc<Stored<ServicePlan>>>> {
        self.find(&Term::new(PLAN_IDS, &[broker])).await
    }
}
