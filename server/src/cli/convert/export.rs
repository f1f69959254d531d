//! The input, indexed so that one object can find the class, plan or Secret that it names.

use std::{
    cell::Cell,
    collections::{BTreeMap, btree_map},
};

use serde_json::Value;
use sutler_api::ObjectKey;

use crate::cli::{
    input::Source,
    output::{self, items, text},
};

const API_VERSION: &str = "servicecatalog.k8s.io/v1beta1";

/// Each stands for the cluster-wide and the namespaced kind. A cluster-wide key has no namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    Class,
    Plan,
    Broker,
    Instance,
    Binding,
}

pub struct Entry {
    pub kind: Kind,
    pub key: ObjectKey,
    pub value: Value,
    place: String,
    lost_settings: Cell<usize>,
}

impl Entry {
    /// Tells the user of something that is not carried over as it was.
    pub fn report(&self, finding: impl AsRef<str>) {
        let (place, kind, key) = (&self.place, text(&self.value["kind"]), &self.key);
        output::warn(format!("{place}: {kind} {key}: {}", finding.as_ref()));
    }

    /// The same, for a part of its spec, without which the output would behave otherwise.
    pub fn report_lost(&self, finding: impl AsRef<str>) {
        self.lost_settings.update(|count| count + 1);
        self.report(finding);
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.key.namespace.is_empty()
    }
}

pub struct Export {
    entries: BTreeMap<(Kind, ObjectKey), Entry>,
    /// How many objects may be Service Catalog's, but have no kind and version that it served, or another's name.
    pub left_out: usize,
}

impl Export {
    pub fn new(sources: Vec<Source>, default_namespace: &str) -> Self {
        let mut entries = BTreeMap::new();
        let mut left_out = 0;
        for Source { place, value } in sources {
            let (version, kind_name) = (text(&value["apiVersion"]), text(&value["kind"]));
            let name = text(&value["metadata"]["name"]);
            let Some(kind) = kind_of(&version, &kind_name) else {
                let has_no_type = version.is_empty() || kind_name.is_empty();
                output::warn(if has_no_type {
                    format!(
                        "{place}: {name}: left out: it has no apiVersion or no kind; export it with kubectl get -o yaml"
                    )
                } else {
                    format!(
                        "{place}: {version} {kind_name} {name}: left out: this kind and version is not converted"
                    )
                });
                // An OpenShift Template holds whole objects, and so does a list with a mistyped kind.
                let holds_catalog_objects = ["objects", "items"]
                    .iter()
                    .flat_map(|field| items(&value[field]))
                    .any(is_of_the_group);
                left_out += usize::from(
                    has_no_type
                        || is_of_the_group(&value)
                        || holds_catalog_objects
                        || kind_of(API_VERSION, &kind_name).is_some(),
                );
                continue;
            };
            let namespace = if kind_name.starts_with("Cluster") {
                ""
            } else {
                value["metadata"]["namespace"]
                    .as_str()
                    .filter(|it| !it.is_empty())
                    .unwrap_or(default_namespace)
            };
            let key = ObjectKey::new(namespace, name);
            let entry = Entry {
                kind,
                key: key.clone(),
                value,
                place,
                lost_settings: Cell::new(0),
            };
            if entry.value["spec"]["defaultProvisionParameters"].is_object() {
                entry.report_lost("spec.defaultProvisionParameters is not carried over; put it in a Policy's defaults");
            }
            match entries.entry((kind, key)) {
                btree_map::Entry::Vacant(free) => drop(free.insert(entry)),
                btree_map::Entry::Occupied(first) if first.get().value == entry.value => {}
                btree_map::Entry::Occupied(first) => {
                    left_out += 1;
                    entry.report(format!(
                        "left out: another of this name is given at {}",
                        first.get().place
                    ));
                }
            }
        }
        Self { entries, left_out }
    }

    pub fn lost_settings(&self) -> usize {
        self.entries
            .values()
            .map(|entry| entry.lost_settings.get())
            .sum()
    }

    pub fn get(&self, kind: Kind, key: ObjectKey) -> Option<&Entry> {
        self.entries.get(&(kind, key))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        let from_first = self.entries.range((kind, ObjectKey::default())..);
        from_first
            .map(|(_, entry)| entry)
            .take_while(move |entry| entry.kind == kind)
    }

    /// Classes and plans are only looked up: the server makes its own from the catalog.
    pub fn convertible(&self) -> impl Iterator<Item = &Entry> {
        [Kind::Broker, Kind::Instance, Kind::Binding]
            .into_iter()
            .flat_map(|kind| self.all(kind))
    }

    /// Brokers are all server-wide in Sutler, so a namespaced one whose name is taken gets a prefix.
    pub fn broker_name(&self, key: &ObjectKey) -> String {
        let is_namesake = |other: &Entry| other.key.name == key.name && other.key != *key;
        if !key.namespace.is_empty() && self.all(Kind::Broker).any(is_namesake) {
            return format!("{}-{}", key.namespace, key.name);
        }
        key.name.clone()
    }
}

fn is_of_the_group(object: &Value) -> bool {
    text(&object["apiVersion"]).starts_with("servicecatalog.")
}

fn kind_of(version: &str, name: &str) -> Option<Kind> {
    Some(match (version, name) {
        ("v1", "Secret") => Kind::Secret,
        (API_VERSION, "ClusterServiceClass" | "ServiceClass") => Kind::Class,
        (API_VERSION, "ClusterServicePlan" | "ServicePlan") => Kind::Plan,
        (API_VERSION, "ClusterServiceBroker" | "ServiceBroker") => Kind::Broker,
        (API_VERSION, "ServiceInstance") => Kind::Instance,
        (API_VERSION, "ServiceBinding") => Kind::Binding,
        _ => return None,
    })
}
