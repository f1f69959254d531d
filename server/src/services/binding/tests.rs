//! Credentials and their rotation, including the waits that are too long for a test in real time.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use sutler_api::{Kind, ServiceBinding, ServiceBindingSpec};

use super::{inputs::Inputs, transform};
use crate::{
    osb::Outcome,
    secrets::SecretValues,
    services::{
        instance::tests::provisioned,
        operation::{
            context::Step,
            harness::{Harness, answer},
        },
    },
    support::clock,
};

type Binding = Harness<ServiceBinding>;

pub fn new() -> Binding {
    let spec = json!({"instanceRef": {"name": "orders"}, "secretName": "app", "managementPolicies": ["*"]});
    let inputs = Inputs {
        instance: Some(Arc::new(provisioned(false).stored)),
        can_fetch: true,
        ..Inputs::default()
    };
    let binding = ServiceBinding::from_value(json!({"spec": spec})).unwrap();
    let mut harness = Harness::new(binding, inputs);
    harness.settings.observe_interval = Duration::ZERO;
    harness
}

/// Bound at midnight, with this `metadata` from the broker.
pub fn bound(metadata: Value) -> Binding {
    let mut harness = new();
    harness.reply(
        "bind",
        answer(
            201,
            json!({"credentials": {"user": "first"}, "metadata": metadata}),
        ),
    );
    harness.inputs.published = harness.stored.record.credentials().cloned();
    harness
}

fn credentials(user: &str) -> Outcome {
    answer(201, json!({"credentials": {user: user}}))
}

fn time_of_day(harness: &Binding) -> String {
    harness.now.strftime("%H:%M").to_string()
}

#[test]
fn a_rotation_and_the_end_of_its_overlap_come_at_their_times() {
    let at = |time: &str| format!("2030-01-01T{time}:00.0Z");
    for (metadata, interval, rotated, unbound, reason) in [
        (
            json!({}),
            Some("1h"),
            "01:00",
            "01:10",
            "on the interval, with the overlap",
        ),
        (
            json!({"expires_at": at("05:00")}),
            None,
            "04:00",
            "05:00",
            "the old id lives until it expires",
        ),
        (
            json!({"expires_at": at("05:00"), "renew_before": at("01:00")}),
            None,
            "00:48",
            "05:00",
            "before renew_before",
        ),
        (
            json!({"renew_before": at("01:00")}),
            None,
            "00:48",
            "00:58",
            "no expiry to wait for",
        ),
        (
            json!({"expires_at": at("05:00")}),
            Some("1h"),
            "01:00",
            "01:10",
            "the interval comes first",
        ),
    ] {
        let mut harness = bound(metadata);
        let first = harness.status()["externalID"].take();
        harness.edit(|binding| {
            binding.spec.rotation_interval = interval.map(|text| text.parse().unwrap())
        });
        harness.reply("bind", credentials("second"));
        assert_eq!(
            (time_of_day(&harness).as_str(), harness.lacks()),
            (rotated, None),
            "{reason}"
        );
        assert_eq!(
            harness.reply("unbind", answer(200, "")).target.id(),
            first,
            "{reason}"
        );
        assert_eq!(time_of_day(&harness), unbound, "{reason}");
    }
}

#[test]
fn automatic_rotations_are_a_minute_apart_and_requested_ones_need_not_be() {
    let mut harness = bound(json!({}));
    harness.edit(|binding| binding.spec.rotation_interval = Some("1s".parse().unwrap()));
    harness.reply("bind", credentials("second"));
    let second = harness.now;
    harness.reply("bind", credentials("third"));
    harness.edit(|binding| binding.spec.rotation_requests += 1);
    harness.reply("bind", credentials("fourth"));
    assert_eq!(clock::between(second, harness.now), Duration::from_mins(1));
}

#[test]
fn credentials_that_expire_unrenewed_are_not_ready() {
    let mut harness = bound(json!({"expires_at": "2030-01-01T01:00:00Z"}));
    harness.reply("bind", answer(400, "{}"));
    assert_eq!(
        (harness.holds("Ready"), harness.holds("Stalled")),
        (Some("Bound"), Some("BrokerRefused"))
    );
    harness.pass(Duration::from_mins(12));
    assert_eq!(harness.holds("Ready"), None);

    harness.reply("bind", credentials("second"));
    assert_eq!(
        (harness.holds("Ready"), harness.lacks()),
        (Some("Bound"), None)
    );
}

#[test]
fn an_automatic_rotation_is_retried_with_backoff_however_it_fails() {
    for failure in [answer(400, "{}"), answer(200, "oops")] {
        let mut harness = bound(json!({"expires_at": "2030-01-01T05:00:00Z"}));
        harness.reply("bind", failure.clone());
        let first = harness.now;
        for _ in 0..10 {
            harness.reply("bind", failure.clone());
            assert!(harness.holds("Stalled").is_some());
        }
        let minutes = clock::between(first, harness.now).as_secs() / 60;
        assert!((15..25).contains(&minutes), "{minutes}");
    }
}

#[test]
fn a_binding_that_no_fetch_has_found_has_thirty_seconds_to_show() {
    let mut harness = bound(json!({}));
    let made = harness.now;
    harness.settings.observe_interval = Duration::from_secs(5);
    harness.pass(Duration::ZERO);
    while harness.holds("Ready").is_some() {
        harness.reply("fetch", answer(404, "{}"));
    }
    assert!((30..36).contains(&clock::between(made, harness.now).as_secs()));
    assert_eq!(harness.holds("Stalled"), Some("NotFoundAtBroker"));
}

