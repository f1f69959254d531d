//! What is made from credentials follows them, and holds the old ones until it has.

use super::*;
use crate::stacks::engine::refresh::note_refusal;

fn shop() -> Scenario {
    let env = json!({"values": {"size": "${params.size}"}});
    let plans = json!({"later": steps(&["hook", "env"])});
    Scenario::deployed(json!({"resources": {"env": env}, "plans": plans}))
}

fn rotate(scenario: &mut Scenario, credentials: Value) {
    let app = scenario.child("app");
    app.credentials = credentials.as_object().cloned();
    app.credentials_id = Some("second".into());
}

fn member<'a>(scenario: &'a mut Scenario, key: &str) -> &'a mut Member {
    let mut members = scenario.record().children.iter_mut();
    members.find(|it| it.id.key == key).unwrap()
}

fn held(scenario: &mut Scenario, key: &str) -> String {
    Vec::from_iter(member(scenario, key).credential_ids.clone()).join(" ")
}

#[test]
fn a_secret_follows_unless_something_holds_it_and_then_the_old_credentials_stay() {
    type State = fn(&mut Scenario);
    let states: [(State, &str, &str, &str); 6] = [
        (|_| (), "~env", "second", "Ready UpToDate: PlanComplete"),
        (
            |it| it.start("backup"),
            "~env",
            "second",
            "Ready UpToDate Reconciling: PlanRunning",
        ),
        (
            |it| it.start("later"),
            "",
            "first",
            "Ready Reconciling: PlanRunning",
        ),
        (|it| it.set_paused(true), "", "first", "Ready: Paused"),
        (
            |it| rotate(it, json!({"password": "first"})),
            "",
            "second",
            "Ready UpToDate: PlanComplete",
        ),
        (
            |it| rotate(it, json!({"token": "new"})),
            "",
            "first",
            "Ready Stalled: RefreshFailed",
        ),
    ];
    for (state, changes, ids, conditions) in states {
        let mut scenario = shop();
        rotate(&mut scenario, json!({"password": "new"}));
        state(&mut scenario);
        assert_eq!(scenario.finish(), changes, "{conditions}");
        assert_eq!(held(&mut scenario, "env"), ids, "{conditions}");
        assert_eq!(scenario.conditions(), conditions);
    }
}

#[test]
fn a_rotation_brings_in_no_parameter_whose_plan_has_not_run() {
    let mut scenario = shop();
    scenario.set_parameter("size", "large".into());
    scenario.record().owe("later");
    rotate(&mut scenario, json!({"password": "new"}));
    assert_eq!(scenario.finish(), "~env");
    assert_eq!(
        json!(scenario.child("env").values),
        json!({"password": "new", "size": "small"})
    );
}

#[test]
fn an_instance_follows_its_secret_but_not_ahead_of_a_plan() {
    for (is_owed, source_id, changes, ids) in [
        (false, "first", "~db", "first"),
        (true, "first", "", "first"),
        (true, "second", "~db", "first second"),
    ] {
        let mut scenario = shop();
        scenario.child("db").sources.credential_ids = ["first".to_owned()].into();
        scenario.passes();
        if is_owed {
            scenario.record().owe("later");
        }
        let sources = &mut scenario.child("db").sources;
        (sources.credential_ids, sources.delivery) =
            ([source_id.to_owned()].into(), Delivery::Stale);
        assert_eq!(scenario.passes(), changes);
        assert_eq!(held(&mut scenario, "db"), ids);
        assert!(!scenario.conditions().contains("UpToDate"));
        scenario.finish();
        assert_eq!(held(&mut scenario, "db"), source_id);
    }
}

#[test]
fn a_refused_refresh_stalls_the_stack_and_is_tried_again() {
    let mut scenario = shop();
    rotate(&mut scenario, json!({"password": "new"}));
    let now = scenario.inputs.now;
    note_refusal(
        member(&mut scenario, "env"),
        "a Policy".into(),
        &Settings::default(),
        now,
    );
    assert_eq!(scenario.passes(), "");
    assert_eq!(scenario.conditions(), "Ready Stalled: RefreshFailed");
    scenario.inputs.now = scenario.wake_at.unwrap();
    assert_eq!(scenario.passes(), "~env");
    assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
}

#[test]
fn a_secret_that_format_1_recorded_catches_up_and_follows() {
    for (password, changes) in [("first", ""), ("rotated before", "~env")] {
        let mut scenario = shop();
        for member in &mut scenario.record().children {
            let old = json!({"id": member.id, "needs": member.needs, "is_leaving": false});
            *member = serde_json::from_value(old).unwrap();
        }
        rotate(&mut scenario, json!({"password": password}));
        assert_eq!(scenario.finish(), changes);
        assert_eq!(scenario.conditions(), "Ready UpToDate: PlanComplete");
        rotate(&mut scenario, json!({"password": "new"}));
        assert_eq!(scenario.finish(), "~env");
    }
}
