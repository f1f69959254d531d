//! Updates and observation, including the waits that are too long for a test in real time.

use std::time::Duration;

use serde_json::{Value, json};
use sutler_api::{Kind, ManagementPolicy, ServiceInstance};

use super::inputs::Inputs;
use crate::{
    osb::Outcome,
    services::operation::harness::{Harness, answer, timeout},
    support::clock,
};

type Instance = Harness<ServiceInstance>;

pub fn new(is_retrievable: bool) -> Instance {
    let spec = json!({
        "class": "kv", "plan": "small", "broker": "acme", "managementPolicies": ["*"],
        "parameters": {"size": 1, "zone": "a"}, "resolved": {"classID": "kv-id", "planID": "small-id"},
    });
    Harness::new(
        ServiceInstance::from_value(json!({"spec": spec})).unwrap(),
        Inputs {
            is_retrievable,
            ..Inputs::default()
        },
    )
}

pub fn provisioned(is_retrievable: bool) -> Instance {
    let mut harness = new(is_retrievable);
    harness.reply("provision", answer(201, "{}"));
    harness
}

fn shows(parameters: Value) -> Outcome {
    answer(200, json!({"parameters": parameters}))
}

fn observed(first: Value) -> Instance {
    let mut harness = provisioned(true);
    harness.reply("fetch", shows(first));
    harness
}

fn set(harness: &mut Instance, key: &str, value: Value) {
    harness.edit(|instance| drop(instance.spec.parameters.insert(key.to_owned(), value)));
}

/// Accepts the next update, and gives its body.
fn accept_update(harness: &mut Instance) -> Value {
    harness
        .reply("update", answer(200, "{}"))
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
        let mut harness = observed(first.clone());
        let writes = harness.writes;
        harness.reply("fetch", shows(later));
        assert_eq!(
            (harness.next_call() == "update", harness.writes > writes),
            (is_drift, is_drift),
            "{reason}"
        );
    }
}

#[test]
fn a_correction_is_confirmed_by_the_normalised_value_and_backs_off_if_drift_returns() {
    let mut harness = observed(json!({"zone": "A"}));
    let mut times = Vec::new();
    for _ in 0..4 {
        while harness.next_call() == "fetch" {
            harness.reply("fetch", shows(json!({"zone": "b"})));
        }
        assert_eq!(
            accept_update(&mut harness)["parameters"],
            json!({"zone": "a"})
        );
        times.push(harness.now);
        harness.reply("fetch", shows(json!({"zone": "A"})));
        assert_eq!(harness.lacks(), None);
    }
    let gaps: Vec<_> = times
        .windows(2)
        .map(|pair| clock::between(pair[0], pair[1]))
        .collect();
    assert_eq!(gaps, [20, 40, 80].map(Duration::from_mins));
}

#[test]
fn an_update_that_never_shows_stalls_after_five_minutes_and_is_not_resent() {
    let mut harness = observed(json!({"size": "1"}));
    set(&mut harness, "size", json!(2));
    accept_update(&mut harness);
    let accepted = harness.now;
    while harness.holds("Stalled").is_none() {
        assert_eq!(
            (harness.lacks(), harness.holds("Ready").is_some()),
            (Some("Updating"), true)
        );
        harness.reply("fetch", shows(json!({"size": "1"})));
    }
    assert_eq!(
        clock::between(accepted, harness.now),
        Duration::from_mins(5)
    );
    assert_eq!(harness.holds("Stalled"), Some("UpdateNotApplied"));

    harness.reply("fetch", shows(json!({"size": "2"})));
    assert_eq!(harness.next_call(), "fetch");
    assert_eq!(harness.lacks(), None);
}

#[test]
fn an_object_that_gains_a_key_is_not_up_to_date_while_the_broker_shows_the_old_one() {
    let mut harness = observed(json!({}));
    let (old, new) = (json!({"a": 1}), json!({"a": 1, "b": 2}));
    set(&mut harness, "tags", old.clone());
    accept_update(&mut harness);
    harness.reply("fetch", shows(json!({"tags": old})));

    set(&mut harness, "tags", new.clone());
    accept_update(&mut harness);
    harness.reply("fetch", shows(json!({"tags": old})));
    assert_eq!(harness.lacks(), Some("Updating"));
    harness.reply("fetch", shows(json!({"tags": new})));
    assert_eq!(harness.lacks(), None);
}

