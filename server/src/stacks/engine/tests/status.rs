//! The conditions speak of the whole Stack.

use super::*;

fn shop() -> Scenario {
    Scenario::deployed(json!({"plans": {
        "deploy": steps(&["all", "cache"]),
        "migrate": steps(&["db"]), "both": steps(&["cache db"]), "resize": steps(&["cache"]),
        "careful": steps(&["db", "hook"]), "same": steps(&["db", "hook"]),
    }}))
}

fn run(scenario: &mut Scenario, plan: &str) {
    scenario.start(plan);
    scenario.finish();
    if !scenario.calls.is_empty() {
        scenario.answer(Progress::Answered);
        scenario.finish();
    }
}

#[test]
fn a_failed_plan_shows_until_its_work_is_done() {
    for (failed, later, conditions) in [
        ("migrate", "backup", "Ready Stalled: PlanFailed"),
        ("migrate", "resize", "Ready Stalled: PlanFailed"),
        ("migrate", "migrate", "Ready UpToDate: PlanComplete"),
        ("migrate", "both", "Ready UpToDate: PlanComplete"),
        ("careful", "migrate", "Ready Stalled: PlanFailed"),
        ("careful", "same", "Ready Stalled: PlanFailed"),
        ("careful", "careful", "Ready UpToDate: PlanComplete"),
    ] {
        let mut scenario = shop();
        scenario.set_parameter("size", "large".into());
        scenario.start_for_change(failed);
        scenario.fail("db");
        scenario.record().owe(later);
        run(&mut scenario, later);
        assert_eq!(scenario.conditions(), conditions, "{failed}, then {later}");
        if conditions.contains("Stalled") {
            scenario.assert_says(&format!("plan {failed} failed at step db"));
        }
    }
}

#[test]
fn a_failed_plan_that_no_change_called_for_leaves_the_stack_up_to_date() {
    let mut scenario = shop();
    scenario.start("backup");
    scenario.passes();
    scenario.answer(Progress::Fatal("no".into()));
    scenario.passes();
    assert_eq!(scenario.conditions(), "Ready UpToDate Stalled: PlanFailed");
    run(&mut scenario, "resize");
    assert_eq!(
        scenario.conditions(),
        "Ready UpToDate Stalled: EarlierFailure"
    );
    scenario.assert_says("plan backup failed");
    run(&mut scenario, "backup");
    assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
}

#[test]
fn no_other_plan_stands_in_for_the_first_deploy() {
    let mut scenario =
        Scenario::new(json!({"plans": {"deploy": steps(&["db"]), "update": steps(&["db"])}}));
    scenario.start_for_change("deploy");
    scenario.fail("db");
    run(&mut scenario, "update");
    assert_eq!(scenario.conditions(), "Stalled: PlanFailed");
}

#[test]
fn a_queued_plan_starts_once_the_plan_before_it_has_completed() {
    let mut scenario = shop();
    scenario.set_parameter("size", "large".into());
    scenario.start_for_change("migrate");
    scenario.record().queued_plans = vec!["resize".into()];
    scenario.fail("db");
    assert_eq!(scenario.finish(), "");
    scenario.start("migrate");
    assert_eq!(scenario.finish(), "+db (resize) +cache");
    assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
}

#[test]
fn between_runs_the_conditions_follow_the_children() {
    type Event = fn(&mut Scenario);
    let events: [(Event, &str, &str); 7] = [
        (
            |it| it.set_busy("db"),
            "Ready Reconciling: ChildBehind",
            "eu-db",
        ),
        (
            |it| it.child("db").health = Health::Behind("Drifted".into()),
            "Ready: ChildBehind",
            "Drifted",
        ),
        (
            |it| it.child("db").health = Health::Stalled("why".into()),
            "Ready Stalled: ChildStalled",
            "why",
        ),
        (
            |it| it.remove_child("cache"),
            "Stalled: ChildMissing",
            "eu-cache is gone",
        ),
        (
            |it| it.child("db").public["spec"]["plan"] = "large".into(),
            "Ready Stalled: ChildEdited",
            "spec.plan of",
        ),
        (
            |it| it.child("env").values = None,
            "Ready Stalled: ChildEdited",
            "values of Secret eu-env",
        ),
        (
            |it| it.set_parameter("size", "large".into()),
            "Ready Stalled: ChildOutdated",
            "eu-db",
        ),
    ];
    for (event, conditions, words) in events {
        let mut scenario = shop();
        event(&mut scenario);
        assert_eq!(scenario.passes(), "", "nothing is repaired unasked");
        assert_eq!(scenario.conditions(), conditions);
        scenario.assert_says(words);

        scenario.set_busy("db");
        run(&mut scenario, "deploy");
        assert_eq!(
            scenario.conditions(),
            "Ready UpToDate: PlanComplete",
            "{words}"
        );
    }
}

#[test]
fn what_would_not_change_a_child_leaves_the_stack_up_to_date() {
    let plan = "${params.cache == 1 ? 'large' : 'small'}";
    let spec = json!({"plan": plan, "parameters": {"by": "${stack.plan}"}});
    let mut scenario = Scenario::deployed(json!({"resources": {"db": {"spec": spec}}}));
    scenario.set_parameter("cache", 2.into());
    scenario.child("db").public["spec"]["ignoreDrift"] = json!(["a"]);
    scenario.passes();
    assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
    scenario.stored().object.spec.parameters.clear();
    run(&mut scenario, "backup");
    assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
}

#[test]
fn a_child_that_a_change_calls_for_or_drops_shows_until_a_plan_sees_to_it() {
    for (before, after, words) in [
        (false, true, "has not been made"),
        (true, false, "has not been deleted"),
    ] {
        let mut scenario =
            Scenario::new(json!({"plans": {"deploy": steps(&["toggle"]), "update": steps(&[])}}));
        for (value, plan) in [(before, "deploy"), (after, "update")] {
            scenario.set_parameter("cache", value.into());
            scenario.start_for_change(plan);
            scenario.finish();
        }
        assert_eq!(scenario.conditions(), "Ready Stalled: ChildOutdated");
        scenario.assert_says(words);
        run(&mut scenario, "deploy");
        assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
    }
}
