//! `sutler demo-broker`, called as a platform and an application would call it.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::user::{App, Platform};
use crate::support::*;

fn plan(name: &str) -> Value {
    json!({"service_id": "demo-kv", "plan_id": format!("demo-kv-{name}")})
}

/// A broker with the small bucket `b`, and an application bound to it as `app`.
async fn with_a_bucket() -> (TempDir, Platform, App) {
    let directory = TempDir::new().unwrap();
    let broker = Platform::start(directory.path()).await;
    broker.call("PUT", "/b", plan("small")).await.expect(201);
    let app = bind(&broker, "app", json!({})).await;
    (directory, broker, app)
}

async fn bind(broker: &Platform, id: &str, body: Value) -> App {
    let reply = broker
        .call("PUT", &format!("/b/service_bindings/{id}"), body)
        .await;
    App::with(&reply.expect(201)["credentials"])
}

async fn work_ends(broker: &Platform, path: &str) -> Reply {
    let poll = async || {
        broker
            .call("GET", &format!("{path}/last_operation"), Value::Null)
            .await
    };
    let ended = async || Some(poll().await).filter(|reply| reply.body["state"] != "in progress");
    eventually("the work ends", ended).await
}

#[tokio::test]
async fn a_token_opens_its_own_bucket_until_it_is_unbound() {
    let (_directory, broker, app) = with_a_bucket().await;
    app.store("greeting", "hello").await.expect(204);
    assert_eq!(app.read("greeting").await, "hello");

    broker
        .call("PUT", "/other", plan("small"))
        .await
        .expect(201);
    let other = broker
        .call("PUT", "/other/service_bindings/app", json!({}))
        .await
        .expect(201);
    let trespasser = App::new(&app.uri, other["credentials"]["token"].as_str().unwrap());
    trespasser.call("GET", "/greeting").await.expect(401);
    broker.api.get(&app.uri).await.expect(401);
    broker.api.get("/v2/catalog").await.expect(401);

    for status in [200, 410] {
        broker
            .call("DELETE", "/b/service_bindings/app", Value::Null)
            .await
            .expect(status);
    }
    app.call("GET", "/greeting").await.expect(401);
}

#[tokio::test]
async fn a_reader_stays_a_reader_through_a_rotation() {
    let (_directory, broker, app) = with_a_bucket().await;
    app.store("greeting", "hello").await.expect(204);
    let first = bind(&broker, "first", json!({"parameters": {"role": "reader"}})).await;
    let second = bind(
        &broker,
        "second",
        json!({"predecessor_binding_id": "first"}),
    )
    .await;

    for reader in [first, second] {
        assert_eq!(reader.read("greeting").await, "hello");
        reader.store("greeting", "changed").await.expect(403);
        reader.call("POST", "/snapshots").await.expect(403);
    }
}

#[tokio::test]
async fn a_repeated_request_gets_the_same_thing_and_a_different_one_is_refused() {
    let (_directory, broker, _app) = with_a_bucket().await;
    let binding = "/b/service_bindings/app";
    let sized = |size| json!({"plan_id": "demo-kv-small", "parameters": {"size": size}});
    let cases = [
        ("the same provision", "PUT", "/b", plan("small"), 200),
        ("other parameters", "PUT", "/b", sized(json!(2)), 409),
        ("the same bind", "PUT", binding, json!({}), 200),
        (
            "another role",
            "PUT",
            binding,
            json!({"parameters": {"role": "reader"}}),
            409,
        ),
        ("an unknown plan", "PUT", "/c", plan("huge"), 400),
        (
            "a size out of range",
            "PUT",
            "/c",
            sized(json!(u64::MAX)),
            400,
        ),
        (
            "a size that is no number",
            "PUT",
            "/c",
            sized(json!("big")),
            400,
        ),
        (
            "large without accepts_incomplete",
            "PUT",
            "/c",
            plan("large"),
            422,
        ),
        ("an update of nothing", "PATCH", "/c", plan("small"), 404),
        ("a delete of nothing", "DELETE", "/c", Value::Null, 410),
    ];
    for (reason, method, path, body, status) in cases {
        let reply = broker.call(method, path, body).await;
        assert!(reply.status == status, "{reason}: {reply}");
    }
}

