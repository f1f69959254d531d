use std::collections::BTreeMap;

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};
use sutler_api::{BlueprintSpec, StackSpec};

use super::{
    parameters::Version,
    table::{Admitted, Present, Request, Start, admit},
};
use crate::{
    properties::seeded,
    support::error::{Refused, Result},
};

const FRESH: &str = "fresh";

fn blueprints() -> BTreeMap<&'static str, BlueprintSpec> {
    let blueprint = |family: &str, version: &str, plans: &[&str], change: Value| {
        let mut parameters = json!({
            "size": {"schema": {"enum": ["small", "large"]}, "default": "small", "trigger": "resize"},
            "copies": {"default": 1, "trigger": "backup"},
            "image": {"trigger": "deploy"},
            "note": {},
            "region": {"required": true, "immutable": true},
            "zone": {"immutable": true, "default": "a"},
            "prefix": {"required": true, "default": ""},
        });
        json_patch::merge(&mut parameters, &change);
        let named = |(name, parameter): (&String, &Value)| {
            let mut parameter = parameter.clone();
            parameter["name"] = name.as_str().into();
            parameter
        };
        let parameters: Value = parameters.as_object().unwrap().iter().map(named).collect();
        let plans = ["deploy", "resize", "backup", "cleanup"]
            .iter()
            .chain(plans);
        let plans: Value = plans.map(|plan| (*plan, json!({}))).collect();
        let spec =
            json!({"family": family, "version": version, "parameters": parameters, "plans": plans});
        serde_json::from_value(spec).unwrap()
    };
    BTreeMap::from([
        ("older", blueprint("shop", "1.2.0", &[], json!({}))),
        ("v1", blueprint("shop", "1.10.0", &["update"], json!({}))),
        (
            "v2",
            blueprint(
                "shop",
                "2.0.0",
                &["update", "upgrade"],
                json!({"note": null, "zone": {"default": "b"}}),
            ),
        ),
        (
            "no-upgrade",
            blueprint(
                "shop",
                "2.1.0",
                &["update"],
                json!({"size": {"default": "large"}}),
            ),
        ),
        ("no-update", blueprint("shop", "2.2.0", &[], json!({}))),
        (
            "frozen",
            blueprint(
                "shop",
                "3.0.0",
                &[],
                json!({"copies": {"immutable": true, "default": 2}}),
            ),
        ),
        ("other", blueprint("blog", "9.0.0", &[], json!({}))),
    ])
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Absent,
    Idle,
    NeverDeployed,
    Running(&'static str),
    Deleting,
    RollingBack,
}

fn stored(state: State) -> Value {
    let plan = if let State::Running(plan) = state {
        plan
    } else {
        "deploy"
    };
    json!({
        "blueprint": "v1",
        "parameters": {"region": "eu", "note": "n"},
        "planExecution": {"planName": plan, "uid": "first"},
        "resolved": {"parameters": {"zone": "a"}},
    })
}

fn write_over(old: Value, state: State, patch: &Value) -> Result<Admitted> {
    let mut new = old.clone();
    if state == State::Absent {
        json_patch::merge(&mut new, &json!({"planExecution": null, "resolved": null}));
    }
    json_patch::merge(&mut new, patch);
    let [old, new]: [StackSpec; 2] = [old, new].map(|it| serde_json::from_value(it).unwrap());
    let blueprints = blueprints();
    let [old, wanted] = [&old, &new].map(|spec| Version {
        spec,
        blueprint: &blueprints[spec.blueprint.as_str()],
    });
    admit(&Request {
        present: (state != State::Absent).then_some(Present {
            version: old,
            running_plan: if let State::Running(plan) = state {
                Some(plan)
            } else {
                None
            },
            is_deployed: state != State::NeverDeployed,
            is_deleting: state == State::Deleting,
        }),
        wanted,
        is_rollback: state == State::RollingBack,
        fresh_uid: FRESH,
    })
}

fn write(state: State, patch: &Value) -> Result<Admitted> {
    write_over(stored(state), state, patch)
}

