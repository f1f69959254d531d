//! Reads a broker's catalog leniently.
//!
//! Each field is parsed apart, from raw text, so a fault costs only the field or the entry that has
//! it, and whatever we do not use is never parsed at all.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use sutler_api::{
    JsonObject, MAX_NESTING, MAX_OBJECT_BYTES, MaintenanceInfo, SchemaUse, ServiceClassSpec,
    ServicePlanSpec,
};

use super::{WARNINGS, transport::without_byte_order_mark};
use crate::support::{
    document::{self, Size},
    schema::Schema,
};

/// Ids and names become parts of index keys.
const LONGEST_IDENTIFIER: usize = 512;
/// Leaves room for the rest of the object.
const LARGEST_SPEC: usize = MAX_OBJECT_BYTES - (16 << 10);
/// How deep a spec's fields lie in their object.
const FIELD_DEPTH: usize = 2;
const MOST_WARNINGS: usize = 100;
/// Parsed, `{"":0}` takes a hundred times its length, so the limit on bytes does not bound memory.
/// These keep it to a few hundred MiB, and admit real catalogs of about 20 MiB.
const MOST_BRACKETS: usize = 500_000;
const MOST_COMMAS: usize = 2_000_000;

#[derive(Debug)]
pub struct Catalog {
    pub services: Vec<Service>,
    /// What was skipped, and why.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Service {
    pub class: ServiceClassSpec,
    /// Never empty.
    pub plans: Vec<ServicePlanSpec>,
}

impl Catalog {
    /// Fails only if `body` is no catalog at all, or too dense to hold.
    pub fn parse(broker: &str, body: &[u8]) -> Result<Self, String> {
        if memchr::memchr2_iter(b'{', b'[', body).count() > MOST_BRACKETS
            || memchr::memchr_iter(b',', body).count() > MOST_COMMAS
        {
            return Err(format!(
                "the reply is past the limit of {MOST_BRACKETS} opening brackets or {MOST_COMMAS} commas; offer fewer plans, or smaller schemas"
            ));
        }
        let top: Fields = serde_json::from_slice(without_byte_order_mark(body))
            .map_err(|error| format!("the reply is not a JSON object (line {})", error.line()))?;
        let entries = list(&top, "services").ok_or("the reply has no list of `services`")?;
        let mut warnings = Warnings::default();
        for text in list(&top, WARNINGS).into_iter().flatten() {
            warnings.add("on this server", &open::<String>(text).unwrap_or_default());
        }
        let mut seen = Seen::default();
        let services = (entries.into_iter().enumerate())
            .filter_map(|(index, raw)| {
                let mut entry = Entry::open("service", index, raw, &mut warnings)?;
                let service = entry.service(broker)?;
                entry.is_first(&mut seen).then_some(service)
            })
            .collect();
        Ok(Self {
            services,
            warnings: warnings.into_list(),
        })
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn open<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

fn list<'a>(fields: &Fields<'a>, key: &str) -> Option<Vec<&'a RawValue>> {
    open(fields.get(key)?)
}

fn is_storable(spec: &impl Serialize) -> bool {
    serde_json::to_vec(spec).is_ok_and(|json| json.len() <= LARGEST_SPEC)
}

#[derive(Default)]
struct Warnings {
    listed: Vec<String>,
    unlisted: usize,
}

impl Warnings {
    fn add(&mut self, subject: &str, fault: &str) {
        if self.listed.len() < MOST_WARNINGS {
            self.listed.push(format!("{subject}: {fault}"));
        } else {
            self.unlisted += 1;
        }
    }

    fn into_list(mut self) -> Vec<String> {
        if self.unlisted > 0 {
            self.listed.push(format!("and {} more", self.unlisted));
        }
        self.listed
    }
}

/// The ids and names of an entry's earlier siblings.
#[derive(Default)]
struct Seen {
    ids: HashSet<String>,
    names: HashSet<String>,
}

/// A service or plan that has an id and a name.
struct Entry<'a, 'w> {
    id: String,
    name: String,
    /// How a warning names it.
    subject: String,
    fields: Fields<'a>,
    warnings: &'w mut Warnings,
}

impl<'a, 'w> Entry<'a, 'w> {
    fn open(
        what: &str,
        index: usize,
        raw: &'a RawValue,
        warnings: &'w mut Warnings,
    ) -> Option<Self> {
        let fields: Fields = open(raw).unwrap_or_default();
        let identifier = |key| {
            open::<String>(fields.get(key)?)
                .filter(|text| (1..=LONGEST_IDENTIFIER).contains(&text.len()))
        };
        let (id, name) = (identifier("id"), identifier("name"));
        let subject = match name.as_ref().or(id.as_ref()) {
            Some(name) => format!("{what} \"{name}\""),
            None => format!("{what} number {}", index + 1),
        };
        let lacking = if id.is_none() { "id" } else { "name" };
        let Some((id, name)) = id.zip(name) else {
            let fault =
                format!("skipped: `{lacking}` must be text of 1 to {LONGEST_IDENTIFIER} bytes");
            warnings.add(&subject, &fault);
            return None;
        };
        Some(Self {
            id,
            name,
            subject,
            fields,
            warnings,
        })
    }

