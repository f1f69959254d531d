//! The engine, on instances and bindings alike.

use std::time::Duration;

use serde_json::json;

use super::{
    Managed,
    context::Step,
    harness::{Harness, answer, timeout},
};
use crate::{
    osb::{Outcome, RequestKind},
    services::{binding::tests as binding, instance::tests as instance},
    support::clock,
};

const STALLED: &str = "Stalled";

fn state(state: &str) -> Outcome {
    answer(200, json!({"state": state}))
}

/// What follows a reply: the purpose of the next call, or why none is coming.
fn after_cleanup<K: Managed>(harness: &mut Harness<K>) -> &'static str {
    match (&harness.step, harness.holds(STALLED), harness.lacks()) {
        (Step::Release, ..) => "gone",
        (_, Some(_), _) => "stalled",
        (_, _, None) => "done",
        _ => match harness.next_request().kind {
            RequestKind::Create(_) => "PUT",
            RequestKind::Update(_) => "PATCH",
            RequestKind::Delete => "DELETE",
            RequestKind::Poll(_) => "poll",
            RequestKind::Fetch | RequestKind::FetchInstance => "fetch",
            RequestKind::Catalog => "catalog",
        },
    }
}

fn next_step_after<K: Managed>(mut harness: Harness<K>, replies: &[Outcome]) -> &'static str {
    for reply in replies {
        let purpose = harness.next_call();
        harness.reply(purpose, reply.clone());
    }
    after_cleanup(&mut harness)
}

#[test]
fn each_reply_to_each_request_leads_to_the_right_next_step() {
    let sound = |status| answer(status, "{}");
    let busy = answer(422, json!({"error": "ConcurrencyError"}));
    let not_reached = Outcome::NotReached("refused".to_owned());
    // After a create, an update and a delete.
    let cases = [
        ("200", vec![sound(200)], ["done", "done", "gone"]),
        (
            "201 is defined only for a create",
            vec![sound(201)],
            ["done", "PATCH", "DELETE"],
        ),
        ("202", vec![sound(202)], ["poll", "poll", "poll"]),
        (
            "a malformed 200 may be about something older",
            vec![answer(200, "[]")],
            ["stalled", "PATCH", "gone"],
        ),
        (
            "a malformed 201",
            vec![answer(201, "")],
            ["DELETE", "PATCH", "DELETE"],
        ),
        (
            "a malformed 202",
            vec![answer(202, json!({"operation": 7}))],
            ["DELETE", "PATCH", "poll"],
        ),
        (
            "another 2xx",
            vec![sound(204)],
            ["DELETE", "PATCH", "DELETE"],
        ),
        (
            "a redirect may follow the deed",
            vec![sound(303)],
            ["DELETE", "PATCH", "DELETE"],
        ),
        ("400", vec![sound(400)], ["stalled", "stalled", "DELETE"]),
        (
            "401 is mended at the Broker",
            vec![sound(401)],
            ["PUT", "PATCH", "DELETE"],
        ),
        (
            "404 confirms no delete",
            vec![sound(404)],
            ["stalled", "stalled", "DELETE"],
        ),
        (
            "408 never reached the broker",
            vec![sound(408)],
            ["PUT", "PATCH", "DELETE"],
        ),
        (
            "409 on a first try is another's id",
            vec![sound(409)],
            ["stalled", "stalled", "DELETE"],
        ),
        ("410", vec![answer(410, "")], ["stalled", "stalled", "gone"]),
        ("429", vec![sound(429)], ["PUT", "PATCH", "DELETE"]),
        ("ConcurrencyError", vec![busy], ["PUT", "PATCH", "DELETE"]),
        ("5xx", vec![sound(500)], ["DELETE", "PATCH", "DELETE"]),
        ("not reached", vec![not_reached], ["PUT", "PATCH", "DELETE"]),
        ("no answer", vec![timeout()], ["DELETE", "PATCH", "DELETE"]),
        (
            "a poll says failed",
            vec![sound(202), state("failed")],
            ["DELETE", "stalled", "DELETE"],
        ),
        (
            "a poll's 410",
            vec![sound(202), sound(410)],
            ["poll", "poll", "gone"],
        ),
        (
            "a poll's 404",
            vec![sound(202), sound(404)],
            ["poll", "poll", "DELETE"],
        ),
        (
            "a poll's 500",
            vec![sound(202), sound(500)],
            ["poll", "poll", "poll"],
        ),
        (
            "a poll's unknown state",
            vec![sound(202), state("Failed")],
            ["poll", "poll", "poll"],
        ),
    ];
    for (reason, replies, [create, update, delete]) in cases {
        let mut updating = instance::provisioned(false);
        updating.edit(|instance| instance.spec.update_requests += 1);
        let mut deprovisioning = instance::provisioned(false);
        deprovisioning.delete();
        let mut unbinding = binding::bound(json!({}));
        unbinding.delete();
        let sequels = [
            next_step_after(instance::new(false), &replies),
            next_step_after(binding::new(), &replies),
            next_step_after(updating, &replies),
            next_step_after(deprovisioning, &replies),
            next_step_after(unbinding, &replies),
        ];
        assert_eq!(
            sequels,
            [create, create, update, delete, delete],
            "{reason}"
        );
    }
}

#[test]
fn a_synchronous_provision_takes_two_writes_and_a_restart_none() {
    let mut harness = instance::provisioned(false);
    harness.restart();
    assert_eq!((harness.writes, &harness.step), (2, &Step::Idle));
}

