//! `sutler broker check`, against brokers that keep the rules and brokers that each break one.

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;
use crate::demo::user::{PASSWORD, Platform};

fn guarded_broker() -> Broker {
    let broker = Broker::start();
    broker.require_password(Broker::PASSWORD);
    broker
}

fn check(broker: &Broker, flags: &str) -> Invocation {
    let (url, user) = (broker.url(), Broker::USERNAME);
    offline(&format!(
        "broker check --url {url} --username {user} {flags}"
    ))
    .env("SUTLER_BROKER_PASSWORD", Broker::PASSWORD)
}

const PROVISION: &str = "--provision --plan small --update-plan large";

/// The lines that say `FAILED`.
async fn failures(check: Invocation) -> String {
    let out = check.exits(1).await.out;
    assert!(!out.contains(Broker::PASSWORD), "{out}");
    let failed = out.lines().filter(|line| line.starts_with("FAILED"));
    Vec::from_iter(failed).join("\n")
}

#[tokio::test]
async fn the_demo_broker_passes_with_nothing_skipped_or_left() {
    let directory = TempDir::new().unwrap();
    let demo = Platform::start(directory.path()).await;
    let line = format!(
        "broker check --url {} --username demo --password-file - --class kv {PROVISION}",
        demo.api.url()
    );
    let report = offline(&line).input(PASSWORD).json().await;
    assert_eq!(
        (&report["failed"], &report["skipped"]),
        (&json!(0), &json!(0)),
        "{report:#}"
    );
    assert_eq!(report["checks"][0]["section"], "Catalog Management");
    assert!(report["passed"].as_u64() > Some(25), "{report:#}");
    let left = demo.call("GET", "", Value::Null).await.expect(200);
    assert_eq!(left["items"], json!([]));
}

#[tokio::test]
async fn nothing_is_ordered_unless_asked_for() {
    let broker = guarded_broker();
    check(&broker, "")
        .prints(&["passed  [Catalog Management]", "0 failed"])
        .await;
    check(&broker, "--plan small").exits(2).await;
    check(&broker, "--provision")
        .fails(&["--plan", "small, large"])
        .await;
    check(&broker, "--provision --class sql")
        .fails(&["--class", "kv"])
        .await;
    assert_eq!(broker.writes(), []);

    offline("broker check --url oracle://127.0.0.1:1")
        .fails(&["spec.url", "postgres"])
        .await;
    let silent = failures(offline("broker check --url http://127.0.0.1:1")).await;
    assert_has(&silent, &["[Catalog Management]", "not reached"]);
}

#[tokio::test]
async fn an_asynchronous_broker_passes() {
    let broker = guarded_broker();
    broker.set_mode(Mode::Async);
    let said = [
        "[Polling Last Operation for Service Bindings]",
        "while in progress",
        "0 failed",
    ];
    check(&broker, PROVISION).prints(&said).await;
    assert!(broker.is_empty());
}

#[tokio::test]
async fn each_fault_in_a_catalog_is_named() {
    let draft = "http://json-schema.org/draft-04/schema#";
    let schemas = |schema| json!({"service_instance": {"create": {"parameters": schema}}});
    let outside = json!({"$schema": draft, "$ref": "http://127.0.0.1:1/schema"});
    let large = json!({"$schema": draft, "description": "x".repeat(70_000)});
    for (place, field, value, words) in [
        (
            "",
            "bindable",
            Value::Null,
            ["[Service Offering Object]", "`bindable` is missing"],
        ),
        (
            "",
            "plans",
            json!([]),
            ["[Service Offering Object]", "at least one plan"],
        ),
        (
            "/plans/1",
            "id",
            json!("small-id"),
            ["[Service Plan Object]", "the same `id`"],
        ),
        (
            "/plans/1",
            "free",
            json!("no"),
            ["plan \"large\"", "`free` is not a boolean"],
        ),
        (
            "/plans/0",
            "schemas",
            schemas(json!({})),
            ["[Input Parameters", "no `$schema`"],
        ),
        (
            "/plans/0",
            "schemas",
            schemas(outside),
            ["[Input Parameters", "`$ref`"],
        ),
        (
            "/plans/0",
            "schemas",
            schemas(large),
            ["[Input Parameters", "larger than"],
        ),
        (
            "/plans/0",
            "maintenance_info",
            json!({"version": "1.0"}),
            ["[Maintenance Info", "1.0"],
        ),
    ] {
        let (broker, mut catalog) = (guarded_broker(), default_catalog());
        catalog["services"][0].pointer_mut(place).unwrap()[field] = value;
        broker.set_catalog(catalog);
        let failed = failures(check(&broker, "")).await;
        assert_has(&failed, &words);
        assert_eq!(failed.lines().count(), 1, "{failed}");
    }
    let unguarded = failures(check(&Broker::start(), "")).await;
    assert_has(&unguarded, &["Authentication]", "it answered 200"]);
}

