//! The well-behaved broker: what it holds, and how Open Service Broker 2.17 has it answer.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::call::{Call, Kind};

/// How the broker answers the five calls that change something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Sync,
    /// 202; the first poll says `in progress` and the next `succeeded`.
    Async,
    /// 202; polls say `in progress` until the mode changes.
    Stuck,
}

/// Class `kv` (updatable, bindable, all of it fetchable) with plans `small` and `large`, both
/// rotatable and without schemas. Each id is the name and `-id`.
pub fn default_catalog() -> Value {
    let plan = |name: &str, free: bool| {
        json!({
            "id": format!("{name}-id"), "name": name, "description": format!("A {name} bucket"),
            "free": free, "binding_rotatable": true,
        })
    };
    json!({"services": [{
        "id": "kv-id", "name": "kv", "description": "Key-value buckets",
        "bindable": true, "plan_updateable": true,
        "instances_retrievable": true, "bindings_retrievable": true,
        "plans": [plan("small", true), plan("large", false)],
    }]})
}

pub(super) type Outcome = (u16, Value);

/// Accepted work. A create shows in the ledger at once, since it is owed a DELETE from then on;
/// other work shows when it ends.
struct Operation {
    call: Call,
    polled: bool,
}

pub(super) struct Ledger {
    pub catalog: Value,
    pub mode: Mode,
    /// Each as a fetch shows it, by id.
    pub instances: BTreeMap<String, Value>,
    pub bindings: BTreeMap<String, Value>,
    /// What binds give, in place of credentials made from the binding's id.
    pub bind_result: Option<Value>,
    operations: HashMap<String, Operation>,
}

impl Ledger {
    pub(super) fn new() -> Self {
        Self {
            catalog: default_catalog(),
            mode: Mode::Sync,
            instances: BTreeMap::new(),
            bindings: BTreeMap::new(),
            bind_result: None,
            operations: HashMap::new(),
        }
    }

    pub(super) fn answer(&mut self, call: &Call) -> Outcome {
        match call.kind {
            Kind::Catalog => (200, self.catalog.clone()),
            Kind::Provision if call.body["plan_id"].is_null() => {
                (400, json!({"description": "plan_id is required"}))
            }
            Kind::Provision | Kind::Update | Kind::Deprovision | Kind::Bind | Kind::Unbind
                if self.mode != Mode::Sync && !call.query.contains_key("accepts_incomplete") =>
            {
                (422, json!({"error": "AsyncRequired"}))
            }
            Kind::Provision => self.create(call, instance_from(call)),
            Kind::Bind if !self.instances.contains_key(&call.instance_id) => missing(404),
            Kind::Bind => self.create(call, self.binding_from(call)),
            Kind::Update => self.change(call, 404),
            Kind::Deprovision | Kind::Unbind => self.change(call, 410),
            Kind::FetchInstance | Kind::FetchBinding => self.fetch(call),
            Kind::PollInstance | Kind::PollBinding => self.poll(call),
            Kind::Other => missing(404),
        }
    }

    /// Answers as if the broker were in that mode.
    pub(super) fn answer_in(&mut self, mode: Mode, call: &Call) -> Outcome {
        let usual = std::mem::replace(&mut self.mode, mode);
        let outcome = self.answer(call);
        self.mode = usual;
        outcome
    }

    pub(super) fn holds(&mut self, call: &Call) -> bool {
        self.records(call).contains_key(call.id())
    }

    fn records(&mut self, call: &Call) -> &mut BTreeMap<String, Value> {
        if call.binding_id.is_empty() {
            &mut self.instances
        } else {
            &mut self.bindings
        }
    }

    pub(super) fn running(&self, call: &Call) -> Option<Kind> {
        self.operations
            .get(call.id())
            .map(|operation| operation.call.kind)
    }