fn set(parameters: Value) -> Value {
    json!({"parameters": parameters})
}

fn upgrade(blueprint: &str, parameters: Value) -> Value {
    json!({"blueprint": blueprint, "parameters": parameters})
}

fn trigger(plan: &str) -> Value {
    json!({"planExecution": {"planName": plan}})
}

#[test]
fn each_invalid_row_is_refused_with_its_cause() {
    use State::*;
    for (state, patch, words, reason) in [
        (Idle, trigger("bakup"), "\"backup\"", "an unknown plan"),
        (
            Absent,
            trigger("bakup"),
            "\"backup\"",
            "an unknown plan on create",
        ),
        (
            Idle,
            set(json!({"size": "large", "sise": 1})),
            "sise",
            "a known and an unknown parameter",
        ),
        (
            Absent,
            set(json!({"region": null})),
            "region: is required",
            "a missing parameter",
        ),
        (
            Idle,
            set(json!({"size": "huge"})),
            "parameters.size",
            "a broken schema",
        ),
        (Idle, set(json!({"region": "us"})), "immutable", "an edit"),
        (
            Idle,
            set(json!({"zone": "b"})),
            "immutable",
            "an edit over a pinned default",
        ),
        (
            Idle,
            upgrade("frozen", json!({})),
            "copies: is immutable",
            "an upgrade moves it",
        ),
        (
            RollingBack,
            upgrade("older", json!({"region": "us"})),
            "immutable",
            "a rollback moves it",
        ),
        (
            Idle,
            upgrade("other", json!({})),
            "family",
            "another family",
        ),
        (
            Idle,
            upgrade("older", json!({})),
            "lower",
            "1.2.0 is lower than 1.10.0",
        ),
        (
            Idle,
            trigger("cleanup"),
            "only when the Stack is deleted",
            "cleanup on a live Stack",
        ),
        (
            Deleting,
            trigger("backup"),
            "only cleanup",
            "another plan while deleting",
        ),
        (
            Deleting,
            set(json!({"note": "m"})),
            "only cleanup",
            "a change while deleting",
        ),
        (
            Idle,
            json!({"parameters": {"size": "large"}, "planExecution": {"planName": "resize"}}),
            "together",
            "a trigger and a change",
        ),
        (
            Idle,
            json!({"blueprint": "v2", "planExecution": {"uid": "mine"}}),
            "together",
            "a trigger and an upgrade",
        ),
        (
            Idle,
            set(json!({"size": "large", "copies": 2})),
            "\"backup\" and size triggers plan \"resize\"",
            "two triggers",
        ),
        (
            Idle,
            upgrade("v2", json!({"size": "large"})),
            "cannot change in an upgrade",
            "an upgrade and a trigger",
        ),
        (
            Running("resize"),
            upgrade("older", json!({})),
            "lower",
            "a fault comes before a conflict",
        ),
    ] {
        let error = write(state, &patch).expect_err(reason);
        assert_eq!(error.refusal(), Some(Refused::Invalid), "{reason}");
        assert!(error.to_string().contains(words), "{reason}: {error}");
    }
}

#[test]
fn removing_an_immutable_parameter_is_a_change_unless_the_default_is_the_same() {
    for (given, is_accepted) in [("a", true), ("z", false)] {
        let old = json!({"blueprint": "v1", "parameters": {"region": "eu", "zone": given}});
        let outcome = write_over(old, State::Idle, &set(json!({"zone": null})));
        assert_eq!(outcome.is_ok(), is_accepted, "{given}");
    }
}

#[test]
fn a_running_plan_refuses_whatever_would_displace_it() {
    for (running, patch) in [
        ("upgrade", upgrade("v2", json!({}))),
        ("resize", trigger("backup")),
        ("resize", trigger("")),
        ("resize", set(json!({"copies": 2}))),
        ("deploy", set(json!({"note": "m"}))),
    ] {
        let error = write(State::Running(running), &patch).unwrap_err();
        assert_eq!(error.refusal(), Some(Refused::Conflict), "{patch}");
        assert!(error.to_string().contains(running), "{patch}: {error}");
    }
}

