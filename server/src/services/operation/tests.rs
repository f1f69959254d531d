//! The engine, on instances and bindings alike.

use std::time::Duration;

use serde_json::json;

use super::{
    Managed,
    context::Step,
    harness::{Rig, answer, timeout},
};
use crate::{
    osb::{Outcome, Question},
    services::{binding::tests as binding, instance::tests as instance},
    support::clock,
};

const STALLED: &str = "Stalled";

fn state(state: &str) -> Outcome {
    answer(200, json!({"state": state}))
}

/// What follows a reply: the purpose of the next call, or why none is coming.
fn sequel<K: Managed>(rig: &mut Rig<K>) -> &'static str {
    match (&rig.step, rig.holds(STALLED), rig.lacks()) {
        (Step::Release, ..) => "gone",
        (_, Some(_), _) => "stalled",
        (_, _, None) => "done",
        _ => match rig.asks().question {
            Question::Create(_) => "PUT",
            Question::Update(_) => "PATCH",
            Question::Delete => "DELETE",
            Question::Poll(_) => "poll",
            Question::Fetch => "fetch",
        },
    }
}

fn sequel_of<K: Managed>(mut rig: Rig<K>, replies: &[Outcome]) -> &'static str {
    for reply in replies {
        let purpose = rig.next_call();
        rig.reply(purpose, reply.clone());
    }
    sequel(&mut rig)
}

#[test]
fn each_reply_to_each_request_has_its_sequel() {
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
            sequel_of(instance::new(false), &replies),
            sequel_of(binding::new(), &replies),
            sequel_of(updating, &replies),
            sequel_of(deprovisioning, &replies),
            sequel_of(unbinding, &replies),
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
    let mut rig = instance::provisioned(false);
    rig.restart();
    assert_eq!((rig.writes, &rig.step), (2, &Step::Rest));
}

#[test]
fn three_unknown_outcomes_use_three_ids_and_then_stall() {
    let mut rig = instance::new(false);
    let mut ids = Vec::new();
    for _ in 0..3 {
        let created = rig.reply("provision", answer(500, "")).target;
        assert_eq!(rig.reply("deprovision", answer(410, "")).target, created);
        assert!(!ids.contains(&created));
        ids.push(created);
    }
    assert_eq!(rig.holds(STALLED), Some("OutcomeUnknown"));
    assert_eq!(
        rig.repeats,
        [],
        "each create was answered, so none can land late"
    );
}

#[test]
fn a_create_that_was_never_answered_has_its_delete_repeated() {
    for (silence, confirmation) in [(timeout(), 410), (timeout(), 200), (answer(504, ""), 410)] {
        let mut rig = instance::new(false);
        rig.reply("provision", silence);
        rig.reply("deprovision", answer(confirmation, ""));
        let due: Vec<_> = rig
            .repeats
            .iter()
            .map(|repeat| super::report::due_at(repeat).unwrap())
            .collect();
        assert_eq!(
            due,
            [clock::after(rig.now, 10 * rig.settings.broker_timeout)],
            "{confirmation}"
        );
        assert_eq!(rig.next_call(), "provision", "the repeat holds nothing up");
    }
}

#[test]
fn a_create_that_outlasted_its_polling_has_its_delete_repeated_only_after_a_410() {
    for (confirmation, repeats) in [(410, 1), (200, 0)] {
        let mut rig = instance::new(false);
        rig.reply("provision", answer(202, "{}"));
        rig.pass(2 * rig.settings.operation_deadline);
        rig.reply("poll", state("in progress"));
        rig.reply("deprovision", answer(confirmation, ""));
        assert_eq!(rig.repeats.len(), repeats, "{confirmation}");
    }
}

#[test]
fn a_delete_is_repeated_while_the_original_of_a_replayed_create_may_land() {
    fn repeats_after<K: Managed>(mut rig: Rig<K>, timeouts: u32) -> usize {
        rig.restart();
        let (create, made) = (rig.next_call(), json!({"credentials": {"a": "b"}}));
        rig.reply(create, answer(201, made));
        rig.pass(timeouts * rig.settings.broker_timeout);
        rig.delete();
        let delete = rig.next_call();
        rig.reply(delete, answer(200, ""));
        assert_eq!(rig.step, Step::Release);
        rig.repeats.len()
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
    let sent = crashed.asks();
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
        let mut rig = instance::new(false);
        rig.restart();
        assert_eq!(sequel_of(rig, &[answer(409, "{}"), poll]), expected);
    }
}

#[test]
fn the_broker_is_asked_once_more_before_a_limit_that_passed_unwatched_counts() {
    for (poll, expected) in [
        (state("succeeded"), "done"),
        (state("in progress"), "DELETE"),
    ] {
        let mut rig = instance::new(false);
        rig.reply("provision", answer(202, "{}"));
        rig.pause(true);
        rig.pass(2 * rig.settings.operation_deadline);
        assert_eq!(rig.step, Step::Rest);
        rig.pause(false);
        assert_eq!(sequel_of(rig, &[poll]), expected);
    }
}

#[test]
fn a_poll_without_news_writes_nothing_and_comes_later_each_time() {
    let mut rig = instance::new(false);
    rig.reply("provision", answer(202, "{}"));
    let (writes, start) = (rig.writes, rig.now);
    for _ in 0..3 {
        rig.reply("poll", state("in progress"));
    }
    assert_eq!(
        (rig.writes, clock::between(start, rig.now)),
        (writes, Duration::from_millis(250 + 500 + 1000))
    );
}

#[test]
fn a_delete_that_came_too_early_waits_for_the_create_and_is_sent_again() {
    for status in [410, 422] {
        let mut rig = instance::new(false);
        rig.reply("provision", answer(202, json!({"operation": "create"})));
        rig.delete();
        rig.reply("deprovision", answer(status, "{}"));
        assert_eq!(
            rig.reply("poll", state("succeeded")).question,
            Question::Poll(Some("create".to_owned()))
        );
        rig.reply("deprovision", answer(200, ""));
        assert_eq!(rig.step, Step::Release);
    }
}

#[test]
fn a_malformed_200_is_retried_under_its_id_unless_the_request_changes() {
    let mut rig = instance::new(false);
    let first = rig.reply("provision", answer(200, "oops")).target;
    rig.edit(|instance| instance.spec.update_requests += 1);
    assert_eq!(rig.reply("provision", answer(200, "oops")).target, first);
    rig.edit(|instance| instance.spec.parameters.clear());
    assert_eq!(rig.reply("deprovision", answer(200, "")).target, first);
    assert_ne!(rig.asks().target, first);
}