#[tokio::test]
async fn a_bucket_takes_any_key_and_no_more_than_its_size() {
    let (_directory, broker, app) = with_a_bucket().await;
    app.store("..%2Fbucket.json", "only a key")
        .await
        .expect(204);
    assert_eq!(
        app.call("GET", "").await.expect(200)["keys"],
        json!(["../bucket.json"])
    );
    app.call("DELETE", "/..%2Fbucket.json").await.expect(204);
    app.call("GET", "/..%2Fbucket.json").await.expect(404);
    app.store(&"k".repeat(81), "").await.expect(400);

    let largest = "x".repeat(256 * 1024);
    app.store("big", &format!("{largest}x")).await.expect(413);
    for key in ["a", "b", "c", "d", "d"] {
        app.store(key, &largest).await.expect(204);
    }
    app.store("e", "x").await.expect(507);
    broker
        .call("PATCH", "/b", json!({"parameters": {"size": 2}}))
        .await
        .expect(200);
    app.store("e", "x").await.expect(204);
}

#[tokio::test]
async fn a_snapshot_keeps_the_values_and_the_plan_of_its_time_and_is_taken_once() {
    let (_directory, broker, app) = with_a_bucket().await;
    let snapshot = |key| {
        let request = app
            .call("POST", "/snapshots")
            .header("idempotency-key", key);
        request.body("application/json", r#"{"by": "a test"}"#)
    };
    app.store("stock", "7").await.expect(204);
    let first = snapshot("one").await.expect(201);
    app.store("stock", "0").await.expect(204);
    broker
        .call("PATCH", "/b?accepts_incomplete=true", plan("large"))
        .await
        .expect(202);
    work_ends(&broker, "/b").await.expect(200);

    assert_eq!(snapshot("one").await.expect(200), first);
    snapshot("two").await.expect(201);
    let taken = app.call("GET", "/snapshots").await.items();
    assert_eq!(
        taken.iter().map(|it| &it["plan"]).collect::<Vec<_>>(),
        ["small", "large"]
    );
    assert_eq!(first["note"], json!({"by": "a test"}));
    assert_eq!(app.read("snapshots/1/stock").await, "7");
    assert_eq!(app.read("snapshots/2/stock").await, "0");
}

#[tokio::test]
async fn values_tokens_and_work_in_progress_survive_a_kill() {
    let (directory, mut broker, app) = with_a_bucket().await;
    app.store("greeting", "hello").await.expect(204);
    let before = broker
        .call("GET", "/b/service_bindings/app", Value::Null)
        .await
        .expect(200);
    broker
        .call("PUT", "/big?accepts_incomplete=true", plan("large"))
        .await
        .expect(202);
    broker.process.kill();

    let mut broker = Platform::start(directory.path()).await;
    let uri = format!("{}/buckets/b", broker.api.url());
    let app = App::new(&uri, before["credentials"]["token"].as_str().unwrap());
    assert_eq!(app.read("greeting").await, "hello");
    assert_eq!(work_ends(&broker, "/big").await.body["state"], "succeeded");

    broker
        .call("DELETE", "/big?accepts_incomplete=true", Value::Null)
        .await
        .expect(202);
    work_ends(&broker, "/big").await.expect(410);
    let left = broker.call("GET", "", Value::Null).await.items();
    assert_eq!(
        left,
        [json!({"id": "b", "plan": "small", "bindings": ["app"]})]
    );
    assert!(broker.process.terminate().await.success());
}

#[tokio::test]
async fn a_password_is_made_if_none_is_given_and_a_second_broker_is_kept_out() {
    let directory = TempDir::new().unwrap();
    let start = || {
        let mut command = sutler();
        command.args(["demo-broker", "--listen", "127.0.0.1:0", "--data-dir"]);
        Process::spawn(command.arg(directory.path()))
    };
    let mut first = start();
    let password = first.line_after("Password: ").await.unwrap();
    assert!(password.len() >= 32);

    let mut second = start();
    assert!(!second.exit().await.success());
    assert!(
        second.stderr().contains("another demo broker"),
        "{}",
        second.stderr()
    );
    first.kill();
    assert_eq!(start().line_after("Password: ").await, Some(password));
}