    fn warn(&mut self, fault: &str) {
        self.warnings.add(&self.subject, fault);
    }

    fn is_first(&mut self, seen: &mut Seen) -> bool {
        if seen.ids.contains(&self.id) {
            self.warn("skipped: an earlier entry has the same id");
            false
        } else if !seen.names.insert(self.name.clone()) {
            self.warn("skipped: an earlier entry has the same name");
            false
        } else {
            seen.ids.insert(self.id.clone())
        }
    }

    /// A field's value. One that is unusable counts as absent, with a warning.
    fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let raw = *self.fields.get(key)?;
        if Size::of_json(raw.get().as_bytes()).values > Size::OBJECT.values {
            self.warn(&format!(
                "`{key}` is ignored: it is over {}",
                Size::OBJECT.values_limit()
            ));
            return None;
        }
        let value =
            open::<Value>(raw).filter(|value| document::depth(value) + FIELD_DEPTH <= MAX_NESTING);
        let fault = match value.map(serde_json::from_value) {
            Some(Ok(value)) => return value,
            Some(Err(_)) => "has the wrong type",
            None => "is nested too deeply or cannot be read",
        };
        self.warn(&format!("`{key}` is ignored: it {fault}"));
        None
    }

    fn or_default<T: DeserializeOwned + Default>(&mut self, key: &str) -> T {
        self.optional(key).unwrap_or_default()
    }

    /// Keeps a spec within the size of an object, at the cost of its metadata if that is enough.
    fn fitted<S: Serialize>(
        &mut self,
        mut spec: S,
        metadata: fn(&mut S) -> &mut JsonObject,
    ) -> Option<S> {
        if is_storable(&spec) {
            return Some(spec);
        }
        metadata(&mut spec).clear();
        if is_storable(&spec) {
            self.warn("`metadata` is ignored: it takes the entry past 1 MiB");
            return Some(spec);
        }
        self.warn("skipped: it is larger than 1 MiB");
        None
    }

    fn service(&mut self, broker: &str) -> Option<Service> {
        let mut dashboard_client: JsonObject = self.or_default("dashboard_client");
        dashboard_client.retain(|key, _| key == "id" || key == "redirect_uri");
        let class = ServiceClassSpec {
            broker: broker.to_owned(),
            external_id: self.id.clone(),
            external_name: self.name.clone(),
            description: self.or_default("description"),
            tags: self.or_default("tags"),
            requires: self.or_default("requires"),
            bindable: self.or_default("bindable"),
            plan_updateable: self.or_default("plan_updateable"),
            instances_retrievable: self.or_default("instances_retrievable"),
            bindings_retrievable: self.or_default("bindings_retrievable"),
            allow_context_updates: self.or_default("allow_context_updates"),
            metadata: self.or_default("metadata"),
            dashboard_client,
        };
        let class = self.fitted(class, |class| &mut class.metadata)?;
        // The specification's prose has this on plans only; its OpenAPI document, on services too.
        let rotatable = self.or_default("binding_rotatable");
        let what = format!("{}, plan", self.subject);
        let mut seen = Seen::default();
        let plans: Vec<_> = (list(&self.fields, "plans")
            .into_iter()
            .flatten()
            .enumerate())
        .filter_map(|(index, raw)| {
            let mut entry = Entry::open(&what, index, raw, self.warnings)?;
            let plan = entry.plan(&class, rotatable)?;
            entry.is_first(&mut seen).then_some(plan)
        })
        .collect();
        if plans.is_empty() {
            self.warn("skipped: it has no usable plan");
            return None;
        }
        Some(Service { class, plans })
    }

    fn plan(&mut self, class: &ServiceClassSpec, rotatable: bool) -> Option<ServicePlanSpec> {
        let plan = ServicePlanSpec {
            broker: class.broker.clone(),
            class: class.external_name.clone(),
            class_id: class.external_id.clone(),
            external_id: self.id.clone(),
            external_name: self.name.clone(),
            description: self.or_default("description"),
            free: self.optional("free").unwrap_or(true),
            bindable: self.optional("bindable").unwrap_or(class.bindable),
            plan_updateable: self
                .optional("plan_updateable")
                .unwrap_or(class.plan_updateable),
            binding_rotatable: self.optional("binding_rotatable").unwrap_or(rotatable),
            // Some libraries write zero for "not set".
            maximum_polling_duration: self
                .optional("maximum_polling_duration")
                .filter(|it| *it > 0),
            maintenance_info: self.maintenance_info(),
            schemas: self.schemas(),
            metadata: self.or_default("metadata"),
        };
        self.fitted(plan, |plan| &mut plan.metadata)
    }

    fn maintenance_info(&mut self) -> Option<MaintenanceInfo> {
        let info: JsonObject = self.optional("maintenance_info")?;
        let text = |key| {
            info.get(key)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let (version, description) = (text("version"), text("description"));
        if version.is_empty() && !info.is_empty() {
            self.warn("`maintenance_info` is ignored: it has no `version`");
        }
        (!version.is_empty()).then_some(MaintenanceInfo {
            version,
            description,
        })
    }

    fn schemas(&mut self) -> JsonObject {
        let given: Value = self.or_default("schemas");
        let mut usable = JsonObject::new();
        for (resource, action) in SchemaUse::ALL.map(SchemaUse::place) {
            let schema = &given[resource][action]["parameters"];
            // Some libraries write an empty object for "no schema".
            if schema.is_null() || schema.as_object().is_some_and(JsonObject::is_empty) {
                continue;
            }
            match Schema::compile(schema) {
                Ok(_) => {
                    usable.entry(resource).or_insert(json!({}))[action] = json!({"parameters": schema});
                }
                Err(why) => self.warn(&format!(
                    "the schema {resource}.{action} is skipped, so only the broker checks those parameters: {why}"
                )),
            }
        }
        usable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses a catalog whose service `kv` has the plan `good`, and `plan` after it.
    fn with_plan(plan: &str) -> Catalog {
        let body = format!(
            r#"{{"services": [{{"id": "s", "name": "kv", "plans": [{{"id": "g", "name": "good"}}, {plan}]}}]}}"#
        );
        Catalog::parse("acme", body.as_bytes()).unwrap()
    }

    #[test]
    fn a_fault_costs_only_the_field_or_entry_that_has_it() {
        let with = |field: &str| format!(r#"{{"id": "p", "name": "odd", {field}}}"#);
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let huge = "x".repeat(MAX_OBJECT_BYTES);
        for (plan, is_kept, warning) in [
            ("7".to_owned(), false, "plan number 2: skipped"),
            (r#"{"name": "odd"}"#.to_owned(), false, "`id` must be"),
            (
                r#"{"id": "p", "name": ""}"#.to_owned(),
                false,
                "`name` must be",
            ),
            (r#"{"id": "g", "name": "odd"}"#.to_owned(), false, "same id"),
            (
                r#"{"id": "p", "name": "good"}"#.to_owned(),
                false,
                "same name",
            ),
            (with(&format!(r#""description": "{huge}""#)), false, "1 MiB"),
            (
                with(&format!(r#""metadata": {{"a": "{huge}"}}"#)),
                true,
                "1 MiB",
            ),
            (
                with(&format!(r#""metadata": {{"a": {deep}}}"#)),
                true,
                "deeply",
            ),
            (with(r#""free": "yes""#), true, "`free` is ignored"),
            (with(r#""description": "\ud800""#), true, "cannot be read"),
            (
                with(r#""maximum_polling_duration": -1"#),
                true,
                "wrong type",
            ),
            (
                with(r#""maintenance_info": {"public": {}}"#),
                true,
                "no `version`",
            ),
        ] {
            let catalog = with_plan(&plan);
            assert_eq!(
                catalog.services[0].plans.len(),
                1 + usize::from(is_kept),
                "{warning}"
            );
            assert!(
                matches!(&catalog.warnings[..], [only] if only.contains(warning)),
                "{warning}: {:?}",
                catalog.warnings
            );
        }
    }

    #[test]
    fn nulls_and_empty_schemas_count_as_absent() {
        let catalog = with_plan(
            r#"{"id": "p", "name": "plain", "free": null, "metadata": null, "maximum_polling_duration": 0,
                "schemas": {"service_instance": {"create": {"parameters": {}}, "update": 3}}}"#,
        );
        let plan = &catalog.services[0].plans[1];
        assert!(plan.free && plan.schemas.is_empty() && plan.maximum_polling_duration.is_none());
        assert_eq!(catalog.warnings, [""; 0]);
    }

    #[test]
    fn warnings_are_bounded() {
        let catalog = with_plan(&["0"; 500].join(","));
        assert_eq!(catalog.warnings.len(), MOST_WARNINGS + 1);
        assert_eq!(catalog.warnings[MOST_WARNINGS], "and 400 more");
    }

    #[test]
    fn a_body_without_a_list_of_services_is_not_an_empty_catalog() {
        for body in [
            "",
            "<html>",
            "[]",
            "{}",
            r#"{"services": null}"#,
            r#"{"services": [}"#,
        ] {
            assert!(Catalog::parse("acme", body.as_bytes()).is_err(), "{body}");
        }
    }
}
