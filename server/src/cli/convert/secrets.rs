//! The Secrets that converted objects use. Kubernetes holds Base64 text; Sutler holds JSON.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sutler_api::{JsonObject, Kind as _, ObjectKey, Secret};

use super::{
    conversion::copy_labels,
    export::{Entry, Export, Kind},
};
use crate::{
    cli::{output::text, target::Target},
    support::document::{self, Syntax},
};

pub struct Secrets<'a> {
    export: &'a Export,
    /// The names that bindings reserve for the Secrets that they write.
    reserved: BTreeSet<ObjectKey>,
    used: BTreeSet<ObjectKey>,
    made: BTreeMap<ObjectKey, Value>,
    /// How many values of the Secrets in use could not be read.
    pub lost_keys: usize,
}

/// The Secret that a binding writes.
pub fn written_by(binding: &Entry) -> ObjectKey {
    let named = binding.value["spec"]["secretName"]
        .as_str()
        .filter(|name| !name.is_empty());
    binding.key.sibling(named.unwrap_or(&binding.key.name))
}

pub fn decode_text(base64: &Value) -> Option<String> {
    // Kubernetes takes a bare `key:` for an empty value.
    let compact: String = if base64.is_null() {
        ""
    } else {
        base64.as_str()?
    }
    .split_whitespace()
    .collect();
    String::from_utf8(BASE64_STANDARD.decode(compact).ok()?).ok()
}

impl<'a> Secrets<'a> {
    pub fn new(export: &'a Export) -> Self {
        Self {
            export,
            reserved: export.all(Kind::Binding).map(written_by).collect(),
            used: BTreeSet::new(),
            made: BTreeMap::new(),
            lost_keys: 0,
        }
    }

    /// The values of a Secret of the input, all of them text.
    pub fn read(&mut self, key: &ObjectKey) -> Option<JsonObject> {
        let entry = self.export.get(Kind::Secret, key.clone())?;
        let is_first_use = self.used.insert(key.clone());
        let fields = |part: &str| entry.value[part].as_object().into_iter().flatten();
        let mut values = JsonObject::new();
        for (name, encoded) in fields("data") {
            match decode_text(encoded) {
                Some(clear) => drop(values.insert(name.clone(), clear.into())),
                None if is_first_use => {
                    self.lost_keys += 1;
                    entry.report(format!(
                        "the key {name:?} is not carried over: it is not Base64 of UTF-8 text"
                    ));
                }
                None => {}
            }
        }
        values.extend(fields("stringData").map(|(name, clear)| (name.clone(), text(clear).into())));
        Some(values)
    }

    /// Adds a Secret to the output, with the labels of the one that it comes `from`.
    pub fn make(&mut self, key: &ObjectKey, values: JsonObject, from: &ObjectKey) -> Result<()> {
        let mut secret = Target::new(Secret::INFO, &key.namespace, &key.name)?.blank();
        secret["values"] = values.into();
        if let Some(entry) = self.export.get(Kind::Secret, from.clone()) {
            copy_labels(entry, &mut secret);
        }
        self.made.insert(key.clone(), secret);
        Ok(())
    }

    /// Carries over, under its own name, a Secret that `user` reads.
    pub fn carry(&mut self, user: &Entry, name: &str) -> Result<()> {
        let key = user.key.sibling(name);
        if self.reserved.contains(&key) || self.made.contains_key(&key) {
            return Ok(());
        }
        match self.read(&key) {
            Some(values) => self.make(&key, values, &key)?,
            None => user.report(format!(
                "the Secret {key} is not in the input; create it before applying"
            )),
        }
        Ok(())
    }

    /// Carries over a Secret whose `field` holds parameters as JSON text, which becomes an object.
    pub fn carry_parameters(&mut self, user: &Entry, name: &str, field: &str) -> Result<()> {
        self.carry(user, name)?;
        let key = user.key.sibling(name);
        let Some(secret) = self.made.get_mut(&key) else {
            return Ok(());
        };
        let parsed = match &secret["values"][field] {
            Value::String(json) => document::parse(json.as_bytes(), Syntax::Json).ok(),
            other => Some(other.clone()),
        };
        match parsed.filter(Value::is_object) {
            Some(object) => secret["values"][field] = object,
            None => user.report(format!(
                "the Secret {key} holds no JSON object under {field:?}; mend it before applying"
            )),
        }
        Ok(())
    }

    /// A name near `wanted` that no Secret of the input, of a binding or of the output has.
    pub fn free_name(&self, wanted: ObjectKey) -> ObjectKey {
        let mut key = wanted.clone();
        let mut number = 1;
        while self.reserved.contains(&key)
            || self.made.contains_key(&key)
            || self.export.get(Kind::Secret, key.clone()).is_some()
        {
            number += 1;
            key.name = format!("{}-{number}", wanted.name);
        }
        key
    }

    /// The Secrets to print. Those that nothing uses stay behind, so that an export of all is safe to convert.
    pub fn finish(self) -> Vec<Value> {
        for unused in self
            .export
            .all(Kind::Secret)
            .filter(|it| !self.used.contains(&it.key))
        {
            unused.report("left out: no converted object uses it");
        }
        self.made.into_values().collect()
    }
}
