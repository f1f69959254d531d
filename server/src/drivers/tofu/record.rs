//! What is stored about an instance or a binding: its state, and the work that is owed on it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sutler_api::JsonObject;
use uuid::Uuid;

use super::{Tofu, state::State};
use crate::{
    drivers::{
        driver::{Failure, Order, Result},
        names,
    },
    osb::{MayDestroy, encode},
};

/// Short enough for most clouds' names.
const LONGEST_NAME: usize = 40;

/// Its ids are percent-encoded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    broker: String,
    instance: String,
    binding: Option<String>,
}

impl Key {
    fn stored(&self) -> String {
        match &self.binding {
            Some(binding) => self.bindings_prefix() + binding,
            None => format!("{}/{}", self.broker, self.instance),
        }
    }

    fn bindings_prefix(&self) -> String {
        format!("{}/{}/", self.broker, self.instance)
    }

    pub fn id(&self) -> &str {
        self.binding.as_ref().unwrap_or(&self.instance)
    }

    pub fn is_binding(&self) -> bool {
        self.binding.is_some()
    }

    pub fn of_instance(&self) -> Self {
        Self {
            binding: None,
            ..self.clone()
        }
    }

    pub fn not_found(&self) -> Failure {
        Failure::NotFound(format!("Sutler has no OpenTofu state for {}", self.id()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub module: String,
    pub namespace: String,
    /// The instance's name.
    pub name: String,
    /// A binding of a module without `binding/`, which has no state of its own.
    pub shares_outputs: bool,
    /// Those of the last apply that succeeded, or else of the create.
    pub applied: Inputs,
    pub is_made: bool,
    /// It is destroyed, and kept only until a poll has had its warning.
    pub is_removed: bool,
    /// Saved before any of it is done, and taken away with its result.
    pub work: Option<Work>,
    /// How the last work failed, if it did.
    pub setback: Option<Setback>,
    /// The last consent, by its id, so that a request that is sent again is allowed no more than at first.
    pub last_consent: Option<(String, Consent)>,
    /// Tells of a run that was cut short, for as long as its operation is followed.
    pub warning: Option<String>,
    /// OpenTofu's own text.
    pub state: Option<String>,
    /// Rises with each work.
    pub revision: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    pub plan: String,
    pub settings: JsonObject,
    pub parameters: JsonObject,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Work {
    pub action: Action,
    pub inputs: Inputs,
    pub consent: Consent,
    /// Set while a plan is being applied: the resources that it has begun to make, by address.
    /// Each is in words that may be shown, with its id once known.
    pub applying: Option<BTreeMap<String, String>>,
}

/// What an update may destroy.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Consent {
    #[default]
    Nothing,
    /// The addresses that its user was shown.
    Only(BTreeSet<String>),
    /// Its user agreed in advance.
    Anything,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Setback {
    Failed(String),
    WouldDestroy {
        words: String,
        addresses: BTreeSet<String>,
        inputs: Inputs,
    },
}

impl Work {
    pub fn new(action: Action, inputs: Inputs) -> Self {
        Self {
            action,
            inputs,
            consent: Consent::Nothing,
            applying: None,
        }
    }
}

impl Record {
    pub fn parsed_state(&self) -> State {
        self.state
            .as_deref()
            .and_then(State::parse)
            .unwrap_or_default()
    }

    /// Lower-case letters, digits and single hyphens, which nearly every cloud takes.
    pub fn unique_name(&self, server_id: Uuid, key: &Key) -> String {
        let label = names::label(&self.namespace, &self.name, LONGEST_NAME);
        let label = names::login_label(
            &label,
            key.binding.as_deref().unwrap_or_default(),
            LONGEST_NAME,
        );
        let digest = names::digest(server_id, &[&key.instance, key.id()]);
        let parts = label.split('_').filter(|part| !part.is_empty());
        Vec::from_iter(parts.chain([digest.as_str()])).join("-")
    }

    pub fn is_doing(&self, action: Action) -> bool {
        self.work.as_ref().is_some_and(|work| work.action == action)
    }

    /// What `given` allows an update to `inputs` to destroy.
    pub fn take_consent(&mut self, given: &MayDestroy, inputs: &Inputs) -> Consent {
        let consent = match (&self.last_consent, &self.setback) {
            (Some((id, consent)), _) if *id == given.id => consent.clone(),
            (
                _,
                Some(Setback::WouldDestroy {
                    addresses,
                    inputs: refused,
                    ..
                }),
            ) if !given.in_advance || refused == inputs => Consent::Only(addresses.clone()),
            _ if given.in_advance => Consent::Anything,
            _ => Consent::Nothing,
        };
        self.last_consent = Some((given.id.clone(), consent.clone()));
        consent
    }

    /// For a record that no run is working on: an apply that never ended becomes the warning.
    pub fn note_cut_short(&mut self) {
        let Some(begun) = self.work.as_mut().and_then(|work| work.applying.take()) else {
            return;
        };
        let saved = self.parsed_state().addresses();
        let unsaved = (begun
            .iter()
            .filter(|(address, _)| !saved.contains(*address)))
        .map(|(_, words)| words.as_str());
        let mut warning = "an OpenTofu run was cut short, so what it made after its state was last saved may have leaked".to_owned();
        let unsaved = Vec::from_iter(unsaved).join(", ");
        if !unsaved.is_empty() {
            warning += &format!("; look in the cloud for {unsaved}");
        }
        self.warning = Some(warning);
    }
}

impl Tofu {
    pub(super) fn key(&self, instance_id: &str, binding_id: Option<&str>) -> Key {
        Key {
            broker: self.broker.clone(),
            instance: encode(instance_id),
            binding: binding_id.map(encode),
        }
    }

    pub(super) async fn load(&self, key: &Key) -> Result<Option<Record>> {
        let Some(json) = self.host.load(&key.stored()).await? else {
            return Ok(None);
        };
        // serde's own words may quote a secret.
        let record: Record = serde_json::from_slice(&json).map_err(|_| {
            Failure::Busy(format!(
                "the record of {} is damaged; restore it from a backup",
                key.id()
            ))
        })?;
        if record.module != self.module {
            let (id, module) = (key.id(), &record.module);
            return Err(Failure::Refused(format!(
                "{id} was made by another module; set spec.url to tofu:{module}"
            )));
        }
        Ok(Some(record))
    }

    pub(super) async fn save(&self, key: &Key, record: Option<&Record>) -> Result<()> {
        let json = record.map(|record| serde_json::json!(record).to_string());
        self.host
            .save(&key.stored(), json.as_ref().map(String::as_bytes))
            .await
    }

    pub(super) async fn bindings_of(&self, instance: &Key) -> Result<Vec<Key>> {
        let prefix = instance.bindings_prefix();
        let binding = |stored: &String| Key {
            binding: Some(stored[prefix.len()..].to_owned()),
            ..instance.clone()
        };
        Ok(self
            .host
            .keys_under(&prefix)
            .await?
            .iter()
            .map(binding)
            .collect())
    }

    /// The record that a create begins with.
    pub(super) fn new_record(&self, key: &Key, order: &Order<'_>) -> Result<Record> {
        Ok(Record {
            module: self.module.clone(),
            namespace: order.namespace.to_owned(),
            name: order.name.to_owned(),
            shares_outputs: key.is_binding() && !self.has_binding_module()?,
            applied: match key.is_binding() {
                true => Inputs {
                    parameters: order.parameters.clone(),
                    ..Inputs::default()
                },
                false => self.inputs_after(&Inputs::default(), order.plan, order.parameters)?,
            },
            ..Record::default()
        })
    }

    /// `applied` on `plan`, with `changed` over its parameters. A plan that is gone keeps the settings that it had.
    pub(super) fn inputs_after(
        &self,
        applied: &Inputs,
        plan: &str,
        changed: &JsonObject,
    ) -> Result<Inputs> {
        let mut inputs = applied.clone();
        inputs.parameters.extend(changed.clone());
        match self.plans.iter().find(|it| it.name == plan) {
            Some(offered) => {
                (inputs.plan, inputs.settings) = (plan.to_owned(), offered.settings.clone())
            }
            None if !applied.plan.is_empty() && (plan == applied.plan || plan.is_empty()) => {}
            None => return Err(Failure::Refused(format!("the Broker has no plan {plan:?}"))),
        }
        Ok(inputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_is_sent_again_does_not_adopt_a_longer_list() {
        let given = MayDestroy {
            id: "uid/2".to_owned(),
            in_advance: false,
        };
        let mut record = Record::default();
        for refused in [&["disk"][..], &["disk", "backup"]] {
            record.setback = Some(Setback::WouldDestroy {
                words: String::new(),
                addresses: refused.iter().map(|it| (*it).to_owned()).collect(),
                inputs: Inputs::default(),
            });
            let consent = record.take_consent(&given, &Inputs::default());
            assert!(matches!(consent, Consent::Only(it) if it.iter().eq(["disk"])));
        }
    }
}
