//! One object on its way over. Fields are taken out of its spec as they are used, and whatever is
//! left at the end is reported, so nothing can be dropped in silence.

use anyhow::Result;
use serde_json::{Value, json};
use sutler_api::{JsonObject, Kind, ObjectKey};

use super::export::Entry;
use crate::cli::{
    output::{items, text},
    target::Target,
};

const CATALOG_FINALIZER: &str = "kubernetes-incubator/service-catalog";

/// Labels and annotations that only Service Catalog and kubectl wrote, for themselves.
const BOOKKEEPING_PREFIXES: [&str; 2] = [
    "servicecatalog.k8s.io/",
    "kubectl.kubernetes.io/last-applied",
];

/// Past requests, and the last editor.
const BOOKKEEPING_FIELDS: [&str; 3] = ["relistRequests", "updateRequests", "userInfo"];

pub struct Conversion<'a> {
    pub entry: &'a Entry,
    rest: JsonObject,
}

impl<'a> Conversion<'a> {
    pub fn new(entry: &'a Entry) -> Self {
        let mut rest = entry.value["spec"].as_object().cloned().unwrap_or_default();
        rest.retain(|field, value| {
            !BOOKKEEPING_FIELDS.contains(&field.as_str()) && !is_unset(value)
        });
        Self { entry, rest }
    }

    /// Null if the spec does not set it.
    pub fn take(&mut self, field: &str) -> Value {
        self.rest.remove(field).unwrap_or_default()
    }

    /// The Sutler object, with the fields of `spec` that are set.
    pub fn finish<K: Kind>(&self, key: &ObjectKey, mut spec: Value) -> Result<Value> {
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|_, value| !is_unset(value));
        }
        let mut object = Target::new(K::INFO, &key.namespace, &key.name)?.with_spec(spec);
        copy_labels(self.entry, &mut object);
        for field in self.rest.keys() {
            self.entry
                .report_lost(format!("spec.{field} is not carried over"));
        }
        let metadata = &self.entry.value["metadata"];
        for finalizer in items(&metadata["finalizers"])
            .iter()
            .filter(|it| *it != CATALOG_FINALIZER)
        {
            self.entry.report(format!(
                "the finalizer {} is not carried over",
                text(finalizer)
            ));
        }
        if !items(&metadata["ownerReferences"]).is_empty() {
            self.entry
                .report("metadata.ownerReferences is not carried over");
        }
        Ok(object)
    }
}

pub fn is_unset(value: &Value) -> bool {
    [Value::Null, json!(""), json!([]), json!({}), json!(false)].contains(value)
}

pub fn copy_labels(entry: &Entry, object: &mut Value) {
    for map in ["labels", "annotations"] {
        let mut kept = entry.value["metadata"][map]
            .as_object()
            .cloned()
            .unwrap_or_default();
        kept.retain(|key, _| {
            !BOOKKEEPING_PREFIXES
                .iter()
                .any(|prefix| key.starts_with(prefix))
        });
        if !kept.is_empty() {
            object["metadata"][map] = kept.into();
        }
    }
}
