//! What an instance is asked to be, and which of it an update has to carry.
//!
//! Admission judges an update by the same two functions that the reconciler builds it with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sutler_api::{
    Cause, Faults, JsonObject, ParametersSource, SchemaUse, ServiceInstanceSpec, ServicePlanSpec,
};

use crate::{secrets::SecretValues, services::parameters::Parameters, support::schema::Schema};

/// Each try validates all the parameters.
const MOST_TRIED_KEYS: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub plan: String,
    pub plan_id: String,
    pub parameters: Parameters,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance_version: Option<String>,
    /// This and the next two are the spec's own fields, so that a change to them can be told from a
    /// change to a Secret or to the catalog, which sends nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<ParametersSource>,
    pub update_requests: u64,
}

impl Properties {
    /// What `spec` asks of an instance that is at `applied` now. `plan` is the spec's.
    ///
    /// Secrets are read again only if the spec's parameters or its counter changed.
    pub fn wanted(
        spec: &ServiceInstanceSpec,
        plan: Option<&ServicePlanSpec>,
        secrets: &SecretValues,
        applied: Option<&Self>,
    ) -> Result<Self, Vec<Cause>> {
        let defaults = &spec.resolved.defaults.parameters;
        let parameters = match applied.filter(|applied| applied.has_parameters_of(spec)) {
            Some(applied) => applied.parameters.clone(),
            None => Parameters::merge(defaults, &spec.parameters, &spec.parameters_from, secrets)?,
        };
        let offered = plan.and_then(|plan| Some(&plan.maintenance_info.as_ref()?.version));
        let maintenance_version = match applied.filter(|it| it.plan_id == spec.resolved.plan_id) {
            Some(applied) => {
                let has = applied.maintenance_version.as_ref();
                let is_outstanding = |asked: &&String| {
                    Some(*asked) != applied.asked_version.as_ref()
                        || Some(*asked) == offered && has.is_none_or(|has| is_older(has, asked))
                };
                spec.maintenance_version
                    .as_ref()
                    .filter(is_outstanding)
                    .or(has)
            }
            None => offered,
        }
        .cloned();
        Ok(Self {
            plan: spec.plan.clone(),
            plan_id: spec.resolved.plan_id.clone(),
            parameters,
            maintenance_version,
            asked_version: spec.maintenance_version.clone(),
            sources: spec.parameters_from.clone(),
            update_requests: spec.update_requests,
        })
    }

    /// Whether `spec` asks for these parameters, and so would not have its Secrets read again.
    pub fn has_parameters_of(&self, spec: &ServiceInstanceSpec) -> bool {
        self.update_requests == spec.update_requests
            && self.sources == spec.parameters_from
            && self
                .parameters
                .came_from(&spec.resolved.defaults.parameters, &spec.parameters)
    }

    pub fn changed_since(&self, applied: &Self) -> Fields {
        let keys = self.parameters.changed_since(&applied.parameters);
        let is_requested = self.update_requests != applied.update_requests;
        Fields {
            plan: self.plan_id != applied.plan_id,
            parameters: (is_requested || !keys.is_empty()).then_some(keys),
            maintenance: self.maintenance_version.is_some()
                && self.maintenance_version != applied.maintenance_version,
        }
    }

    /// The `parameters` of an update to `plan` that carries `fields`: the keys that changed, and those without
    /// which the plan's update schema would refuse them, unless they are `ignored`.
    pub fn parameters_of_update(
        &self,
        fields: &Fields,
        plan: Option<&ServicePlanSpec>,
        ignored: &[String],
    ) -> Option<JsonObject> {
        let changed = fields.parameters.as_ref()?;
        let (mut sent, mut unchanged): (JsonObject, JsonObject) =
            (self.parameters.revealed().into_iter()).partition(|(key, _)| changed.contains(key));
        if sent.is_empty() {
            // An empty object says something only when the last key was removed.
            return (unchanged.is_empty() && !changed.is_empty()).then_some(sent);
        }
        let schema = plan.and_then(|plan| Schema::compile(plan.schema(SchemaUse::Update)?).ok());
        let Some(schema) = schema.filter(|schema| !accepts(schema, &sent)) else {
            return Some(sent);
        };
        let ignored: BTreeSet<_> = ignored.iter().collect();
        unchanged.retain(|key, _| schema.lists(key) && !ignored.contains(key));
        sent.extend(unchanged.clone());
        // A requirement can hide behind any keyword, so the schema itself is asked about each key.
        if accepts(&schema, &sent) {
            for (key, value) in unchanged.into_iter().take(MOST_TRIED_KEYS) {
                sent.remove(&key);
                if !accepts(&schema, &sent) {
                    sent.insert(key, value);
                }
            }
        }
        Some(sent)
    }
}

fn accepts(schema: &Schema, parameters: &JsonObject) -> bool {
    let mut faults = Faults::default();
    schema.validate(&parameters.clone().into(), "", &mut faults);
    faults.is_empty()
}

/// False unless both are semantic versions.
pub fn is_older(version: &str, other: &str) -> bool {
    let parsed = |text| semver::Version::parse(text).ok();
    (parsed(version).zip(parsed(other)))
        .is_some_and(|(one, other)| one.cmp_precedence(&other).is_lt())
}

/// A part of an instance's properties.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields {
    pub plan: bool,
    /// The keys that changed. With none, an update was requested all the same.
    pub parameters: Option<BTreeSet<String>>,
    pub maintenance: bool,
}

impl Fields {
    pub const VERSION: Self = Self {
        plan: false,
        parameters: None,
        maintenance: true,
    };

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.parameters
            .as_ref()
            .is_some_and(|keys| keys.contains(key))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().flatten()
    }

    pub fn add_key(&mut self, key: &str) {
        self.parameters
            .get_or_insert_default()
            .insert(key.to_owned());
    }

    pub fn add(&mut self, other: &Self) {
        self.plan |= other.plan;
        self.maintenance |= other.maintenance;
        if let Some(keys) = &other.parameters {
            self.parameters
                .get_or_insert_default()
                .extend(keys.iter().cloned());
        }
    }
}
