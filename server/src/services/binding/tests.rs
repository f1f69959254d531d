//! Credentials and their rotation, including the waits that are too long for a test in real time.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use sutler_api::{Kind, ServiceBinding, ServiceBindingSpec};

use super::{inputs::World, transform};
use crate::{
    osb::Outcome,
    secrets::SecretValues,
    services::{
        instance::tests::provisioned,
        operation::{
            context::Step,
            harness::{Rig, answer},
        },
    },
    support::clock,
};

type Binding = Rig<ServiceBinding>;

pub fn new() -> Binding {
    let spec = json!({"instanceRef": {"name": "orders"}, "secretName": "app", "managementPolicies": ["*"]});
    let world = World {
        instance: Some(Arc::new(provisioned(false).stored)),
        can_fetch: true,
        ..World::default()
    };
    Rig::new(
        ServiceBinding::from_value(json!({"spec": spec})).unwrap(),
        world,
    )
}

/// Bound at midnight, with this `metadata` from the broker.
pub fn bound(metadata: Value) -> Binding {
    let mut rig = new();
    rig.reply(
        "bind",
        answer(
            201,
            json!({"credentials": {"user": "first"}, "metadata": metadata}),
        ),
    );
    rig.world.published = rig.stored.record.credentials().cloned();
    rig
}

fn credentials(user: &str) -> Outcome {
    answer(201, json!({"credentials": {user: user}}))
}

fn time_of_day(rig: &Binding) -> String {
    rig.now.strftime("%H:%M").to_string()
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
        let mut rig = bound(metadata);
        let first = rig.status()["externalID"].take();
        rig.edit(|binding| {
            binding.spec.rotation_interval = interval.map(|text| text.parse().unwrap())
        });
        rig.reply("bind", credentials("second"));
        assert_eq!(
            (time_of_day(&rig).as_str(), rig.lacks()),
            (rotated, None),
            "{reason}"
        );
        assert_eq!(
            rig.reply("unbind", answer(200, "")).target.id(),
            first,
            "{reason}"
        );
        assert_eq!(time_of_day(&rig), unbound, "{reason}");
    }
}

#[test]
fn automatic_rotations_are_a_minute_apart_and_requested_ones_need_not_be() {
    let mut rig = bound(json!({}));
    rig.edit(|binding| binding.spec.rotation_interval = Some("1s".parse().unwrap()));
    rig.reply("bind", credentials("second"));
    let second = rig.now;
    rig.reply("bind", credentials("third"));
    rig.edit(|binding| binding.spec.rotation_requests += 1);
    rig.reply("bind", credentials("fourth"));
    assert_eq!(clock::between(second, rig.now), Duration::from_mins(1));
}

#[test]
fn credentials_that_expire_unrenewed_are_not_ready() {
    let mut rig = bound(json!({"expires_at": "2030-01-01T01:00:00Z"}));
    rig.reply("bind", answer(400, "{}"));
    assert_eq!(
        (rig.holds("Ready"), rig.holds("Stalled")),
        (Some("Bound"), Some("BrokerRefused"))
    );
    assert_eq!(
        rig.step,
        Step::WaitUntil("2030-01-01T01:00:00Z".parse().unwrap())
    );
    rig.pass(Duration::from_mins(12));
    assert_eq!(rig.holds("Ready"), None);
}

#[test]
fn a_rotation_that_brings_no_credentials_never_empties_the_secret() {
    let mut rig = bound(json!({}));
    rig.edit(|binding| binding.spec.rotation_requests += 1);
    let empty = rig.reply("bind", answer(201, "{}")).target;
    rig.reply("fetch", answer(200, "{}"));
    assert_eq!(rig.reply("unbind", answer(200, "")).target, empty);
    assert_eq!(
        rig.stored.record.credentials(),
        rig.world.published.as_ref()
    );
}

#[test]
fn an_old_id_is_not_unbound_while_the_secret_still_holds_it() {
    let mut rig = bound(json!({}));
    let transforms =
        serde_json::from_value(json!([{"addKey": {"key": "name", "pointer": "/user"}}])).unwrap();
    rig.edit(|binding| {
        (
            binding.spec.secret_transforms,
            binding.spec.rotation_requests,
        ) = (transforms, 1)
    });
    rig.reply("bind", credentials("renamed"));
    rig.pass(Duration::from_hours(1));
    assert_eq!(
        (&rig.step, rig.holds("Ready"), rig.holds("Stalled")),
        (&Step::Rest, Some("Bound"), Some("TransformFailed"))
    );

    rig.edit(|binding| binding.spec.secret_transforms.clear());
    rig.reply("unbind", answer(200, ""));
    assert_eq!(
        time_of_day(&rig),
        "01:10",
        "the overlap starts with the swap"
    );
}

#[test]
fn deleting_unbinds_every_id_though_one_keeps_failing_and_the_instance_is_gone() {
    let mut rig = bound(json!({}));
    rig.edit(|binding| binding.spec.rotation_requests += 1);
    rig.reply("bind", credentials("second"));
    rig.world.instance = None;
    rig.delete();
    let failing = rig.reply("unbind", answer(500, "")).target;
    assert_ne!(rig.reply("unbind", answer(200, "")).target, failing);
    assert_eq!(rig.reply("unbind", answer(410, "")).target, failing);
    assert_eq!(rig.step, Step::Release);
}

#[test]
fn an_unbind_names_the_plan_that_the_instance_was_last_on() {
    let mut instance = provisioned(false);
    instance.edit(|instance| instance.spec.resolved.plan_id = "large-id".to_owned());
    instance.reply("update", answer(200, "{}"));
    let mut rig = bound(json!({}));
    rig.world.instance = Some(Arc::new(instance.stored));
    rig.pass(Duration::ZERO);
    rig.world.instance = None;
    rig.delete();
    assert_eq!(rig.asks().target.plan_id, "large-id");
}

#[test]
fn credentials_that_a_dead_process_may_have_fetched_are_made_anew() {
    let mut rig = new();
    rig.reply("bind", answer(202, "{}"));
    rig.reply("poll", answer(200, json!({"state": "succeeded"})));
    rig.restart();
    rig.reply("fetch", answer(200, "{}"));
    let lost = rig.reply("unbind", answer(200, "")).target;
    assert_ne!(rig.reply("bind", credentials("second")).target, lost);
}

#[test]
fn a_replay_that_meets_409_is_made_anew_if_its_credentials_cannot_be_fetched() {
    let mut rig = new();
    rig.restart();
    let lost = rig.reply("bind", answer(409, "{}")).target;
    rig.reply("poll", answer(200, json!({"state": "succeeded"})));
    rig.reply("fetch", answer(404, "{}"));
    assert_eq!(rig.reply("unbind", answer(200, "")).target, lost);
    assert_ne!(rig.reply("bind", credentials("second")).target, lost);
}

#[test]
fn credentials_that_could_not_be_stored_and_read_again_are_malformed() {
    let deep = (0..70).fold(json!(0), |inner, _| json!({"a": inner}));
    let reserved = r#"{"a": 1, "$serde_json::private::RawValue": 2}"#;
    for credentials in [&deep.to_string(), reserved] {
        let mut rig = new();
        rig.reply(
            "bind",
            answer(201, format!(r#"{{"credentials": {credentials}}}"#)),
        );
        assert_eq!(rig.next_call(), "unbind", "{credentials}");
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
            .verdict
            .message;
        assert!(refusal.contains(limit), "{refusal}");
    }
}
