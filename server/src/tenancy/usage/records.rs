//! Usage records, under `u/{namespace}/{uid}/{sequence}`: one for each time that an instance starts on a plan or ends.
//!
//! An instance's records lie together and in order, so a report is one pass with nothing but its sums in memory.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sutler_api::{ServiceInstance, Timestamp};
use sutler_store::Pages;

use super::prices::{PlanVersion, costs_of};
use crate::{
    core::objects::Txn,
    support::error::{Error, Result},
};

const PREFIX: &str = "u/";

#[derive(Clone, Serialize, Deserialize)]
pub struct UsageRecord {
    pub at: Timestamp,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// What it is on from now; `None` once it has ended.
    pub rate: Option<Rate>,
}

/// A plan, with its prices at the time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rate {
    pub broker: String,
    pub class: String,
    pub plan: String,
    /// The plan's `metadata.costs`, in whatever form the broker gave them.
    pub costs: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<PlanVersion>,
}

/// Records that the broker now has `instance` on this plan, or with `None`, no longer has it in our name.
pub(crate) async fn record(
    txn: &Txn,
    instance: &ServiceInstance,
    plan_id: Option<&str>,
) -> Result<()> {
    let (metadata, spec) = (&instance.metadata, &instance.spec);
    let mut rate = None;
    if let Some(plan_id) = plan_id {
        let plan = txn
            .plan_by_id(&spec.broker, &spec.resolved.class_id, plan_id)
            .await?;
        let plan = plan.as_ref().map(|plan| &plan.object);
        rate = Some(Rate {
            broker: spec.broker.clone(),
            class: spec.class.clone(),
            plan: plan
                .map_or(plan_id, |plan| &plan.spec.external_name)
                .to_owned(),
            costs: plan.map(costs_of).unwrap_or_default(),
            version: plan.map(PlanVersion::of),
        });
    }
    // The store's revision orders them, since the clocks of replicas need not agree.
    let key = format!(
        "{PREFIX}{}/{}/{:020}",
        metadata.namespace,
        metadata.uid,
        txn.raw().snapshot().revision()
    );
    let (namespace, name, uid) = (
        metadata.namespace.clone(),
        metadata.name.clone(),
        metadata.uid.clone(),
    );
    let record = UsageRecord {
        at: txn.now(),
        namespace,
        name,
        uid,
        rate,
    };
    txn.raw().put(
        key,
        serde_json::to_vec(&record).map_err(Error::internal)?.into(),
    );
    Ok(())
}

pub struct UsageRecords(Pages);

impl UsageRecords {
    /// Those of one namespace, or of all.
    pub fn of(txn: &Txn, namespace: Option<&str>) -> Self {
        Self(txn.pages(&namespace.map_or(PREFIX.to_owned(), |namespace| {
            format!("{PREFIX}{namespace}/")
        })))
    }

    /// The next few, each instance's in order.
    pub async fn next(&mut self) -> Result<Option<Vec<UsageRecord>>> {
        let Some(page) = self.0.next().await? else {
            return Ok(None);
        };
        page.iter()
            .map(|entry| serde_json::from_slice(&entry.value).map_err(Error::internal))
            .collect::<Result<_>>()
            .map(Some)
    }
}