#[test]
fn retrying_a_plan_change_that_never_showed_sends_the_plan_again() {
    let mut harness = observed(json!({}));
    harness.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    accept_update(&mut harness);
    while harness.holds("Stalled").is_none() {
        harness.reply("fetch", answer(200, json!({"plan_id": "small-id"})));
    }
    harness.edit(|instance| instance.spec.update_requests += 1);
    assert_eq!(accept_update(&mut harness)["plan_id"], "large-id");
    harness.reply("fetch", answer(200, json!({"plan_id": "small-id"})));
    assert_eq!(harness.lacks(), Some("Updating"));
}

#[test]
fn an_update_does_not_hide_the_drift_of_a_key_that_it_left_alone() {
    let mut harness = observed(json!({"size": 1, "zone": "a"}));
    harness.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    assert_eq!(accept_update(&mut harness).get("parameters"), None);
    harness.reply("fetch", shows(json!({"size": 1, "zone": "b"})));
    assert_eq!(accept_update(&mut harness)["parameters"]["zone"], "a");
}

#[test]
fn a_revert_is_sent_only_if_the_update_may_have_acted() {
    for (outcome, is_sent, reason) in [
        (timeout(), true, "no answer"),
        (answer(500, "{}"), true, "a 5xx"),
        (answer(400, "{}"), false, "refused"),
        (answer(429, "{}"), false, "turned away"),
    ] {
        let mut harness = provisioned(false);
        set(&mut harness, "size", json!(2));
        harness.reply("update", outcome);
        set(&mut harness, "size", json!(1));
        assert_eq!(harness.lacks().is_some(), is_sent, "{reason}");
        if is_sent {
            assert_eq!(
                accept_update(&mut harness)["parameters"]["size"],
                1,
                "{reason}"
            );
        }
    }
}

#[test]
fn a_new_instance_has_thirty_seconds_to_show_and_is_never_replaced() {
    let mut harness = provisioned(true);
    let provisioned = harness.now;
    while harness.holds("Stalled").is_none() {
        harness.reply("fetch", answer(404, "{}"));
    }
    assert_eq!(
        clock::between(provisioned, harness.now),
        Duration::from_secs(30)
    );
    assert_eq!(
        (harness.holds("Stalled"), harness.holds("Ready")),
        (Some("NotFoundAtBroker"), None)
    );

    set(&mut harness, "size", json!(2));
    harness.reply("fetch", answer(404, "{}"));
    harness.reply("fetch", shows(json!({"size": 1})));
    assert_eq!(
        harness.next_call(),
        "update",
        "the edit waited until the instance was found"
    );
}

#[test]
fn a_barred_edit_is_up_to_date_once_the_broker_shows_it() {
    let mut harness = observed(json!({"size": 1}));
    harness.edit(|instance| instance.spec.management_policies = vec![ManagementPolicy::Observe]);
    set(&mut harness, "size", json!(2));
    harness.reply("fetch", shows(json!({"size": 1})));
    assert_eq!(harness.lacks(), Some("BarredByPolicy"));
    harness.reply("fetch", shows(json!({"size": 2})));
    assert_eq!(
        (
            harness.lacks(),
            &harness.status()["externalProperties"]["parameters"]["size"]
        ),
        (None, &json!(2))
    );
}

#[test]
fn after_a_restart_the_first_fetches_are_spread_over_the_interval() {
    fastrand::seed(1);
    let mut tenths = [0; 10];
    for _ in 0..100 {
        let mut harness = observed(json!({}));
        let (restarted, writes) = (harness.now, harness.writes);
        harness.restart();
        harness.reply("fetch", shows(json!({})));
        assert_eq!(harness.writes, writes);
        tenths[(clock::between(restarted, harness.now).as_millis() as usize - 1) / 60_000] += 1;
    }
    assert!(
        tenths.iter().all(|count| (1..25).contains(count)),
        "{tenths:?}"
    );
}

