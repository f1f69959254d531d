//! The habits of brokers that people really run, laid over the ledger's good behaviour.
//!
//! They were read from cloudfoundry/cloud-service-broker 759f73e (`brokerapi/broker/`, with the
//! handlers of cloudfoundry/brokerapi that turn its errors into statuses), and from
//! spring-cloud/spring-cloud-open-service-broker a58a0ee (its controllers and exception handler).

use serde_json::{Value, json};

use super::{
    call::{Call, Kind},
    ledger::{Ledger, Mode, Outcome},
};

/// The parameter that cloud-service-broker takes only with a provision.
pub const CREATE_ONLY: &str = "location";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// As the specification has it.
    Textbook,
    CloudServiceBroker,
    Spring,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Textbook, Self::CloudServiceBroker, Self::Spring];

    /// The one that `SUTLER_TEST_DIALECT` names, so that a lane can run the same tests in each.
    pub(super) fn from_environment() -> Self {
        match std::env::var("SUTLER_TEST_DIALECT").as_deref() {
            Err(_) => Self::Textbook,
            Ok("cloud-service-broker") => Self::CloudServiceBroker,
            Ok("spring") => Self::Spring,
            Ok(other) => panic!("no broker dialect is named {other:?}"),
        }
    }

    pub(super) fn answer(self, ledger: &mut Ledger, call: &Call) -> Outcome {
        match self {
            Self::Textbook => ledger.answer(call),
            Self::CloudServiceBroker => cloud_service_broker(ledger, call),
            Self::Spring => spring(ledger, call),
        }
    }
}

fn cloud_service_broker(ledger: &mut Ledger, call: &Call) -> Outcome {
    let instance = ledger.instances.get(&call.instance_id).cloned();
    let (exists, plan) = (ledger.holds(call), named_plan(ledger, call));
    // A plan's version is that of OpenTofu, which does not touch an older state until it is upgraded.
    let is_outdated = (instance.as_ref().and_then(version))
        .zip(plan.as_ref().and_then(version))
        .is_some_and(|(has, offered)| has != offered);
    let has_stale_hint = call.query.get("plan_id").is_some_and(|hint| {
        instance
            .as_ref()
            .is_some_and(|instance| instance["plan_id"] != *hint)
    });
    match (call.kind, plan) {
        (Kind::Provision | Kind::Bind, None) => refusal(400, "no such plan in the catalog"),
        (Kind::Provision | Kind::Bind, _) if exists => (409, json!({})),
        (Kind::Bind, _) if instance.is_none() => refusal(500, "cannot read the instance"),
        (Kind::Update | Kind::Deprovision | Kind::Unbind, _) if !exists => (410, json!({})),
        (Kind::Deprovision, _) if ledger.running(call) == Some(Kind::Provision) => {
            (422, json!({"error": "ConcurrencyError"}))
        }
        (Kind::Update | Kind::Deprovision | Kind::Unbind, None) => refusal(500, "no such plan"),
        (Kind::Bind | Kind::Unbind | Kind::Deprovision, _) if is_outdated => {
            refusal(500, "the state is of an older OpenTofu, so upgrade first")
        }
        (Kind::Update, _) if call.body["parameters"].get(CREATE_ONLY).is_some() => {
            refusal(400, "a parameter cannot be updated")
        }
        // The reason is wrapped on its way out, and so loses its 422 and its error code.
        (Kind::Update, Some(plan)) if let Some(why) = version_fault(&call.body, &plan) => {
            refusal(500, why)
        }
        (Kind::Update, Some(plan)) => {
            // It is recorded on acceptance, whatever becomes of the work.
            ledger.apply_update(call);
            if version(&plan).is_none() {
                ledger.instances.entry(call.id().into()).and_modify(|it| {
                    json_patch::merge(it, &json!({"maintenance_info": null}));
                });
            }
            in_background(ledger, call)
        }
        (Kind::Provision | Kind::Deprovision, _) => in_background(ledger, call),
        (Kind::Bind | Kind::Unbind, _) => ledger.answer_in(Mode::Sync, call),
        (Kind::PollBinding, _) => (422, json!({"error": "AsyncRequired"})),
        (Kind::FetchInstance | Kind::FetchBinding, _) if has_stale_hint => {
            refusal(404, "not found")
        }
        (Kind::FetchInstance | Kind::FetchBinding, _) => match ledger.answer(call) {
            (200, mut shown) => {
                let left_out =
                    json!({"credentials": null, "dashboard_url": null, "maintenance_info": null});
                json_patch::merge(&mut shown, &left_out);
                (200, shown)
            }
            (422, _) => refusal(422, "ConcurrencyError"),
            other => other,
        },
        _ => ledger.answer(call),
    }
}

/// An update is either a change on the plan's version, or an upgrade to it and nothing else.
fn version_fault(update: &Value, plan: &Value) -> Option<&'static str> {
    let previous = &update["previous_values"];
    let (asked, had, offered) = (version(update), version(previous), version(plan));
    let changes_more = update["plan_id"] != previous["plan_id"]
        || (update["parameters"].as_object()).is_some_and(|it| !it.is_empty());
    if asked != offered && (asked.is_some() || had != offered) {
        Some("the maintenance_info is not the catalog's")
    } else {
        (changes_more && had != offered).then_some("it takes no update before its upgrade")
    }
}

fn in_background(ledger: &mut Ledger, call: &Call) -> Outcome {
    match ledger.mode {
        Mode::Sync => ledger.answer_in(Mode::Async, call),
        _ => ledger.answer(call),
    }
}

fn spring(ledger: &mut Ledger, call: &Call) -> Outcome {
    let (exists, running) = (ledger.holds(call), ledger.running(call));
    match call.kind {
        Kind::Provision | Kind::Deprovision | Kind::Bind | Kind::Unbind
            if named_plan(ledger, call).is_none() =>
        {
            refusal(400, "no such plan")
        }
        Kind::Update | Kind::Bind | Kind::Unbind
            if !ledger.instances.contains_key(&call.instance_id) =>
        {
            refusal(422, "no such instance")
        }
        Kind::PollInstance if !exists => refusal(400, "no such instance"),
        Kind::PollBinding if !exists => refusal(422, "no such binding"),
        Kind::PollInstance | Kind::PollBinding => match ledger.answer(call) {
            (_, succeeded) if !ledger.holds(call) => (410, succeeded),
            outcome => outcome,
        },
        Kind::FetchInstance | Kind::FetchBinding if running.is_some() => {
            refusal(404, "an operation is in progress")
        }
        _ => ledger.answer(call),
    }
}

/// The catalog's plan with the id that the call gives, in its body or else its query.
fn named_plan(ledger: &Ledger, call: &Call) -> Option<Value> {
    let in_query = || call.query.get("plan_id").map(String::as_str);
    let id = call.body["plan_id"].as_str().or_else(in_query)?;
    let services = ledger.catalog["services"].as_array()?.iter();
    let mut plans = services.flat_map(|it| it["plans"].as_array().into_iter().flatten());
    plans.find(|plan| plan["id"] == id).cloned()
}

fn version(part: &Value) -> Option<&str> {
    part["maintenance_info"]["version"].as_str()
}

fn refusal(status: u16, description: &str) -> Outcome {
    (status, json!({"description": description}))
}
