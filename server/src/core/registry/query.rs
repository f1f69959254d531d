//! Which objects a list or a watch is about: those that the selectors match and the caller may read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use sutler_api::{CauseReason, KindInfo, ObjectKey, names, selector::Selector};
use sutler_store::Revision;

use super::{handle::Registry, visibility::Visibility};
use crate::{
    core::{
        access::Actor,
        objects::{Persist, PublicJson, keys},
    },
    support::error::{Error, Refused, Result},
};

#[derive(Clone)]
pub struct Query {
    pub kind: &'static KindInfo,
    /// Every object that can match has a store key that starts with this.
    pub(super) prefix: String,
    labels: Selector,
    fields: Selector,
    /// The revision to list at, if not the newest.
    pub revision: Option<Revision>,
}

#[derive(Deserialize)]
struct Labelled {
    metadata: Labels,
}

#[derive(Deserialize)]
struct Labels {
    labels: BTreeMap<String, String>,
}

impl Query {
    /// `namespace` is empty for all namespaces.
    pub fn new<K: Persist>(namespace: &str, labels: &str, fields: &str) -> Result<Self> {
        let unreadable = |field, message| {
            Error::because(Refused::BadRequest, field, CauseReason::Unparsable, message)
        };
        let labels: Selector = labels
            .parse()
            .map_err(|message| unreadable("labelSelector", message))?;
        let fields: Selector = fields
            .parse()
            .map_err(|message| unreadable("fieldSelector", message))?;
        if let Some(key) = labels.keys().find(|key| !names::is_qualified_name(key)) {
            return Err(unreadable(
                "labelSelector",
                format!("{key:?} cannot be the key of a label"),
            ));
        }
        if let Some(key) = fields
            .keys()
            .find(|key| !K::shape().field(key).is_some_and(|field| field.is_scalar()))
        {
            let message = format!(
                "{key:?} is no single value of a {}; name a field such as metadata.name",
                K::INFO.kind
            );
            return Err(unreadable("fieldSelector", message));
        }
        let mut prefix = keys::collection(K::INFO, namespace);
        if !K::INFO.is_namespaced() || !namespace.is_empty() {
            prefix.push_str(K::name_prefix(&fields));
        }
        Ok(Self {
            kind: K::INFO,
            prefix,
            labels,
            fields,
            revision: None,
        })
    }

    pub(super) fn matches(&self, object: &PublicJson) -> Result<bool> {
        if !self.labels.is_empty() {
            let Labelled { metadata } =
                serde_json::from_slice(&object.json).map_err(Error::internal)?;
            if !self.labels.matches(|key| metadata.labels.get(key)) {
                return Ok(false);
            }
        }
        if self.fields.is_empty() {
            return Ok(true);
        }
        let object: Value = object.parse()?;
        Ok(self.fields.matches(|path| {
            Some(
                match path.split('.').fold(&object, |value, field| &value[field]) {
                    Value::Null => String::new(),
                    Value::String(text) => text.clone(),
                    other => other.to_string(),
                },
            )
        }))
    }
}

impl Registry {
    /// One object, as stored. One that the caller may not see does not exist for it.
    pub async fn read(
        &self,
        actor: &Actor,
        kind: &KindInfo,
        key: &ObjectKey,
    ) -> Result<PublicJson> {
        let store_key = keys::object(kind, key);
        if let Some(entry) = self.store().snapshot().await?.get(&store_key).await? {
            let object = self.codec().public(&entry)?;
            if Visibility::of(self, actor, kind)
                .await?
                .shows(&store_key, &object)?
            {
                return Ok(object);
            }
        }
        Err(Error::not_found(kind, key))
    }
}
