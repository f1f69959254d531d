//! An honest model of a broker, written from the OSB specification. It shares no code with the server.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::Instant;

pub const POLLING_LIMIT_SECONDS: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Create,
    Update,
    Delete,
    Poll,
    Fetch,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// Of the binding if the call is about one, else of the instance.
    pub id: String,
    /// A binding's instance.
    pub parent: Option<String>,
    pub body: Value,
    /// The `plan_id` in the query.
    pub plan_hint: Option<String>,
    pub sent_at: Instant,
}

/// How the broker carries out a change.
#[derive(Clone, Copy, Debug)]
pub enum Timing {
    AtOnce,
    Slowly { ends: Instant, fails: bool },
}

/// What a DELETE meets while the create is still running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeleteDuringCreate {
    Refuses,
    Cancels,
    /// Answers 410, and goes on creating.
    Denies,
}

/// The ways in which working brokers differ.
#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub is_retrievable: bool,
    pub shows_credentials_once: bool,
    pub calls_replays_conflicts: bool,
    pub delete_during_create: DeleteDuringCreate,
    /// Against the specification, but common.
    pub answers_unknown_deletes_with_200: bool,
    /// Shows a parameter that nobody sent, and `tier` in lower case. Neither is drift.
    pub normalises_parameters: bool,
    /// As Cloud Foundry's cloud-service-broker: refuses an update that lacks the plan or names the create-only
    /// parameter `owner`, and answers 404 to a fetch that names another plan.
    pub is_strict: bool,
}

impl Habits {
    pub fn draw(rng: &mut Rng) -> Self {
        let reactions = [
            DeleteDuringCreate::Refuses,
            DeleteDuringCreate::Cancels,
            DeleteDuringCreate::Denies,
        ];
        Self {
            is_retrievable: rng.u8(..3) > 0,
            shows_credentials_once: rng.u8(..3) == 0,
            calls_replays_conflicts: rng.u8(..4) == 0,
            delete_during_create: reactions[rng.usize(..3)],
            answers_unknown_deletes_with_200: rng.u8(..4) == 0,
            normalises_parameters: rng.bool(),
            is_strict: rng.u8(..3) == 0,
        }
    }
}

struct Work {
    call: Call,
    ends: Instant,
    fails: bool,
}

pub struct Resource {
    pub parent: Option<String>,
    pub plan_id: Value,
    pub parameters: Value,
    /// False while it is being created, and after that failed.
    pub is_usable: bool,
    was_shown: bool,
    last_failed: bool,
    work: Option<Work>,
}

pub struct Broker {
    pub habits: Habits,
    pub resources: BTreeMap<String, Resource>,
    deleted: BTreeSet<String>,
}

type Reply = (u16, Value);

pub fn password_for(binding_id: &str) -> String {
    format!("password-of-{binding_id}")
}

pub fn busy() -> Reply {
    (422, json!({"error": "ConcurrencyError"}))
}

fn bare(status: u16) -> Reply {
    (status, json!({}))
}

impl Broker {
    pub fn new(habits: Habits) -> Self {
        Self {
            habits,
            resources: BTreeMap::new(),
            deleted: BTreeSet::new(),
        }
    }

    pub fn catalog(&self) -> Value {
        let plan = |name: &str| {
            json!({"id": name, "name": name, "description": name, "binding_rotatable": name == "small",
                   "maximum_polling_duration": POLLING_LIMIT_SECONDS})
        };
        json!({"services": [{
            "id": "kv", "name": "kv", "description": "kv", "bindable": true, "plan_updateable": true,
            "metadata": {"shareable": true},
            "instances_retrievable": self.habits.is_retrievable,
            "bindings_retrievable": self.habits.is_retrievable,
            "plans": [plan("small"), plan("large")],
        }]})
    }

    pub fn is_idle(&mut self) -> bool {
        self.finish_due_work();
        self.resources
            .values()
            .all(|resource| resource.work.is_none())
    }

    pub fn has_deleted(&self, id: &str) -> bool {
        self.deleted.contains(id)
    }

    /// Makes an instance or binding as another platform would have, long ago.
    pub fn add(&mut self, id: &str, parent: Option<&str>, plan_id: &str, parameters: Value) {
        let resource = Resource {
            parent: parent.map(str::to_owned),
            plan_id: plan_id.into(),
            parameters,
            is_usable: true,
            was_shown: true,
            last_failed: false,
            work: None,
        };
        self.resources.insert(id.to_owned(), resource);
    }

    /// Removes a binding, or an instance with its bindings, and gives their ids.
    pub fn remove(&mut self, id: &str) -> Vec<String> {
        let goes =
            |held: &String, it: &mut Resource| held == id || it.parent.as_deref() == Some(id);
        let removed: Vec<_> = self
            .resources
            .extract_if(.., goes)
            .map(|(id, _)| id)
            .collect();
        self.deleted.extend(removed.iter().cloned());
        removed
    }

