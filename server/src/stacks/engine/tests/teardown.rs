//! The deletion of a Stack.

use super::*;

fn deleting() -> Scenario {
    let mut scenario = Scenario::deployed(json!({"plans": {"cleanup": steps(&["hook"])}}));
    let now = scenario.inputs.now;
    scenario.stored().object.metadata.set_deleting(now);
    scenario
}

fn is_released(scenario: &Scenario) -> bool {
    !scenario.inputs.stack().metadata.awaits_cleanup()
}

#[test]
fn the_children_go_dependants_first_and_only_after_cleanup() {
    for (outcome, changes, conditions) in [
        (Progress::Answered, "-env | -app | -db", ": Deleting"),
        (
            Progress::Fatal("no".into()),
            "",
            "Ready Stalled: DeletionBlocked",
        ),
    ] {
        let mut scenario = deleting();
        scenario.start("cleanup");
        assert_eq!(scenario.finish(), "");
        scenario.answer(outcome);
        assert_eq!(scenario.finish(), changes);
        assert_eq!(scenario.conditions(), conditions);
        assert_eq!(is_released(&scenario), !changes.is_empty());
    }
}

#[test]
fn a_pause_holds_the_deletion() {
    let mut scenario = deleting();
    scenario.set_paused(true);
    assert_eq!(scenario.finish(), "");
    assert!(!is_released(&scenario));
}

#[test]
fn a_refused_deletion_stalls_the_stack_and_is_tried_again() {
    let mut scenario = deleting();
    scenario.record().teardown_refusal = Some("it is in use".into());
    let next = decide(&scenario.inputs, &Settings::default()).next;
    assert_eq!(next.teardown, [scenario.id("env")]);
    assert!(next.wake_at.is_some());
    scenario.passes();
    assert_eq!(scenario.conditions(), "Stalled: DeletionBlocked");
    scenario.assert_says("it is in use");
}

#[test]
fn a_child_that_cannot_go_holds_what_it_depends_on() {
    let mut scenario = deleting();
    assert_eq!(scenario.passes(), "-env");
    scenario.child("env").health = Health::Stalled("why".into());
    assert_eq!(scenario.finish(), "");
    scenario.assert_says("eu-env cannot be deleted: why");
    assert!(!is_released(&scenario));
}
