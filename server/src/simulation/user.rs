//! What the user does. Every write goes through admission, which may refuse it.

use std::time::Duration;

use serde_json::{Value, json};
use sutler_api::{
    Broker, ObjectKey, Orphan, Secret, ServiceBinding, ServiceInstance, names::PAUSED_ANNOTATION,
};
use tokio::time::Instant;

use super::{
    history::ROTATION_OVERLAP,
    objects::{BINDING, INSTANCE, ORPHAN, owner, text},
    world::Shared,
};
use crate::{
    core::{
        access::Actor,
        admission::{DeleteOptions, Rules, Writer},
        registry::Registry,
    },
    support::error::Result,
};

const NAMESPACE: &str = "shop";
const INSTANCES: [&str; 2] = ["db", "cache"];
const BINDINGS: [&str; 2] = ["web", "worker"];
const PLANS: [&str; 2] = ["small", "large"];
const PARAMETERS_SECRET: &str = "extra";

pub struct User {
    pub world: Shared,
    pub registry: Registry,
    pub rng: fastrand::Rng,
}

/// What to do to an object.
enum Change {
    /// A merge patch, which makes the object if it is absent.
    Patch(Value),
    Delete(DeleteOptions),
}

impl User {
    pub async fn set_up(&mut self) {
        let limit = self.world.lock().call_limit;
        let spec = json!({"url": "http://broker.invalid", "relistInterval": "0s", "maxConcurrentRequests": limit});
        assert!(
            self.write::<Broker>("acme", Change::Patch(json!({"spec": spec})))
                .await
        );
        self.edit_secret().await;
    }

    pub fn pause_for_thought(&mut self) -> Duration {
        let longest = [1, 300, 3_000, 10_000, 30_000][self.rng.usize(..5)];
        Duration::from_millis(self.rng.u64(1..=longest))
    }

    pub async fn act(&mut self) {
        let (kind, names) = if self.rng.u8(..5) < 3 {
            (INSTANCE, INSTANCES)
        } else {
            (BINDING, BINDINGS)
        };
        // The first names get most of the attention, so that actions on one object overlap.
        let name = names[usize::from(self.rng.u8(..4) == 0)];
        let held = self.world.lock().objects.get(kind, name).cloned();
        let Some(object) = held else {
            return self.create(kind, name).await;
        };
        let is_paused = object["metadata"]["annotations"][PAUSED_ANNOTATION] == "true";
        let (size, plan) = (self.rng.u8(..3), PLANS[self.rng.usize(..2)]);
        match self.rng.u8(..12) {
            0..4 if is_paused => self.pause(&object, false).await,
            0 => self.pause(&object, true).await,
            1 | 2 => {
                let options = DeleteOptions {
                    cascade: self.rng.bool(),
                    force: self.rng.u8(..3) == 0,
                    ..DeleteOptions::default()
                };
                self.delete(&object, options).await;
            }
            3 => self.edit_secret().await,
            4..8 if kind == INSTANCE => {
                self.edit(&object, json!({"parameters": {"size": size}}))
                    .await
            }
            8..11 if kind == INSTANCE => self.edit(&object, json!({"plan": plan})).await,
            _ => self.ask_again(&object).await,
        }
    }

    async fn create(&mut self, kind: &'static str, name: &str) {
        let owner = format!("{name}#{}", self.rng.u32(..));
        let mut spec = match kind {
            INSTANCE => {
                json!({"class": "kv", "plan": PLANS[self.rng.usize(..2)], "parameters": {"owner": owner, "size": 0}})
            }
            _ => json!({
                "instanceRef": {"name": INSTANCES[usize::from(self.rng.u8(..4) == 0)]},
                "parameters": {"owner": owner},
                "rotationOverlap": format!("{}s", ROTATION_OVERLAP.as_secs()),
            }),
        };
        if self.rng.bool() {
            spec["parametersFrom"] = json!([{"secretRef": {"name": PARAMETERS_SECRET}}]);
        }
        self.change(kind, name, Change::Patch(json!({"spec": spec})))
            .await;
    }

    /// Updates or retries an instance; rotates or retries a binding.
    pub async fn ask_again(&self, object: &Value) {
        let counter = if object["kind"] == INSTANCE {
            "updateRequests"
        } else {
            "rotationRequests"
        };
        let raised = object["spec"][counter].as_u64().unwrap_or_default() + 1;
        self.edit(object, json!({counter: raised})).await;
    }