    pub fn answer(&mut self, call: &Call, timing: Timing) -> Reply {
        self.finish_due_work();
        let Some(resource) = self.resources.get(&call.id) else {
            return self.answer_about_unknown_id(call, timing);
        };
        let working_on = resource.work.as_ref().map(|work| &work.call);
        let is_repeat = working_on.is_some_and(|it| (it.verb, &it.body) == (call.verb, &call.body));
        let is_stale = (call.plan_hint.as_ref())
            .is_some_and(|hint| call.parent.is_none() && resource.plan_id != **hint);
        let is_odd_update =
            call.body["plan_id"].is_null() || !call.body["parameters"]["owner"].is_null();
        match (call.verb, working_on.map(|it| it.verb)) {
            (Verb::Fetch, _) if self.habits.is_strict && is_stale => bare(404),
            (Verb::Update, _) if self.habits.is_strict && is_odd_update => bare(400),
            (Verb::Poll, Some(_)) => (200, json!({"state": "in progress"})),
            (Verb::Poll, None) if resource.last_failed => (200, json!({"state": "failed"})),
            (Verb::Poll, None) => (200, json!({"state": "succeeded"})),
            (Verb::Fetch, _) if !resource.is_usable || !self.habits.is_retrievable => bare(404),
            (Verb::Fetch, None) => (200, self.show(&call.id)),
            _ if is_repeat => bare(202),
            (Verb::Delete, Some(Verb::Create)) => match self.habits.delete_during_create {
                DeleteDuringCreate::Refuses => busy(),
                DeleteDuringCreate::Cancels => self.start(call, Timing::AtOnce),
                DeleteDuringCreate::Denies => bare(410),
            },
            (_, Some(_)) => busy(),
            (Verb::Create, None) if !resource.is_usable || self.habits.calls_replays_conflicts => {
                bare(409)
            }
            (Verb::Create, None) => (200, self.show(&call.id)),
            (Verb::Update, None) if !resource.is_usable => bare(400),
            (Verb::Update | Verb::Delete, None) => self.start(call, timing),
        }
    }

    fn answer_about_unknown_id(&mut self, call: &Call, timing: Timing) -> Reply {
        let parent = call.parent.as_ref().map(|id| self.resources.get(id));
        match (call.verb, parent) {
            (Verb::Create, Some(Some(instance))) if instance.work.is_some() => busy(),
            (Verb::Create, Some(None)) => bare(400),
            (Verb::Create, _) => {
                let resource = Resource {
                    parent: call.parent.clone(),
                    plan_id: call.body["plan_id"].clone(),
                    parameters: call.body["parameters"].clone(),
                    is_usable: false,
                    was_shown: false,
                    last_failed: false,
                    work: None,
                };
                self.resources.insert(call.id.clone(), resource);
                // Only a broker whose bindings can be fetched may bind slowly.
                let must_be_quick = call.parent.is_some() && !self.habits.is_retrievable;
                self.start(
                    call,
                    if must_be_quick {
                        Timing::AtOnce
                    } else {
                        timing
                    },
                )
            }
            (Verb::Delete, _) if self.habits.answers_unknown_deletes_with_200 => bare(200),
            (Verb::Delete, _) => bare(410),
            (Verb::Poll, _) if self.deleted.contains(&call.id) => bare(410),
            _ => bare(404),
        }
    }

    fn start(&mut self, call: &Call, timing: Timing) -> Reply {
        if let Timing::Slowly { ends, fails } = timing {
            let work = Work {
                call: call.clone(),
                ends,
                fails,
            };
            self.resource(&call.id).work = Some(work);
            return (202, json!({"operation": "step 1/1"}));
        }
        self.carry_out(call);
        match call.verb {
            Verb::Create => (201, self.show(&call.id)),
            _ => bare(200),
        }
    }

    fn carry_out(&mut self, call: &Call) {
        if call.verb == Verb::Delete {
            self.remove(&call.id);
            return;
        }
        let resource = self.resource(&call.id);
        (resource.is_usable, resource.last_failed) = (true, false);
        if let Some(plan_id) = call.body.get("plan_id") {
            resource.plan_id = plan_id.clone();
        }
        if let Some(parameters) = call.body.get("parameters") {
            json_patch::merge(&mut resource.parameters, parameters);
        }
    }

    pub fn finish_due_work(&mut self) {
        let is_over = |work: &mut Work| work.ends <= Instant::now();
        while let Some(work) = self
            .resources
            .values_mut()
            .find_map(|it| it.work.take_if(is_over))
        {
            if work.fails {
                self.resource(&work.call.id).last_failed = true;
            } else {
                self.carry_out(&work.call);
            }
        }
    }

    fn show(&mut self, id: &str) -> Value {
        let habits = self.habits;
        let resource = self.resource(id);
        if resource.parent.is_none() {
            let mut parameters = resource.parameters.clone();
            if habits.normalises_parameters {
                parameters["region"] = "default".into();
                parameters["tier"] = parameters["tier"].as_str().map(str::to_lowercase).into();
            }
            json!({"plan_id": resource.plan_id, "parameters": parameters})
        } else if std::mem::replace(&mut resource.was_shown, true) && habits.shows_credentials_once
        {
            json!({})
        } else {
            json!({"credentials": {"password": password_for(id)}})
        }
    }

    fn resource(&mut self, id: &str) -> &mut Resource {
        self.resources
            .get_mut(id)
            .expect("callers have looked it up")
    }
}