#[tokio::test]
async fn each_fault_in_a_life_is_named_and_nothing_is_left() {
    use Kind::*;
    use Mode::{Async, Sync};
    let (ok, error) = (|| Script::json(200, json!({})), Script::error);
    let quoting = format!("{} is too short", Broker::PASSWORD);
    let other_operation = Script::json(202, json!({"operation": "another"}));
    let refusal = Script::json(400, json!({"description": 7}));
    // The number is how many calls of that kind go well first. The first two provisions are meant to be refused.
    for (mode, kind, after, script, words) in [
        (
            Sync,
            Provision,
            0,
            error(500, &quoting),
            ["mandatory fields", "<redacted> is too short"],
        ),
        (
            Sync,
            Provision,
            0,
            refusal,
            ["[Service Broker Errors]", "`description`"],
        ),
        (
            Sync,
            Provision,
            1,
            error(400, "no").takes_effect(),
            ["assumption 1]", "existed"],
        ),
        (
            Sync,
            Provision,
            2,
            Script::drop_connection().takes_effect(),
            ["assumption 2]", "PUT"],
        ),
        (
            Sync,
            Provision,
            2,
            Script::raw(201, "made").takes_effect(),
            ["must get 201", "not a JSON"],
        ),
        (
            Sync,
            Provision,
            3,
            error(409, "exists"),
            ["replay of a finished provision", "409"],
        ),
        (
            Sync,
            Provision,
            4,
            ok(),
            ["other attributes must get 409", "200"],
        ),
        (
            Async,
            Provision,
            2,
            Script::status(202),
            ["[Asynchronous Operations]", "202"],
        ),
        (
            Async,
            Provision,
            4,
            other_operation,
            ["while in progress", "another `operation`"],
        ),
        (
            Async,
            PollInstance,
            0,
            Script::state("done", "x"),
            ["Service Instances]", "\"done\""],
        ),
        (
            Sync,
            FetchInstance,
            1,
            error(404, "who?"),
            ["retrievable instance", "404: who?"],
        ),
        (
            Sync,
            Update,
            0,
            ok(),
            ["must have been applied", "small-id"],
        ),
        (
            Sync,
            Update,
            0,
            error(500, "oops"),
            ["An update must", "oops"],
        ),
        (
            Sync,
            Bind,
            0,
            ok().takes_effect(),
            ["A bind must get 201", "200"],
        ),
        (
            Sync,
            Bind,
            1,
            Script::json(201, json!({})),
            ["replay of a finished bind", "201"],
        ),
        (Sync, Unbind, 0, ok(), ["fetch of a deleted binding", "200"]),
        (
            Sync,
            Unbind,
            1,
            error(404, "none"),
            ["[Unbinding]", "must get 410"],
        ),
        (
            Sync,
            Deprovision,
            1,
            error(500, "stuck"),
            ["A deprovision must", "stuck"],
        ),
        (
            Sync,
            Deprovision,
            2,
            ok(),
            ["[Deprovisioning]", "must get 410"],
        ),
    ] {
        let broker = guarded_broker();
        broker.set_mode(mode);
        (0..after).for_each(|_| broker.once(kind, Script::normal()));
        broker.once(kind, script);
        assert_has(&failures(check(&broker, PROVISION)).await, &words);
        assert!(broker.is_empty(), "{words:?}");
    }
}

#[tokio::test]
async fn what_cannot_be_removed_is_named() {
    let broker = guarded_broker();
    broker.set_bind_result(json!({}));
    broker.always(Kind::Unbind, Script::json(200, json!({})));
    let failed = failures(check(&broker, PROVISION)).await;
    let left = &broker.binding_ids()[0];
    assert_has(
        &failed,
        &["no reply has `credentials`", "[Orphan Mitigation]", left],
    );
}

#[tokio::test]
async fn ctrl_c_waits_for_the_call_in_flight_and_cleans_up() {
    let (broker, gate) = (guarded_broker(), Gate::new());
    broker.once(Kind::Bind, Script::normal().held(&gate));
    let mut process = check(&broker, PROVISION).spawn();
    eventually("the bind arrives", async || {
        (broker.count(Kind::Bind) == 1).then_some(())
    })
    .await;
    kill_process(Pid::from_raw(process.pid() as i32).unwrap(), Signal::INT).unwrap();
    shown(&process, "Cleaning up").await;
    assert!(!broker.is_empty());
    gate.open();
    assert_eq!(process.exit().await.code(), Some(1));
    assert_has(&process.stderr(), &["interrupted"]);
    assert!(broker.is_empty());
}