#[test]
fn each_accepted_row_starts_its_plan() {
    use {Start::*, State::*};
    let uid = json!({"planExecution": {"uid": "mine"}});
    for (state, patch, plan, uid, start, reason) in [
        (
            Absent,
            json!({}),
            "deploy",
            FRESH,
            ForChange,
            "a create, with \"\" for a required default",
        ),
        (
            Absent,
            trigger("backup"),
            "deploy",
            FRESH,
            ForChange,
            "a create that names a plan",
        ),
        (
            Running("resize"),
            set(json!({"size": "large"})),
            "resize",
            FRESH,
            ForChange,
            "a restart by parameter",
        ),
        (
            Running("backup"),
            uid.clone(),
            "backup",
            "mine",
            OnRequest,
            "a restart by uid",
        ),
        (
            Idle,
            upgrade("v2", json!({})),
            "upgrade",
            FRESH,
            ForChange,
            "an upgrade",
        ),
        (
            Idle,
            upgrade("no-upgrade", json!({})),
            "update",
            FRESH,
            ForChange,
            "no upgrade plan, and a moved default",
        ),
        (
            Idle,
            upgrade("no-update", json!({})),
            "deploy",
            FRESH,
            ForChange,
            "neither plan",
        ),
        (
            NeverDeployed,
            upgrade("v2", json!({})),
            "deploy",
            FRESH,
            ForChange,
            "deploy never completed",
        ),
        (
            Idle,
            upgrade("v2", json!({"image": "i", "prefix": "p"})),
            "upgrade",
            FRESH,
            ForChange,
            "parameters that may come along",
        ),
        (
            RollingBack,
            upgrade("older", json!({"size": "large", "copies": 2})),
            "deploy",
            FRESH,
            ForChange,
            "the one downgrade",
        ),
        (
            RollingBack,
            set(json!({"size": "large"})),
            "resize",
            FRESH,
            ForChange,
            "a rollback within a version",
        ),
        (
            Idle,
            set(json!({"size": "large", "note": "m"})),
            "resize",
            FRESH,
            ForChange,
            "one trigger among the changes",
        ),
        (
            Idle,
            set(json!({"size": "large", "copies": 1})),
            "resize",
            FRESH,
            ForChange,
            "a default spelt out is no change",
        ),
        (
            Idle,
            set(json!({"note": null})),
            "update",
            FRESH,
            ForChange,
            "no trigger",
        ),
        (
            Idle,
            trigger("backup"),
            "backup",
            FRESH,
            OnRequest,
            "a direct trigger",
        ),
        (Idle, uid, "deploy", "mine", OnRequest, "the client's uid"),
        (
            Deleting,
            trigger("cleanup"),
            "cleanup",
            FRESH,
            OnRequest,
            "cleanup while deleting",
        ),
    ] {
        let admitted = write(state, &patch).expect(reason);
        assert_eq!(
            json!(admitted.spec.plan_execution),
            json!({"planName": plan, "uid": uid}),
            "{reason}"
        );
        assert_eq!(admitted.start, Some(start), "{reason}");
    }
}

#[test]
fn anything_else_runs_nothing_and_keeps_the_plan_execution() {
    for (state, patch) in [
        (State::Idle, trigger("")),
        (State::Idle, json!({"planExecution": {"uid": null}})),
        (
            State::Running("deploy"),
            set(json!({"size": "small", "zone": "a"})),
        ),
    ] {
        let admitted = write(state, &patch).unwrap();
        assert_eq!(admitted.start, None, "{patch}");
        assert_eq!(
            json!(admitted.spec.plan_execution),
            stored(state)["planExecution"]
        );
    }
}

#[test]
fn an_upgrade_keeps_pinned_defaults_and_drops_what_the_new_version_drops() {
    let created = write(State::Absent, &json!({})).unwrap().spec;
    assert_eq!(
        json!(created.resolved),
        json!({"parameters": {"zone": "a"}})
    );
    let upgraded = write(State::Idle, &upgrade("v2", json!({}))).unwrap().spec;
    assert_eq!(upgraded.resolved, created.resolved);
    assert_eq!(json!(upgraded.parameters), json!({"region": "eu"}));
}

