//! A toggle decides once, on what has settled, and no two tasks undo each other.

use super::*;

const COMPLETE: &str = "Ready UpToDate: PlanComplete";

fn toggle(when: &str, key: &str) -> Value {
    json!({"toggle": {"when": format!("${{{when}}}"), "resources": [key]}})
}

#[test]
fn tasks_that_contradict_each_other_fail_and_delete_nothing() {
    let tasks = json!({"remove": {"delete": ["cache"]}, "on": toggle("true", "cache")});
    for plan in [
        steps(&["cache toggle"]),
        steps(&["toggle cache"]),
        steps(&["on toggle"]),
        steps(&["remove cache"]),
        steps(&["remove hook on"]),
        parallel(&["cache", "toggle"]),
        parallel(&["remove", "cache"]),
    ] {
        let plans = json!({"deploy": steps(&["cache"]), "update": plan});
        let mut scenario = Scenario::deployed(json!({"tasks": tasks, "plans": plans}));
        scenario.start_for_change("update");
        let is_behind_a_call = plan.to_string().contains("hook");
        let mut changes = scenario.finish();
        if is_behind_a_call {
            // The delete came first, as asked. The toggle is not read until the call has ended.
            assert_eq!(changes, "-cache");
            scenario.answer(Progress::Answered);
            changes = scenario.finish();
        }
        assert!(!changes.contains('-'), "{plan}: {changes}");
        scenario.assert_says("would delete ServiceInstance eu-cache while task");
    }
}

#[test]
fn a_toggle_that_reads_its_own_child_decides_once() {
    for when in ["!has(resources.cache)", "size(resources) == 0"] {
        let tasks = json!({"toggle": toggle(when, "cache")});
        let mut scenario =
            Scenario::new(json!({"tasks": tasks, "plans": {"deploy": steps(&["toggle"])}}));
        for changes in ["+cache", "-cache"] {
            scenario.start("deploy");
            assert_eq!(scenario.finish(), changes, "{when}");
            assert_eq!(scenario.conditions(), COMPLETE);
        }
    }
}

#[test]
fn a_toggle_waits_for_the_child_that_it_reads() {
    let tasks =
        json!({"toggle": toggle("!resources.db.status.busy", "cache"), "on": toggle("true", "db")});
    for plan in [
        steps(&["db toggle"]),
        steps(&["toggle db"]),
        steps(&["toggle on"]),
        parallel(&["toggle", "db"]),
    ] {
        let plans = json!({"deploy": steps(&["db", "toggle"]), "update": plan});
        let mut scenario = Scenario::deployed(json!({"tasks": tasks, "plans": plans}));
        scenario.set_parameter("size", "large".into());
        scenario.start_for_change("update");
        assert_eq!(scenario.finish(), "+db | +cache", "{plan}");
    }
}

#[test]
fn a_toggle_waits_for_a_child_that_someone_else_is_changing() {
    let tasks = json!({"toggle": toggle("!resources.db.status.busy", "cache")});
    let plans = json!({"deploy": steps(&["db", "toggle"]), "update": steps(&["toggle"])});
    let mut scenario = Scenario::deployed(json!({"tasks": tasks, "plans": plans}));
    scenario.set_busy("db");
    scenario.start("update");
    assert_eq!(scenario.passes(), "");
    assert_eq!(scenario.finish(), "+cache");
}

#[test]
fn what_reads_a_toggled_child_waits_for_the_toggle() {
    let reader = json!({"values": {"password": null, "busy": "${resources.cache.status.busy}"}});
    let mut scenario = Scenario::new(json!({
        "resources": {"env": reader},
        "tasks": {"toggle": toggle("!resources.db.status.busy", "cache")},
        "plans": {"deploy": steps(&["env toggle db"])},
    }));
    scenario.start("deploy");
    assert_eq!(scenario.finish(), "+db | +cache | +env");
}

#[test]
fn nothing_waits_for_what_waits_for_it() {
    let tasks = json!({
        "one": toggle("!has(resources.db)", "cache"),
        "two": toggle("!has(resources.cache)", "db"),
        "hook": {"http": {"url": "https://kv.test/${size(resources)}"}},
    });
    let plans = json!({"deploy": parallel(&["one", "two"]), "backup": steps(&["hook db"])});
    let mut scenario = Scenario::deployed(json!({"tasks": tasks, "plans": plans}));
    scenario.start("backup");
    scenario.passes();
    assert_eq!(scenario.calls.len(), 1);
}
