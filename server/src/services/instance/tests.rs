//! Updates and observation, including the waits that are too long for a test in real time.

use std::time::Duration;

use serde_json::{Value, json};
use sutler_api::{Kind, ManagementPolicy, ServiceInstance};

use super::inputs::World;
use crate::{
    osb::Outcome,
    services::operation::harness::{Rig, answer, timeout},
    support::clock,
};

type Instance = Rig<ServiceInstance>;

pub fn new(is_retrievable: bool) -> Instance {
    let spec = json!({
        "class": "kv", "plan": "small", "broker": "acme", "managementPolicies": ["*"],
        "parameters": {"size": 1, "zone": "a"}, "resolved": {"classID": "kv-id", "planID": "small-id"},
    });
    Rig::new(
        ServiceInstance::from_value(json!({"spec": spec})).unwrap(),
        World {
            is_retrievable,
            ..World::default()
        },
    )
}

pub fn provisioned(is_retrievable: bool) -> Instance {
    let mut rig = new(is_retrievable);
    rig.reply("provision", answer(201, "{}"));
    rig
}

fn shows(parameters: Value) -> Outcome {
    answer(200, json!({"parameters": parameters}))
}

fn observed(first: Value) -> Instance {
    let mut rig = provisioned(true);
    rig.reply("fetch", shows(first));
    rig
}

fn set(rig: &mut Instance, key: &str, value: Value) {
    rig.edit(|instance| drop(instance.spec.parameters.insert(key.to_owned(), value)));
}

/// Accepts the next update, and gives its body.
fn accept_update(rig: &mut Instance) -> Value {
    rig.reply("update", answer(200, "{}"))
        .to_call()
        .body
        .unwrap()
}

#[test]
fn drift_is_only_what_differs_from_both_the_sent_and_the_first_shown() {
    let first = json!({"size": 1, "zone": "A", "added": 1});
    for (later, is_drift, reason) in [
        (json!({"zone": "A"}), false, "normalised from the start"),
        (json!({"zone": "a"}), false, "as it was sent"),
        (json!({"size": 1.0}), false, "the same number"),
        (json!({"added": 2}), false, "never sent"),
        (json!({}), false, "left out"),
        (json!({"zone": "b"}), true, "another value"),
        (json!({"size": null}), true, "unset at the broker"),
    ] {
        let mut rig = observed(first.clone());
        let writes = rig.writes;
        rig.reply("fetch", shows(later));
        assert_eq!(
            (rig.next_call() == "update", rig.writes > writes),
            (is_drift, is_drift),
            "{reason}"
        );
    }
}

#[test]
fn a_correction_is_confirmed_by_the_normalised_value_and_backs_off_if_drift_returns() {
    let mut rig = observed(json!({"zone": "A"}));
    let mut times = Vec::new();
    for _ in 0..4 {
        while rig.next_call() == "fetch" {
            rig.reply("fetch", shows(json!({"zone": "b"})));
        }
        assert_eq!(
            accept_update(&mut rig)["parameters"],
            json!({"size": 1, "zone": "a"})
        );
        times.push(rig.now);
        rig.reply("fetch", shows(json!({"zone": "A"})));
        assert_eq!(rig.lacks(), None);
    }
    let gaps: Vec<_> = times
        .windows(2)
        .map(|pair| clock::between(pair[0], pair[1]))
        .collect();
    assert_eq!(gaps, [20, 40, 80].map(Duration::from_mins));
}

#[test]
fn an_update_that_never_shows_stalls_after_five_minutes_and_is_not_resent() {
    let mut rig = observed(json!({"size": "1"}));
    set(&mut rig, "size", json!(2));
    accept_update(&mut rig);
    let accepted = rig.now;
    while rig.holds("Stalled").is_none() {
        assert_eq!(
            (rig.lacks(), rig.holds("Ready").is_some()),
            (Some("Updating"), true)
        );
        rig.reply("fetch", shows(json!({"size": "1"})));
    }
    assert_eq!(clock::between(accepted, rig.now), Duration::from_mins(5));
    assert_eq!(rig.holds("Stalled"), Some("UpdateNotApplied"));

    rig.reply("fetch", shows(json!({"size": "2"})));
    assert_eq!(rig.next_call(), "fetch");
    assert_eq!(rig.lacks(), None);
}

#[test]
fn an_object_that_gains_a_key_is_not_up_to_date_while_the_broker_shows_the_old_one() {
    let mut rig = observed(json!({}));
    let (old, new) = (json!({"a": 1}), json!({"a": 1, "b": 2}));
    set(&mut rig, "tags", old.clone());
    accept_update(&mut rig);
    rig.reply("fetch", shows(json!({"tags": old})));

    set(&mut rig, "tags", new.clone());
    accept_update(&mut rig);
    rig.reply("fetch", shows(json!({"tags": old})));
    assert_eq!(rig.lacks(), Some("Updating"));
    rig.reply("fetch", shows(json!({"tags": new})));
    assert_eq!(rig.lacks(), None);
}