    fn binding_from(&self, call: &Call) -> Value {
        let id = &call.binding_id;
        let uri = format!("kv://{}", call.instance_id);
        let usual = json!({"credentials": {"uri": uri, "password": format!("password-{id}")}});
        let mut binding = self.bind_result.clone().unwrap_or(usual);
        binding["instance_id"] = json!(call.instance_id);
        binding["parameters"] = parameters(call);
        binding
    }

    fn create(&mut self, call: &Call, record: Value) -> Outcome {
        let same = |it: &Value| {
            ["plan_id", "parameters"]
                .iter()
                .all(|key| it[key] == record[key])
        };
        match self.records(call).get(call.id()).cloned() {
            Some(held) if !same(&held) => (409, json!({"description": "it exists, differently"})),
            Some(_) if self.running(call) == Some(call.kind) => accepted(call),
            Some(held) => (200, held),
            None => {
                self.records(call).insert(call.id().into(), record.clone());
                self.begin(call, (201, record))
            }
        }
    }

    fn change(&mut self, call: &Call, status_if_absent: u16) -> Outcome {
        if !self.holds(call) {
            return missing(status_if_absent);
        }
        match self.running(call) {
            Some(kind) if kind == call.kind => accepted(call),
            Some(_) if call.kind == Kind::Update => busy(),
            _ => self.begin(call, (200, json!({}))),
        }
    }

    fn begin(&mut self, call: &Call, when_done: Outcome) -> Outcome {
        if self.mode == Mode::Sync {
            self.finish(call);
            return when_done;
        }
        self.operations.insert(
            call.id().into(),
            Operation {
                call: call.clone(),
                polled: false,
            },
        );
        accepted(call)
    }

    fn finish(&mut self, call: &Call) {
        self.operations.remove(call.id());
        if call.method == "DELETE" {
            self.records(call).remove(call.id());
        } else if call.kind == Kind::Update {
            self.apply_update(call);
        }
    }

    pub(super) fn apply_update(&mut self, call: &Call) {
        if let Some(instance) = self.instances.get_mut(call.id()) {
            for field in ["plan_id", "maintenance_info"] {
                if let Some(value) = call.body.get(field) {
                    instance[field] = value.clone();
                }
            }
            for (key, value) in call.body["parameters"].as_object().into_iter().flatten() {
                instance["parameters"][key] = value.clone();
            }
        }
    }

    fn fetch(&mut self, call: &Call) -> Outcome {
        match (self.running(call), self.records(call).get(call.id())) {
            (Some(Kind::Provision | Kind::Bind), _) | (_, None) => missing(404),
            (Some(Kind::Update), _) => busy(),
            (_, Some(record)) => (200, record.clone()),
        }
    }

    fn poll(&mut self, call: &Call) -> Outcome {
        if let Some(operation) = self.operations.get_mut(call.id()) {
            if !std::mem::replace(&mut operation.polled, true) || self.mode == Mode::Stuck {
                return (
                    200,
                    json!({"state": "in progress", "description": "40% done"}),
                );
            }
            let started_by = operation.call.clone();
            self.finish(&started_by);
        } else if !self.holds(call) {
            return missing(410);
        }
        (200, json!({"state": "succeeded"}))
    }
}

fn instance_from(call: &Call) -> Value {
    let mut instance = json!({
        "service_id": call.body["service_id"], "plan_id": call.body["plan_id"],
        "parameters": parameters(call),
        "dashboard_url": format!("https://dashboard.example.com/{}", call.instance_id),
    });
    if let Some(info) = call.body.get("maintenance_info") {
        instance["maintenance_info"] = info.clone();
    }
    instance
}

fn parameters(call: &Call) -> Value {
    call.body
        .get("parameters")
        .cloned()
        .unwrap_or_else(|| json!({}))
}

fn accepted(call: &Call) -> Outcome {
    (202, json!({"operation": format!("{:?}", call.kind)}))
}

fn busy() -> Outcome {
    (422, json!({"error": "ConcurrencyError"}))
}

fn missing(status: u16) -> Outcome {
    (status, json!({}))
}
