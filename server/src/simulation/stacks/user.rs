//! A user of one Stack, who changes, upgrades, rolls back and deletes it, and meddles with its children.

use fastrand::Rng;
use serde_json::{Value, json};
use sutler_api::Blueprint;

use super::{
    blueprint::{self, PARAMETERS, VERSIONS},
    changes::parent,
    status::name_holders,
};
use crate::{
    core::admission::DeleteOptions,
    simulation::{
        client::{Change, Client},
        instances::PLANS,
        objects::{BINDING, INSTANCE, STACK, is, is_deleting, is_healthy, is_paused, list, name},
        scenario::User,
    },
};

const NAME: &str = "eu";
const MOST_REFUSED_FAMILIES: usize = 20;

pub struct StackUser {
    client: Client,
    rng: Rng,
    /// The names of the Blueprints' family, in the order of `VERSIONS`.
    versions: Vec<String>,
}

impl User for StackUser {
    /// To free the children's names and end a failed deletion, to deploy, and then to run each owed plan.
    const REPAIRS: usize = 3 + PARAMETERS.len();

    async fn start(client: Client, mut rng: Rng) -> Self {
        for attempt in 0..MOST_REFUSED_FAMILIES {
            if let Some(versions) = write_blueprints(&client, &mut rng, attempt).await {
                return Self {
                    client,
                    rng,
                    versions,
                };
            }
        }
        panic!("admission refuses every generated Blueprint");
    }

    async fn act(&mut self) {
        let Some(stack) = self.client.get(STACK, NAME) else {
            return self.install().await;
        };
        let client = &self.client;
        match self.rng.u8(..24) {
            0..12 if is_paused(&stack) => client.pause(&stack, false).await,
            0 => client.pause(&stack, true).await,
            1 => {
                let options = DeleteOptions {
                    force: self.rng.u8(..4) == 0,
                    skip_cleanup: self.rng.u8(..4) == 0,
                    ..DeleteOptions::default()
                };
                client.delete(&stack, options).await;
            }
            2 => {
                let children = client.list(&[INSTANCE, BINDING, STACK]);
                let options = DeleteOptions {
                    cascade: true,
                    ..DeleteOptions::default()
                };
                let child = self.rng.choice(children).unwrap();
                client.delete(&child, options).await;
            }
            3..6 => {
                if let Some(binding) = client.list(&[BINDING]).first() {
                    client.ask_again(binding).await;
                }
            }
            6 | 7 => {
                client.change(&stack, Change::CancelPlan).await;
            }
            8 | 9 => {
                client
                    .edit(&stack, json!({"blueprint": self.versions[1]}))
                    .await;
            }
            10 | 11 => {
                let generation = self
                    .rng
                    .u64(1..=stack["metadata"]["generation"].as_u64().unwrap().min(3));
                client.change(&stack, Change::Rollback(generation)).await;
            }
            12..16 => {
                let plans = client.world.lock().stacks.blueprint_of(&stack).plan_names();
                let plan = self.rng.choice(plans).filter(|_| self.rng.bool());
                self.trigger(&stack, plan.unwrap_or("deploy")).await;
            }
            _ => {
                let parameter = PARAMETERS[self.rng.usize(..PARAMETERS.len())];
                let value = self.draw_parameters()[parameter].take();
                let spec = json!({"parameters": {parameter: value}});
                self.client.edit(&stack, spec).await;
            }
        }
    }

    async fn repair(&mut self) {
        let strays: Vec<_> = {
            let objects = &self.client.world.lock().objects;
            let named = json!({"metadata": {"name": NAME}});
            name_holders(objects, &named).cloned().collect()
        };
        for stray in &strays {
            let options = DeleteOptions {
                cascade: true,
                ..DeleteOptions::default()
            };
            self.client.delete(stray, options).await;
        }
        for stack in self.client.list(&[STACK]) {
            let (unhealthy, can_deploy) = {
                let world = self.client.world.lock();
                let is_child = |it: &&Value| parent(&world.objects, it) == Some(&stack);
                let unhealthy: Vec<_> = world
                    .objects
                    .unhealthy()
                    .filter(is_child)
                    .cloned()
                    .collect();
                (
                    unhealthy,
                    !world.stacks.blueprint_of(&stack).contradicts_itself(),
                )
            };
            // No plan will retry these.
            for child in &unhealthy {
                if !can_deploy || list(&stack["status"]["retained"]).contains(&name(child).into()) {
                    self.client.ask_again(child).await;
                }
            }
            let has_unhealthy_child = !unhealthy.is_empty();
            if is_deleting(&stack) {
                self.trigger(&stack, "cleanup").await;
            } else if !is_healthy(&stack) || has_unhealthy_child {
                self.repair_stack(&stack, has_unhealthy_child).await;
            }
        }
    }

    async fn delete_all(&mut self) {
        if let Some(stack) = self.client.get(STACK, NAME) {
            self.client.delete(&stack, DeleteOptions::default()).await;
        }
    }
}

impl StackUser {
    /// Now and then, someone has first taken the name of a child.
    async fn install(&mut self) {
        if self.rng.u8(..12) == 0 && self.client.get(INSTANCE, "eu-db").is_none() {
            let owner = format!("stranger#{}", self.rng.u32(..));
            let spec = json!({"class": "kv", "plan": "small", "parameters": {"owner": owner}});
            self.client.create(INSTANCE, "eu-db", spec).await;
        }
        let spec = json!({"blueprint": self.versions[0], "parameters": self.draw_parameters()});
        self.client.create(STACK, NAME, spec).await;
    }

    fn draw_parameters(&mut self) -> Value {
        json!({
            "size": self.rng.u8(..3),
            "plan": PLANS[self.rng.usize(..2)],
            "token": format!("token-{}", self.rng.u8(..)),
            "cache": self.rng.bool(),
        })
    }

    async fn trigger(&mut self, stack: &Value, plan: &str) {
        let execution = json!({"planName": plan, "uid": self.rng.u64(..).to_string()});
        self.client
            .edit(stack, json!({"planExecution": execution}))
            .await;
    }

    /// Runs `deploy` for missing and failed children, and otherwise the plan that the status names.
    async fn repair_stack(&mut self, stack: &Value, has_unhealthy_child: bool) {
        if is(stack, "Reconciling") {
            self.client.change(stack, Change::CancelPlan).await;
        }
        let plans = self
            .client
            .world
            .lock()
            .stacks
            .blueprint_of(stack)
            .plan_names();
        let conditions = stack["status"]["conditions"].to_string();
        let named = plans
            .into_iter()
            .find(|plan| conditions.contains(&format!("plan {plan} ")));
        let plan = named.filter(|_| is(stack, "Ready") && !has_unhealthy_child);
        self.trigger(stack, plan.unwrap_or("deploy")).await;
    }
}

/// Gives the names of the versions to install, unless admission refuses any Blueprint.
async fn write_blueprints(client: &Client, rng: &mut Rng, attempt: usize) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for blueprint in blueprint::generate(rng, attempt) {
        let (name, patch) = (blueprint.name(), json!({"spec": blueprint.spec()}));
        if !client.write::<Blueprint>(&name, Change::Patch(patch)).await {
            assert!(
                blueprint.is_dubious(),
                "{:?}",
                client.world.lock().trace.last()
            );
            return None;
        }
        client
            .world
            .lock()
            .stacks
            .blueprints
            .insert(name.clone(), blueprint);
        names.push(name);
    }
    Some(names.split_off(names.len() - VERSIONS.len()))
}
