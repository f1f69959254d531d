//! The order of steps and tasks, and how a run ends.

use std::time::Duration;

use super::*;
use crate::support::error::{Error, Refused};

fn deploying(plan: Value) -> Scenario {
    let mut scenario = Scenario::new(json!({"plans": {"deploy": plan}}));
    scenario.start_for_change("deploy");
    scenario
}

#[test]
fn children_are_written_in_the_order_of_the_plan_and_of_what_they_read() {
    let phases = |strategy| {
        let phases = ["db", "cache"].map(|it| steps(&[it])["phases"][0].clone());
        json!({"strategy": strategy, "phases": phases})
    };
    for (plan, changes) in [
        (steps(&[]), ""),
        (steps(&["db", "cache"]), "+db | +cache"),
        (steps(&["cache db"]), "+cache +db"),
        (parallel(&["db", "cache"]), "+db +cache"),
        (phases("serial"), "+db | +cache"),
        (phases("parallel"), "+db +cache"),
        (steps(&["all"]), "+db +app | +env"),
        (parallel(&["env", "app", "db"]), "+app +db | +env"),
        (steps(&["all", "drop"]), "+db +app | +env -env | -app | -db"),
    ] {
        let mut scenario = deploying(plan.clone());
        assert_eq!(scenario.finish(), changes, "{plan}");
        assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
        assert_eq!(scenario.events.last().unwrap(), "plan deploy is complete");
        assert_eq!(scenario.wake_at, None);
    }
}

#[test]
fn a_decision_that_was_saved_and_not_carried_out_is_made_again() {
    let mut scenario = deploying(steps(&["db"]));
    let first = decide(&scenario.inputs, &Settings::default());
    *scenario.stored() = Stored::new(first.stack.clone(), first.record.clone());
    let again = decide(&scenario.inputs, &Settings::default());
    assert_eq!((&again.stack, &again.record), (&first.stack, &first.record));
    assert_eq!((first.events.len(), again.events.len()), (1, 0));
    assert_eq!(scenario.passes(), "+db");
}

#[test]
fn what_follows_a_call_waits_for_its_outcome() {
    let minute = Some(Duration::from_mins(1));
    for (outcome, changes, conditions, calls_later) in [
        (Progress::Answered, "+db", "Ready UpToDate: PlanComplete", 0),
        (
            Progress::Accepted(None, minute),
            "",
            "Reconciling: PlanRunning",
            1,
        ),
        (
            Progress::Failed("busy".into(), minute),
            "",
            "Reconciling: PlanRunning",
            1,
        ),
        (Progress::Fatal("no".into()), "", "Stalled: PlanFailed", 0),
    ] {
        let mut scenario = deploying(steps(&["hook db"]));
        assert_eq!(scenario.finish(), "");
        scenario.answer(outcome.clone());
        scenario.wait(59);
        assert_eq!(scenario.finish(), changes, "{outcome:?}");
        assert_eq!(scenario.conditions(), conditions, "{outcome:?}");
        assert_eq!(scenario.calls, []);
        scenario.wait(1);
        let is_due = scenario.wake_at == Some(scenario.inputs.now);
        scenario.passes();
        assert_eq!(
            (usize::from(is_due), scenario.calls.len()),
            (calls_later, calls_later)
        );
    }
}

#[test]
fn a_step_fails_on_a_stalled_child_or_at_its_timeout() {
    let behind = || Health::Behind("Working".into());
    for (health, seconds, conditions, words) in [
        (
            behind(),
            86_399,
            "Reconciling: PlanRunning",
            "eu-db (Working)",
        ),
        (behind(), 86_400, "Stalled: PlanFailed", "timeout of 24h"),
        (
            Health::Current,
            86_400,
            "Reconciling: PlanRunning",
            "eu-cache",
        ),
        (
            Health::Stalled("no room".into()),
            0,
            "Stalled: PlanFailed",
            "eu-db is stalled: no room",
        ),
    ] {
        let mut scenario = deploying(steps(&["db", "cache"]));
        scenario.passes();
        scenario.child("db").health = health;
        scenario.wait(seconds);
        scenario.passes();
        assert_eq!(scenario.conditions(), conditions, "{words}");
        scenario.assert_says(words);
    }
}

#[test]
fn only_a_refusal_that_may_pass_is_retried() {
    for (how, is_retried) in [
        (Refused::Conflict, true),
        (Refused::AlreadyExists, true),
        (Refused::TooManyRequests, true),
        (Refused::Forbidden, false),
        (Refused::Invalid, false),
    ] {
        let Error::Refused(refusal) = Error::refused(how, "no") else {
            unreachable!()
        };
        let progress = Progress::refused(&refusal);
        assert_eq!(
            matches!(progress, Progress::Failed(..)),
            is_retried,
            "{how:?}"
        );
    }
}

#[test]
fn the_outcome_of_an_earlier_run_is_dropped() {
    let mut scenario = deploying(steps(&["hook"]));
    scenario.passes();
    let earlier = scenario.calls[0];
    scenario.start("deploy");
    scenario.passes();
    scenario.note(earlier, Progress::Answered);
    scenario.passes();
    assert_eq!(scenario.conditions(), "Reconciling: PlanRunning");
}

#[test]
fn a_pause_holds_the_run() {
    let mut scenario = deploying(steps(&["db"]));
    scenario.set_paused(true);
    assert_eq!(scenario.finish(), "");
    assert_eq!(scenario.conditions(), ": Paused");
    scenario.set_paused(false);
    assert_eq!(scenario.finish(), "+db");
}

#[test]
fn a_child_that_is_deleted_during_its_step_is_made_again() {
    let mut scenario = deploying(steps(&["db"]));
    scenario.passes();
    scenario.delete(&scenario.id("db"));
    assert_eq!(scenario.passes(), "");
    scenario.assert_says("the old ServiceInstance eu-db to go");
    scenario.remove_child("db");
    assert_eq!(scenario.finish(), "+db");
}

#[test]
fn a_toggle_applies_deletes_or_fails() {
    for (value, changes, conditions) in [
        (json!(true), "+cache", "Ready UpToDate: PlanComplete"),
        (json!(false), "-cache", "Ready UpToDate: PlanComplete"),
        (Value::Null, "-cache", "Ready UpToDate: PlanComplete"),
        (json!("false"), "", "Ready Stalled: PlanFailed"),
    ] {
        let plans = json!({"deploy": steps(&["cache"]), "update": steps(&["toggle"])});
        let mut scenario = Scenario::deployed(json!({"plans": plans}));
        scenario.set_parameter("cache", value.clone());
        scenario.start_for_change("update");
        assert_eq!(scenario.finish(), changes, "{value}");
        assert_eq!(scenario.conditions(), conditions, "{value}");
    }
}