#[test]
fn retrying_a_plan_change_that_never_showed_sends_the_plan_again() {
    let mut rig = observed(json!({}));
    rig.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    accept_update(&mut rig);
    while rig.holds("Stalled").is_none() {
        rig.reply("fetch", answer(200, json!({"plan_id": "small-id"})));
    }
    rig.edit(|instance| instance.spec.update_requests += 1);
    assert_eq!(accept_update(&mut rig)["plan_id"], "large-id");
    rig.reply("fetch", answer(200, json!({"plan_id": "small-id"})));
    assert_eq!(rig.lacks(), Some("Updating"));
}

#[test]
fn an_update_does_not_hide_the_drift_of_a_key_that_it_left_alone() {
    let mut rig = observed(json!({"size": 1, "zone": "a"}));
    rig.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    assert_eq!(accept_update(&mut rig).get("parameters"), None);
    rig.reply("fetch", shows(json!({"size": 1, "zone": "b"})));
    assert_eq!(accept_update(&mut rig)["parameters"]["zone"], "a");
}

#[test]
fn a_revert_is_sent_only_if_the_update_may_have_acted() {
    for (outcome, is_sent, reason) in [
        (timeout(), true, "no answer"),
        (answer(500, "{}"), true, "a 5xx"),
        (answer(400, "{}"), false, "refused"),
        (answer(429, "{}"), false, "turned away"),
    ] {
        let mut rig = provisioned(false);
        set(&mut rig, "size", json!(2));
        rig.reply("update", outcome);
        set(&mut rig, "size", json!(1));
        assert_eq!(rig.lacks().is_some(), is_sent, "{reason}");
        if is_sent {
            assert_eq!(accept_update(&mut rig)["parameters"]["size"], 1, "{reason}");
        }
    }
}

#[test]
fn a_new_instance_has_thirty_seconds_to_show_and_is_never_replaced() {
    let mut rig = provisioned(true);
    let provisioned = rig.now;
    while rig.holds("Stalled").is_none() {
        rig.reply("fetch", answer(404, "{}"));
    }
    assert_eq!(
        clock::between(provisioned, rig.now),
        Duration::from_secs(30)
    );
    assert_eq!(
        (rig.holds("Stalled"), rig.holds("Ready")),
        (Some("NotFoundAtBroker"), None)
    );

    set(&mut rig, "size", json!(2));
    rig.reply("fetch", answer(404, "{}"));
    rig.reply("fetch", shows(json!({"size": 1})));
    assert_eq!(
        rig.next_call(),
        "update",
        "the edit waited until the instance was found"
    );
}

#[test]
fn a_barred_edit_is_up_to_date_once_the_broker_shows_it() {
    let mut rig = observed(json!({"size": 1}));
    rig.edit(|instance| instance.spec.management_policies = vec![ManagementPolicy::Observe]);
    set(&mut rig, "size", json!(2));
    rig.reply("fetch", shows(json!({"size": 1})));
    assert_eq!(rig.lacks(), Some("BarredByPolicy"));
    rig.reply("fetch", shows(json!({"size": 2})));
    assert_eq!(
        (
            rig.lacks(),
            &rig.status()["externalProperties"]["parameters"]["size"]
        ),
        (None, &json!(2))
    );
}

#[test]
fn after_a_restart_the_first_fetches_are_spread_over_the_interval() {
    fastrand::seed(1);
    let mut tenths = [0; 10];
    for _ in 0..100 {
        let mut rig = observed(json!({}));
        let (restarted, writes) = (rig.now, rig.writes);
        rig.restart();
        rig.reply("fetch", shows(json!({})));
        assert_eq!(rig.writes, writes);
        tenths[(clock::between(restarted, rig.now).as_millis() as usize - 1) / 60_000] += 1;
    }
    assert!(
        tenths.iter().all(|count| (1..25).contains(count)),
        "{tenths:?}"
    );
}

#[test]
fn a_secret_is_reread_only_on_request_and_is_never_quoted() {
    let password = |rig: &mut Instance, password: &str| {
        let values = serde_json::from_value(json!({"password": password})).unwrap();
        rig.world.secrets.insert("login".to_owned(), values);
    };
    let mut rig = provisioned(false);
    password(&mut rig, "first \"secret\"");
    let sources = serde_json::from_value(json!([{"secretRef": {"name": "login"}}])).unwrap();
    rig.edit(|instance| instance.spec.parameters_from = sources);
    accept_update(&mut rig);
    password(&mut rig, "second-secret");
    rig.edit(|instance| instance.spec.ignore_drift.push("size".to_owned()));
    assert_eq!(rig.lacks(), None);

    rig.edit(|instance| instance.spec.update_requests += 1);
    let echo = r#"{"trace": "was first \u0022secret\u0022, got second\u002dsecret"}"#;
    let sent = rig
        .reply("update", answer(400, echo))
        .to_call()
        .body
        .unwrap();
    assert_eq!(sent["parameters"]["password"], "second-secret");
    let status = rig.status().to_string();
    assert!(
        status.contains("was <redacted>, got <redacted>") && !status.contains("secret"),
        "{status}"
    );
}