fn one_of(usual: Value, others: Value) -> impl Strategy<Value = Value> {
    prop_oneof![Just(usual), select(others.as_array().unwrap().clone())]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_accepted_write_starts_another_plan_while_one_runs(
        running in select(&["deploy", "resize", "backup", "update"][..]),
        blueprint in one_of(json!("v1"), json!(["v1", "v2", "no-upgrade", "no-update"])),
        size in one_of(Value::Null, json!(["small", "large"])),
        copies in one_of(Value::Null, json!([1, 2])),
        note in one_of(json!("n"), json!([null, "m"])),
        plan in one_of(Value::Null, json!(["", "deploy", "resize", "backup", "update", "cleanup"])),
        uid in one_of(json!("first"), json!([null, "mine"])),
    ) {
        let patch = json!({
            "blueprint": blueprint,
            "parameters": {"size": size, "copies": copies, "note": note},
            "planExecution": {"planName": plan, "uid": uid},
        });
        if let Ok(Admitted { spec, start, .. }) = write(State::Running(running), &patch) {
            prop_assert_eq!(spec.plan_execution.plan_name.as_deref(), Some(running));
            prop_assert_eq!(spec.blueprint, "v1");
            prop_assert_eq!(spec.plan_execution.uid != "first", start.is_some());
        }
    }
}

#[test]
fn a_write_queues_the_plans_of_the_parameters_that_its_own_plan_leaves_out() {
    let plan = |tasks: &[&str]| json!({"phases": [{"steps": [{"tasks": tasks}]}]});
    let reading =
        |name: &str| json!({"kind": "Secret", "values": {"a": format!("${{params.{name}}}")}});
    for (upgrade, changed, is_rollback, plans) in [
        (None, &["size"][..], false, &["resize"][..]),
        (None, &["size", "note"], false, &["resize", "deploy"]),
        (None, &["size", "unused"], false, &["resize"]),
        (None, &["size", "restarts"], true, &["resize", "restart"]),
        (Some(&["log"][..]), &["size"], true, &["upgrade", "resize"]),
        (Some(&["db"]), &["size"], true, &["upgrade"]),
        (Some(&["db"]), &["note"], false, &["upgrade", "deploy"]),
        (
            Some(&["db", "log"]),
            &["size", "note", "restarts"],
            true,
            &["upgrade", "restart"],
        ),
    ] {
        let blueprint: BlueprintSpec = serde_json::from_value(json!({
            "parameters": [{"name": "size", "trigger": "resize"}, {"name": "restarts", "trigger": "restart"}, {"name": "note"}, {"name": "unused"}],
            "resources": {"db": reading("size"), "log": reading("note")},
            "tasks": {"db": {"apply": ["db"]}, "log": {"apply": ["log"]}, "hook": {"http": {"url": "https://kv.test"}}},
            "plans": {"deploy": plan(&["db", "log"]), "resize": plan(&["hook", "db"]), "restart": plan(&["hook"]), "upgrade": plan(upgrade.unwrap_or_default())},
        })).unwrap();
        let (old, mut new) = (StackSpec::default(), StackSpec::default());
        new.blueprint.extend(upgrade.map(|_| "other"));
        (new.parameters).extend(changed.iter().map(|name| (name.to_string(), json!(1))));
        let [version, wanted] = [&old, &new].map(|spec| Version {
            spec,
            blueprint: &blueprint,
        });
        let present = Some(Present {
            version,
            running_plan: None,
            is_deployed: true,
            is_deleting: false,
        });
        let admitted = admit(&Request {
            present,
            wanted,
            is_rollback,
            fresh_uid: FRESH,
        })
        .unwrap();
        let started = admitted.spec.plan_execution.plan_name.into_iter();
        assert_eq!(
            started.chain(admitted.queued).collect::<Vec<_>>(),
            plans,
            "{changed:?}"
        );
    }
}