#[test]
fn credentials_that_differ_at_every_fetch_are_not_followed() {
    let mut harness = bound(json!({}));
    harness.settings.observe_interval = Duration::from_mins(10);
    harness.pass(Duration::ZERO);
    let (writes, made) = (harness.writes, harness.now);
    for token in 0..10 {
        harness.reply(
            "fetch",
            answer(200, json!({"credentials": {"user": token}})),
        );
    }
    assert_eq!(harness.writes, writes);
    assert!(clock::between(made, harness.now) > Duration::from_hours(1));
}

#[test]
fn a_rotation_that_brings_no_credentials_never_empties_the_secret() {
    let mut harness = bound(json!({}));
    harness.edit(|binding| binding.spec.rotation_requests += 1);
    let empty = harness.reply("bind", answer(201, "{}")).target;
    harness.reply("fetch", answer(200, "{}"));
    assert_eq!(harness.reply("unbind", answer(200, "")).target, empty);
    assert_eq!(
        harness.stored.record.credentials(),
        harness.inputs.published.as_ref()
    );
}

#[test]
fn an_old_id_is_not_unbound_while_the_secret_still_holds_it() {
    let mut harness = bound(json!({}));
    let transforms =
        serde_json::from_value(json!([{"addKey": {"key": "name", "pointer": "/user"}}])).unwrap();
    harness.edit(|binding| {
        (
            binding.spec.secret_transforms,
            binding.spec.rotation_requests,
        ) = (transforms, 1)
    });
    harness.reply("bind", credentials("renamed"));
    harness.pass(Duration::from_hours(1));
    assert_eq!(
        (
            &harness.step,
            harness.holds("Ready"),
            harness.holds("Stalled")
        ),
        (&Step::Idle, Some("Bound"), Some("TransformFailed"))
    );

    harness.edit(|binding| binding.spec.secret_transforms.clear());
    harness.reply("unbind", answer(200, ""));
    assert_eq!(
        time_of_day(&harness),
        "01:10",
        "the overlap starts with the swap"
    );
}

#[test]
fn deleting_unbinds_every_id_though_one_keeps_failing_and_the_instance_is_gone() {
    let mut harness = bound(json!({}));
    harness.edit(|binding| binding.spec.rotation_requests += 1);
    harness.reply("bind", credentials("second"));
    harness.inputs.instance = None;
    harness.delete();
    let failing = harness.reply("unbind", answer(500, "")).target;
    assert_ne!(harness.reply("unbind", answer(200, "")).target, failing);
    assert_eq!(harness.reply("unbind", answer(410, "")).target, failing);
    assert_eq!(harness.step, Step::Release);
}

#[test]
fn an_unbind_names_the_plan_that_the_instance_was_last_on() {
    let mut instance = provisioned(false);
    instance.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    instance.reply("update", answer(200, "{}"));
    let mut harness = bound(json!({}));
    harness.inputs.instance = Some(Arc::new(instance.stored));
    harness.pass(Duration::ZERO);
    harness.inputs.instance = None;
    harness.delete();
    assert_eq!(harness.next_request().target.plan_id, "large-id");
}

#[test]
fn credentials_that_a_dead_process_may_have_fetched_are_made_anew() {
    let mut harness = new();
    harness.reply("bind", answer(202, "{}"));
    harness.reply("poll", answer(200, json!({"state": "succeeded"})));
    harness.restart();
    harness.reply("fetch", answer(200, "{}"));
    let lost = harness.reply("unbind", answer(200, "")).target;
    assert_ne!(harness.reply("bind", credentials("second")).target, lost);
}

#[test]
fn a_replay_that_meets_409_is_made_anew_if_its_credentials_cannot_be_fetched() {
    let mut harness = new();
    harness.restart();
    let lost = harness.reply("bind", answer(409, "{}")).target;
    harness.reply("poll", answer(200, json!({"state": "succeeded"})));
    harness.reply("fetch", answer(404, "{}"));
    assert_eq!(harness.reply("unbind", answer(200, "")).target, lost);
    assert_ne!(harness.reply("bind", credentials("second")).target, lost);
}

#[test]
fn credentials_that_could_not_be_stored_and_read_again_are_malformed() {
    let deep = (0..70).fold(json!(0), |inner, _| json!({"a": inner}));
    let reserved = r#"{"a": 1, "$serde_json::private::RawValue": 2}"#;
    for credentials in [&deep.to_string(), reserved] {
        let mut harness = new();
        harness.reply(
            "bind",
            answer(201, format!(r#"{{"credentials": {credentials}}}"#)),
        );
        assert_eq!(harness.next_call(), "unbind", "{credentials}");
    }
}

#[test]
fn transforms_cannot_grow_a_secret_past_the_limits() {
    let copy_all = |key: String| json!({"addKey": {"key": key, "pointer": ""}});
    let wrap = |_| {
        [
            copy_all("new".to_owned()),
            json!({"renameKey": {"from": "new", "to": "user"}}),
        ]
    };
    let doubling: Value = (0..60).map(|index| copy_all(index.to_string())).collect();
    let nesting: Value = (0..70).flat_map(wrap).collect();
    for (transforms, limit) in [(doubling, "1 MiB"), (nesting, "64")] {
        let spec: ServiceBindingSpec =
            serde_json::from_value(json!({"secretTransforms": transforms})).unwrap();
        let credentials = serde_json::from_value(json!({"user": "first"})).unwrap();
        let refusal = transform::apply(&spec, &credentials, &SecretValues::new())
            .unwrap_err()
            .summary
            .message;
        assert!(refusal.contains(limit), "{refusal}");
    }
}
