use serde_json::{Value, json};
use sutler_api::{Cause, Faults};

use super::check::check;

fn causes(change: &Value) -> Vec<Cause> {
    let mut spec = json!({
        "allowedHosts": ["kv.test"],
        "parameters": [{"name": "size", "schema": {"enum": ["small"]}, "default": "small", "trigger": "deploy"}],
        "resources": {
            "db": {"kind": "ServiceInstance", "spec": {"plan": "${params.size}"}},
            "app": {"kind": "ServiceBinding", "spec": {"instanceRef": {"name": "${names.db}"}}},
            "env": {"kind": "Secret", "values": {"uri": "${credentials.app.uri}"}},
        },
        "tasks": {"db": {"apply": ["db"]}, "save": {"http": {"url": "${credentials.app.uri}/${stack.name}"}}},
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "db", "tasks": ["db"]}]}]}, "cleanup": {}},
    });
    json_patch::merge(&mut spec, change);
    let mut faults = Faults::default();
    check(
        &serde_json::from_value(spec).unwrap(),
        &mut faults,
        &mut Vec::new(),
    );
    faults.into_causes()
}

#[test]
fn each_fault_of_a_blueprint_is_reported_at_its_path() {
    assert_eq!(causes(&json!({})), []);
    let parameter = |mut it: Value| {
        it["name"] = "size".into();
        json!({"parameters": [it]})
    };
    let plan_field = |text: &str| json!({"resources": {"db": {"spec": {"plan": text}}}});
    let task = |it: Value| json!({"tasks": {"new": it}});
    let http = |it: Value| json!({"tasks": {"save": {"http": it}}});
    let steps = |it: Value| json!({"plans": {"p": {"phases": [{"name": "a", "steps": it}]}}});
    for (change, path, words) in [
        (
            json!({"plans": {"deploy": null}, "parameters": [{"name": "size"}]}),
            "plans.deploy",
            "required",
        ),
        (
            parameter(json!({"trigger": "deplyo"})),
            "parameters[0].trigger",
            "\"deploy\"",
        ),
        (
            parameter(json!({"trigger": "cleanup"})),
            "parameters[0].trigger",
            "deleted",
        ),
        (
            parameter(json!({"schema": {"type": "string"}, "default": 1})),
            "parameters[0].default",
            "",
        ),
        (
            parameter(json!({"schema": {"type": "text"}})),
            "parameters[0].schema",
            "",
        ),
        (
            json!({"parameters": [{"name": "size"}, {"name": "size"}]}),
            "parameters[1].name",
            "twice",
        ),
        (
            json!({"parameters": vec![json!({}); 501]}),
            "parameters",
            "limit",
        ),
        (
            plan_field("${params.sise}"),
            "resources.db.spec.plan",
            "\"size\"",
        ),
        (
            plan_field("${params['sise']}"),
            "resources.db.spec.plan",
            "\"size\"",
        ),
        (
            plan_field("${names.bd}"),
            "resources.db.spec.plan",
            "no resource",
        ),
        (
            plan_field("${stack.nmae}"),
            "resources.db.spec.plan",
            "\"name\"",
        ),
        (plan_field("${1 +}"), "resources.db.spec.plan", "compile"),
        (
            plan_field("${credentials.app.uri}"),
            "resources.db.spec.plan",
            "no variable",
        ),
        (
            json!({"resources": {"env": {"metadata": {"labels": {"a": "${credentials.app.uri}"}}}}}),
            "resources.env.metadata.labels.a",
            "no variable",
        ),
        (
            json!({"resources": {"env": {"spec": {"a": 1}}}}),
            "resources.env.spec",
            "only values",
        ),
        (
            json!({"resources": {"db": {"values": {"a": 1}}}}),
            "resources.db.values",
            "only a Secret",
        ),
        (
            json!({"resources": {"Big": {"kind": "Secret"}}}),
            "resources.Big",
            "lower-case",
        ),
        (
            json!({"resources": {"new": {}}}),
            "resources.new.kind",
            "required",
        ),
        (task(json!({})), "tasks.new", "exactly one"),
        (
            task(json!({"apply": ["db"], "delete": ["db"]})),
            "tasks.new",
            "exactly one",
        ),
        (
            task(json!({"delete": ["db", "x"]})),
            "tasks.new.delete[1]",
            "no resource",
        ),
        (
            task(json!({"toggle": {"when": "yes", "resources": ["db"]}})),
            "tasks.new.toggle.when",
            "whole",
        ),
        (
            task(json!({"toggle": {"when": "${true}"}})),
            "tasks.new.toggle.resources",
            "required",
        ),
        (
            http(json!({"method": "CONNECT"})),
            "tasks.save.http.method",
            "POST",
        ),
        (
            http(json!({"url": "kv.test"})),
            "tasks.save.http.url",
            "URL",
        ),
        (
            http(json!({"body": ["${credentials.db.uri}"]})),
            "tasks.save.http.body[0]",
            "\"app\"",
        ),
        (
            http(json!({"headers": {"Host": "a"}})),
            "tasks.save.http.headers.Host",
            "server sets",
        ),
        (
            http(json!({"headers": {"${params.size}": "a"}})),
            "tasks.save.http.headers.${params.size}",
            "no expression",
        ),
        (
            steps(json!([{"name": "s", "tasks": ["x"]}])),
            "plans.p.phases[0].steps[0].tasks[0]",
            "no task",
        ),
        (
            steps(json!([{"name": "s"}, {"name": "s"}])),
            "plans.p.phases[0].steps[1].name",
            "twice",
        ),
        (
            steps(json!([{"name": "s", "timeout": "0s"}])),
            "plans.p.phases[0].steps[0].timeout",
            "longer",
        ),
    ] {
        let found = causes(&change);
        let is_expected =
            |it: &Cause| it.field == format!("spec.{path}") && it.message.contains(words);
        assert!(
            found.len() == 1 && found.iter().all(is_expected),
            "{path}: {found:?}"
        );
    }
}
