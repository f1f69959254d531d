//! Makes a Broker's classes and plans match its catalog, within one transaction.
//!
//! Entries are matched by id. An object keeps the name that it was first given, and one that is
//! already right is not written.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use sutler_api::{
    CatalogEntryStatus, CatalogReason, ObjectKey, ObjectMeta, ServiceClass, ServiceClassSpec,
    ServicePlan, ServicePlanSpec,
    names::{BROKER_LABEL, CLASS_LABEL, to_label_value},
};

use super::{naming, record::plan_use};
use crate::{
    core::{
        admission::{DeleteOptions, Rules, Writer},
        controller::StatusSummary,
        objects::{Stored, Txn},
    },
    osb::catalog::Catalog,
    support::error::Result,
};

/// What classes and plans have in common.
trait CatalogEntry: Rules<Record = ()> {
    type Spec: PartialEq + Sync;

    fn spec(&self) -> &Self::Spec;
    fn status_mut(&mut self) -> &mut CatalogEntryStatus;
    fn from_spec(name: String, spec: &Self::Spec) -> Self;
    /// Its name and its id in the catalog.
    fn external(spec: &Self::Spec) -> (&str, &str);
}

fn metadata(name: String, broker: &str, class: &str) -> ObjectMeta {
    let labels = [(BROKER_LABEL, broker), (CLASS_LABEL, class)];
    ObjectMeta {
        name,
        labels: labels
            .map(|(key, text)| (key.to_owned(), to_label_value(text)))
            .into(),
        ..ObjectMeta::default()
    }
}

impl CatalogEntry for ServiceClass {
    type Spec = ServiceClassSpec;

    fn spec(&self) -> &Self::Spec {
        &self.spec
    }

    fn status_mut(&mut self) -> &mut CatalogEntryStatus {
        &mut self.status
    }

    fn from_spec(name: String, spec: &Self::Spec) -> Self {
        Self::new(
            metadata(name, &spec.broker, &spec.external_name),
            spec.clone(),
        )
    }

    fn external(spec: &Self::Spec) -> (&str, &str) {
        (&spec.external_name, &spec.external_id)
    }
}

impl CatalogEntry for ServicePlan {
    type Spec = ServicePlanSpec;

    fn spec(&self) -> &Self::Spec {
        &self.spec
    }

    fn status_mut(&mut self) -> &mut CatalogEntryStatus {
        &mut self.status
    }

    fn from_spec(name: String, spec: &Self::Spec) -> Self {
        Self::new(metadata(name, &spec.broker, &spec.class), spec.clone())
    }

    fn external(spec: &Self::Spec) -> (&str, &str) {
        (&spec.external_name, &spec.external_id)
    }
}

pub(super) async fn mirror(writer: &Writer, broker: &str, catalog: &Catalog) -> Result<()> {
    let (classes, plans) = (
        writer.classes_from(broker).await?,
        writer.plans_from(broker).await?,
    );
    // Removing first frees the names of what has gone for what replaces it.
    withdraw_absent(writer, catalog, &classes, &plans).await?;

    let classes: BTreeMap<_, _> = classes
        .iter()
        .map(|it| (&it.object.spec.external_id, it))
        .collect();
    let plans: BTreeMap<_, _> = plans
        .iter()
        .map(|it| (plan_ids(&it.object.spec), it))
        .collect();
    for service in safe_names_first(&catalog.services, |service| &service.class.external_name) {
        let held = classes.get(&service.class.external_id).copied();
        let class_name = offer(writer, broker, &service.class, held).await?;
        for plan in safe_names_first(&service.plans, |plan| &plan.external_name) {
            offer(
                writer,
                &class_name,
                plan,
                plans.get(&plan_ids(plan)).copied(),
            )
            .await?;
            // Nothing above waits, and a catalog may have thousands of plans.
            tokio::task::coop::consume_budget().await;
        }
    }
    Ok(())
}

fn plan_ids(plan: &ServicePlanSpec) -> (&str, &str) {
    (&plan.class_id, &plan.external_id)
}

/// So that of `Gold` and `gold`, the second is the one named `gold`.
fn safe_names_first<T>(entries: &[T], name: fn(&T) -> &String) -> Vec<&T> {
    let mut ordered: Vec<_> = entries.iter().collect();
    ordered.sort_by_cached_key(|entry| !naming::is_safe(name(entry)));
    ordered
}