    pub async fn unpause_all(&self) {
        self.world.lock().history.paused.clear();
        for object in self.all(&[INSTANCE, BINDING, ORPHAN]) {
            if object["metadata"]["annotations"][PAUSED_ANNOTATION] == "true" {
                self.pause(&object, false).await;
            }
        }
    }

    pub async fn delete_all(&self) {
        for object in self.all(&[BINDING, INSTANCE]) {
            self.delete(&object, DeleteOptions::default()).await;
        }
    }

    fn all(&self, kinds: &[&'static str]) -> Vec<Value> {
        let world = self.world.lock();
        kinds
            .iter()
            .flat_map(|kind| world.objects.of(kind))
            .cloned()
            .collect()
    }

    async fn edit(&self, object: &Value, spec: Value) {
        self.change_object(object, Change::Patch(json!({"spec": spec})))
            .await;
    }

    async fn edit_secret(&mut self) {
        let values = json!({"values": {"token": format!("token-{}", self.rng.u8(..))}});
        self.write::<Secret>(PARAMETERS_SECRET, Change::Patch(values))
            .await;
    }

    async fn pause(&self, object: &Value, is_paused: bool) {
        self.world.lock().history.paused.remove(owner(object));
        let annotations = json!({PAUSED_ANNOTATION: is_paused.to_string()});
        let patch = Change::Patch(json!({"metadata": {"annotations": annotations}}));
        if self.change_object(object, patch).await && is_paused {
            self.world
                .lock()
                .history
                .paused
                .insert(owner(object).to_owned(), Instant::now());
        }
    }

    async fn delete(&self, object: &Value, options: DeleteOptions) {
        let mut doomed = self.all(&[BINDING]);
        doomed.retain(|it| {
            options.cascade && it["spec"]["instanceRef"]["name"] == object["metadata"]["name"]
        });
        if self.change_object(object, Change::Delete(options)).await {
            let owners = doomed.iter().chain([object]).map(|it| owner(it).to_owned());
            self.world.lock().history.deleted.extend(owners);
        }
    }

    async fn change_object(&self, object: &Value, change: Change) -> bool {
        self.change(
            text(&object["kind"]),
            text(&object["metadata"]["name"]),
            change,
        )
        .await
    }

    async fn change(&self, kind: &str, name: &str, change: Change) -> bool {
        match kind {
            INSTANCE => self.write::<ServiceInstance>(name, change).await,
            BINDING => self.write::<ServiceBinding>(name, change).await,
            _ => self.write::<Orphan>(name, change).await,
        }
    }

    /// Whether admission accepted it.
    async fn write<K: Rules>(&self, name: &str, change: Change) -> bool {
        let key = &ObjectKey::new(
            if K::INFO.is_namespaced() {
                NAMESPACE
            } else {
                ""
            },
            name,
        );
        let work = |writer| apply::<K>(writer, key, &change);
        let outcome = self.registry.transact(&Actor::first_admin(), work).await;
        let asked = match &change {
            Change::Patch(patch) => patch.to_string(),
            Change::Delete(options) => format!("{options:?}"),
        };
        let refusal = outcome
            .as_ref()
            .err()
            .map(|error| format!(" refused: {error}"))
            .unwrap_or_default();
        self.world.lock().log(format_args!(
            "user    {} {name} {asked}{refusal}",
            K::INFO.kind
        ));
        outcome
            .inspect_err(|error| assert!(error.refusal().is_some(), "{error}"))
            .is_ok()
    }
}

async fn apply<K: Rules>(writer: Writer, key: &ObjectKey, change: &Change) -> Result<()> {
    let patch = match change {
        Change::Delete(options) => return writer.delete::<K>(key, *options).await.map(drop),
        Change::Patch(patch) => patch,
    };
    let held = writer.get::<K>(key).await?;
    let absent = || json!({"metadata": {"namespace": key.namespace, "name": key.name}});
    let mut object = held
        .as_ref()
        .map_or_else(absent, |held| held.object.to_value());
    json_patch::merge(&mut object, patch);
    let object = K::from_value(object).unwrap();
    match held {
        Some(_) => writer.update(object).await.map(drop),
        None => writer.create(object).await.map(drop),
    }
}