#[test]
fn three_unknown_outcomes_use_three_ids_and_then_stall() {
    let mut harness = instance::new(false);
    let mut ids = Vec::new();
    for _ in 0..3 {
        let created = harness.reply("provision", answer(500, "")).target;
        assert_eq!(
            harness.reply("deprovision", answer(410, "")).target,
            created
        );
        assert!(!ids.contains(&created));
        ids.push(created);
    }
    assert_eq!(harness.holds(STALLED), Some("OutcomeUnknown"));
    assert_eq!(
        harness.repeats,
        [],
        "each create was answered, so none can land late"
    );
}

#[test]
fn a_create_that_was_never_answered_has_its_delete_repeated() {
    for (silence, confirmation) in [(timeout(), 410), (timeout(), 200), (answer(504, ""), 410)] {
        let mut harness = instance::new(false);
        harness.reply("provision", silence);
        harness.reply("deprovision", answer(confirmation, ""));
        let due: Vec<_> = harness
            .repeats
            .iter()
            .map(|repeat| super::report::due_at(repeat).unwrap())
            .collect();
        assert_eq!(
            due,
            [clock::after(
                harness.now,
                10 * harness.settings.broker_timeout
            )],
            "{confirmation}"
        );
        assert_eq!(
            harness.next_call(),
            "provision",
            "the repeat holds nothing up"
        );
    }
}

#[test]
fn a_create_that_outlasted_its_polling_has_its_delete_repeated_only_after_a_410() {
    for (confirmation, repeats) in [(410, 1), (200, 0)] {
        let mut harness = instance::new(false);
        harness.reply("provision", answer(202, "{}"));
        harness.pass(2 * harness.settings.operation_deadline);
        harness.reply("poll", state("in progress"));
        harness.reply("deprovision", answer(confirmation, ""));
        assert_eq!(harness.repeats.len(), repeats, "{confirmation}");
    }
}

#[test]
fn a_delete_is_repeated_while_the_original_of_a_replayed_create_may_land() {
    fn repeats_after<K: Managed>(mut harness: Harness<K>, timeouts: u32) -> usize {
        harness.restart();
        let (create, made) = (harness.next_call(), json!({"credentials": {"a": "b"}}));
        harness.reply(create, answer(201, made));
        harness.pass(timeouts * harness.settings.broker_timeout);
        harness.delete();
        let delete = harness.next_call();
        harness.reply(delete, answer(200, ""));
        assert_eq!(harness.step, Step::Release);
        harness.repeats.len()
    }
    for (timeouts, repeats) in [(9, 1), (10, 0)] {
        assert_eq!(repeats_after(instance::new(false), timeouts), repeats);
        assert_eq!(repeats_after(binding::new(), timeouts), repeats);
    }
}

#[test]
fn an_intent_that_never_left_owes_nothing_unless_the_process_died() {
    let mut parked = instance::new(false);
    parked.delete();
    assert_eq!(parked.step, Step::Release);

    let mut crashed = instance::new(false);
    let sent = crashed.next_request();
    crashed.restart();
    assert_eq!(crashed.reply("provision", answer(400, "{}")), sent);
    assert_eq!(
        crashed.next_call(),
        "deprovision",
        "a 4xx on a replay cancels nothing"
    );
}

#[test]
fn a_replay_that_meets_409_is_decided_by_a_poll() {
    for (poll, expected) in [
        (state("succeeded"), "done"),
        (state("in progress"), "poll"),
        (answer(404, ""), "DELETE"),
    ] {
        let mut harness = instance::new(false);
        harness.restart();
        assert_eq!(
            next_step_after(harness, &[answer(409, "{}"), poll]),
            expected
        );
    }
}

#[test]
fn the_broker_is_asked_once_more_before_a_limit_that_passed_unwatched_counts() {
    for (poll, expected) in [
        (state("succeeded"), "done"),
        (state("in progress"), "DELETE"),
    ] {
        let mut harness = instance::new(false);
        harness.reply("provision", answer(202, "{}"));
        harness.pause(true);
        harness.pass(2 * harness.settings.operation_deadline);
        assert_eq!(harness.step, Step::Idle);
        harness.pause(false);
        assert_eq!(next_step_after(harness, &[poll]), expected);
    }
}

#[test]
fn a_poll_without_news_writes_nothing_and_comes_later_each_time() {
    let mut harness = instance::new(false);
    harness.reply("provision", answer(202, "{}"));
    let (writes, start) = (harness.writes, harness.now);
    for _ in 0..3 {
        harness.reply("poll", state("in progress"));
    }
    assert_eq!(
        (harness.writes, clock::between(start, harness.now)),
        (writes, Duration::from_millis(250 + 500 + 1000))
    );
}

#[test]
fn a_delete_that_came_too_early_waits_for_the_create_and_is_sent_again() {
    for status in [410, 422] {
        let mut harness = instance::new(false);
        harness.reply("provision", answer(202, json!({"operation": "create"})));
        harness.delete();
        harness.reply("deprovision", answer(status, "{}"));
        assert_eq!(
            harness.reply("poll", state("succeeded")).kind,
            RequestKind::Poll(Some("create".to_owned()))
        );
        harness.reply("deprovision", answer(200, ""));
        assert_eq!(harness.step, Step::Release);
    }
}

#[test]
fn a_malformed_200_is_retried_under_its_id_unless_the_request_changes() {
    let mut harness = instance::new(false);
    let first = harness.reply("provision", answer(200, "oops")).target;
    harness.edit(|instance| instance.spec.update_requests += 1);
    assert_eq!(
        harness.reply("provision", answer(200, "oops")).target,
        first
    );
    harness.edit(|instance| instance.spec.parameters.clear());
    assert_eq!(harness.reply("deprovision", answer(200, "")).target, first);
    assert_ne!(harness.next_request().target, first);
}
