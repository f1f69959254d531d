//! An honest model of a broker, written from the OSB specification. It shares no code with the server.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tokio::time::Instant;

pub const POLLING_LIMIT_SECONDS: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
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
}

/// How the broker carries out a change.
#[derive(Clone, Copy, Debug)]
pub enum Manner {
    AtOnce,
    Slowly { ends: Instant, fails: bool },
}

/// What a DELETE meets while the create is still running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    Refuses,
    Cancels,
    /// Answers 410, and goes on creating.
    Denies,
}

/// The ways in which working brokers differ.
#[derive(Clone, Copy, Debug)]
pub struct Temper {
    pub is_retrievable: bool,
    pub shows_credentials_once: bool,
    pub calls_replays_conflicts: bool,
    pub interruption: Interruption,
    /// Against the specification, but common.
    pub answers_unknown_deletes_with_200: bool,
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
    pub temper: Temper,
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
    pub fn new(temper: Temper) -> Self {
        Self {
            temper,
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
            "instances_retrievable": self.temper.is_retrievable,
            "bindings_retrievable": self.temper.is_retrievable,
            "plans": [plan("small"), plan("large")],
        }]})
    }

    pub fn is_idle(&mut self) -> bool {
        self.catch_up();
        self.resources
            .values()
            .all(|resource| resource.work.is_none())
    }

    pub fn has_deleted(&self, id: &str) -> bool {
        self.deleted.contains(id)
    }

    pub fn answer(&mut self, call: &Call, manner: Manner) -> Reply {
        self.catch_up();
        let Some(resource) = self.resources.get(&call.id) else {
            return self.answer_about_nothing(call, manner);
        };
        let working_on = resource.work.as_ref().map(|work| &work.call);
        let is_repeat = working_on.is_some_and(|it| (it.verb, &it.body) == (call.verb, &call.body));
        match (call.verb, working_on.map(|it| it.verb)) {
            (Verb::Poll, Some(_)) => (200, json!({"state": "in progress"})),
            (Verb::Poll, None) if resource.last_failed => (200, json!({"state": "failed"})),
            (Verb::Poll, None) => (200, json!({"state": "succeeded"})),
            (Verb::Fetch, _) if !resource.is_usable || !self.temper.is_retrievable => bare(404),
            (Verb::Fetch, None) => (200, self.show(&call.id)),
            _ if is_repeat => bare(202),
            (Verb::Delete, Some(Verb::Create)) => match self.temper.interruption {
                Interruption::Refuses => busy(),
                Interruption::Cancels => self.start(call, Manner::AtOnce),
                Interruption::Denies => bare(410),
            },
            (_, Some(_)) => busy(),
            (Verb::Create, None) if !resource.is_usable || self.temper.calls_replays_conflicts => {
                bare(409)
            }
            (Verb::Create, None) => (200, self.show(&call.id)),
            (Verb::Update, None) if !resource.is_usable => bare(400),
            (Verb::Update | Verb::Delete, None) => self.start(call, manner),
        }
    }

    fn answer_about_nothing(&mut self, call: &Call, manner: Manner) -> Reply {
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
                let must_be_quick = call.parent.is_some() && !self.temper.is_retrievable;
                self.start(
                    call,
                    if must_be_quick {
                        Manner::AtOnce
                    } else {
                        manner
                    },
                )
            }
            (Verb::Delete, _) if self.temper.answers_unknown_deletes_with_200 => bare(200),
            (Verb::Delete, _) => bare(410),
            (Verb::Poll, _) if self.deleted.contains(&call.id) => bare(410),
            _ => bare(404),
        }
    }

    fn start(&mut self, call: &Call, manner: Manner) -> Reply {
        if let Manner::Slowly { ends, fails } = manner {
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
            let goes = |id: &String, it: &mut Resource| {
                *id == call.id || it.parent.as_ref() == Some(&call.id)
            };
            self.deleted
                .extend(self.resources.extract_if(.., goes).map(|(id, _)| id));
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

    pub fn catch_up(&mut self) {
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
        let only_once = self.temper.shows_credentials_once;
        let resource = self.resource(id);
        if resource.parent.is_none() {
            json!({"plan_id": resource.plan_id, "parameters": resource.parameters})
        } else if std::mem::replace(&mut resource.was_shown, true) && only_once {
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