#[test]
fn a_secret_is_reread_only_on_request_and_is_never_quoted() {
    let password = |harness: &mut Instance, password: &str| {
        let values = serde_json::from_value(json!({"password": password})).unwrap();
        harness.inputs.secrets.insert("login".to_owned(), values);
    };
    let mut harness = provisioned(false);
    password(&mut harness, "first \"secret\"");
    let sources = serde_json::from_value(json!([{"secretRef": {"name": "login"}}])).unwrap();
    harness.edit(|instance| instance.spec.parameters_from = sources);
    accept_update(&mut harness);
    password(&mut harness, "second-secret");
    harness.edit(|instance| instance.spec.ignore_drift.push("size".to_owned()));
    assert_eq!(harness.lacks(), None);

    harness.edit(|instance| instance.spec.update_requests += 1);
    let echo = r#"{"trace": "was first \u0022secret\u0022, got second\u002dsecret"}"#;
    let sent = harness
        .reply("update", answer(400, echo))
        .to_call()
        .body
        .unwrap();
    assert_eq!(sent["parameters"]["password"], "second-secret");
    let status = harness.status().to_string();
    assert!(
        status.contains("was <redacted>, got <redacted>") && !status.contains("secret"),
        "{status}"
    );
}

#[test]
fn attributes_that_change_at_every_fetch_are_saved_less_and_less_often() {
    let mut harness = observed(json!({}));
    let size = |bytes: u32| answer(200, json!({"metadata": {"attributes": {"bytes": bytes}}}));
    let writes = harness.writes;
    for bytes in 1..=144 {
        harness.reply("fetch", size(bytes));
    }
    let in_a_day = harness.writes - writes;
    assert!((20..30).contains(&in_a_day), "{in_a_day}");

    for _ in 0..24 {
        harness.reply("fetch", size(500));
    }
    assert_eq!(harness.status()["attributes"]["bytes"], 500);
    for bytes in [501, 502] {
        harness.reply("fetch", size(bytes));
        assert_eq!(
            harness.status()["attributes"]["bytes"],
            bytes,
            "after a quiet spell"
        );
    }
}

#[test]
fn a_failed_correction_is_tried_again_unless_the_broker_rules_that_out() {
    for (failure, is_retried) in [
        (json!({"state": "failed"}), true),
        (
            json!({"state": "failed", "update_repeatable": false}),
            false,
        ),
    ] {
        let mut harness = observed(json!({"size": 1}));
        harness.reply("fetch", shows(json!({"size": 9})));
        harness.reply("update", answer(202, "{}"));
        harness.reply("poll", answer(200, failure));
        assert_eq!(harness.holds("Stalled").is_none(), is_retried);
        for _ in 0..5 {
            if harness.next_call() == "fetch" {
                harness.reply("fetch", shows(json!({"size": 9})));
            }
        }
        assert_eq!(harness.next_call() == "update", is_retried);
    }
}

#[test]
fn a_correction_in_doubt_is_dropped_once_its_key_is_ignored() {
    let mut harness = observed(json!({"size": 1}));
    harness.reply("fetch", shows(json!({"size": 9})));
    harness.reply("update", timeout());
    harness.edit(|instance| instance.spec.ignore_drift.push("size".to_owned()));
    assert_eq!(harness.lacks(), None);
    assert_eq!(harness.next_call(), "fetch");
}

#[test]
fn a_correction_that_comes_back_in_another_spelling_is_confirmed() {
    let mut harness = observed(json!({"zone": "a"}));
    harness.reply("fetch", shows(json!({"zone": "A"})));
    accept_update(&mut harness);
    harness.reply("fetch", shows(json!({"zone": "A"})));
    assert_eq!(harness.lacks(), None);
}

#[test]
fn a_404_after_the_polling_limit_is_no_loss_while_the_broker_may_be_working() {
    let in_progress = answer(200, json!({"state": "in progress"}));
    for (last_poll, is_ready) in [(in_progress, true), (answer(410, "{}"), false)] {
        let mut harness = observed(json!({}));
        set(&mut harness, "size", json!(2));
        harness.reply("update", answer(202, "{}"));
        harness.pass(2 * harness.settings.operation_deadline);
        harness.reply("poll", last_poll);
        harness.reply("fetch", answer(404, "{}"));
        assert_eq!(harness.holds("Ready").is_some(), is_ready);
    }
}

#[test]
fn a_revert_that_fails_is_not_retried_as_a_correction_would_be() {
    let mut harness = observed(json!({"size": 1}));
    set(&mut harness, "size", json!(2));
    harness.reply("update", timeout());
    set(&mut harness, "size", json!(1));
    harness.reply("update", answer(202, "{}"));
    harness.reply("poll", answer(200, json!({"state": "failed"})));
    assert_eq!(harness.holds("Stalled"), Some("OperationFailed"));
}