pub(super) async fn is_used(txn: &Txn, plan: &ServicePlanSpec) -> Result<bool> {
    let term = plan_use(&plan.broker, &plan.class_id, &plan.external_id);
    Ok(!txn.lookup(&term, 1).await?.is_empty())
}

async fn withdraw_absent(
    writer: &Writer,
    catalog: &Catalog,
    classes: &[Arc<Stored<ServiceClass>>],
    plans: &[Arc<Stored<ServicePlan>>],
) -> Result<()> {
    let listed_classes: HashSet<_> = catalog
        .services
        .iter()
        .map(|it| &it.class.external_id)
        .collect();
    let listed_plans: HashSet<_> = catalog
        .services
        .iter()
        .flat_map(|it| &it.plans)
        .map(plan_ids)
        .collect();
    let mut used_classes = HashSet::new();
    for plan in plans {
        let spec = &plan.object.spec;
        if !listed_plans.contains(&plan_ids(spec)) {
            let is_used = is_used(writer, spec).await?;
            used_classes.extend(is_used.then_some(&spec.class_id));
            withdraw(writer, plan, is_used).await?;
        }
    }
    for class in classes {
        let id = &class.object.spec.external_id;
        if !listed_classes.contains(id) {
            withdraw(writer, class, used_classes.contains(id)).await?;
        }
    }
    Ok(())
}

async fn withdraw<K: CatalogEntry>(writer: &Writer, held: &Stored<K>, is_used: bool) -> Result<()> {
    if is_used {
        save_status(writer, held, true).await
    } else {
        writer
            .delete::<K>(&held.object.key(), DeleteOptions::default())
            .await
            .map(drop)
    }
}

/// Creates or corrects the object for one entry, and gives its name.
async fn offer<K: CatalogEntry>(
    writer: &Writer,
    parent: &str,
    spec: &K::Spec,
    held: Option<&Arc<Stored<K>>>,
) -> Result<String> {
    let Some(held) = held else {
        let name = free_name::<K>(writer, parent, spec).await?;
        let mut object = K::from_spec(name.clone(), spec);
        set_status(writer, object.status_mut(), 1, false);
        writer.create(object).await?;
        return Ok(name);
    };
    let name = held.object.metadata().name.clone();
    if held.object.spec() == spec {
        save_status(writer, held, false).await?;
    } else {
        let mut object = K::from_spec(name.clone(), spec);
        // What an admin added stays.
        let ours = std::mem::replace(object.metadata_mut(), held.object.metadata().clone());
        object.metadata_mut().labels.extend(ours.labels);
        let updated = writer.update(object).await?;
        save_status(writer, &updated.stored, false).await?;
    }
    Ok(name)
}

async fn free_name<K: CatalogEntry>(txn: &Txn, parent: &str, spec: &K::Spec) -> Result<String> {
    let (name, id) = K::external(spec);
    let mut candidates = naming::candidates(parent, name, id);
    loop {
        let key = ObjectKey::server_wide(candidates.next().unwrap_or_default());
        if txn.get::<K>(&key).await?.is_none() {
            return Ok(key.name);
        }
    }
}

async fn save_status<K: CatalogEntry>(
    writer: &Writer,
    held: &Stored<K>,
    is_withdrawn: bool,
) -> Result<()> {
    let mut new = held.clone();
    set_status(
        writer,
        new.object.status_mut(),
        held.object.metadata().generation,
        is_withdrawn,
    );
    if new != *held {
        writer.save(new).await?;
    }
    Ok(())
}

fn set_status(txn: &Txn, status: &mut CatalogEntryStatus, generation: u64, is_withdrawn: bool) {
    let summary = if is_withdrawn {
        let message = "The broker no longer offers it. It takes no new instances, and goes with its last one.";
        StatusSummary::idle(false, CatalogReason::RemovedFromBrokerCatalog, message)
            .up_to_date(true)
    } else {
        StatusSummary::current(CatalogReason::InCatalog, "")
    };
    summary.apply(status, generation, txn.now());
    status.removed_from_broker_catalog = is_withdrawn;
}
