//! Reading credentials: their types, formats and transforms, and waiting for a change.

use std::process::Command;

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

async fn bind_to(scene: &Scene, credentials: Value) {
    scene
        .broker
        .set_bind_result(json!({"credentials": credentials}));
    scene.make(Subject::Binding).await;
}

async fn lines(scene: &Scene, format: &str) -> Vec<String> {
    let reply = scene.get(&scene.credentials).query("format", format).await;
    reply.expect(200);
    let mut lines: Vec<_> = reply.text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn credentials_come_back_as_the_same_json() {
    let scene = Scene::start().await;
    let credentials = json!({
        "a/b": {"$ref": [1, {"deep": null}]}, "$c": true, "port": 5432, "big": u64::MAX,
        "ratio": 0.5, "empty": {}, "none": null, "text": "é \"x\"\n",
    });
    bind_to(&scene, credentials.clone()).await;

    assert_eq!(scene.read(&scene.credentials).await, credentials);
    assert_eq!(
        scene.read(&path::secret("acme")).await["values"],
        credentials
    );
}

#[tokio::test]
async fn the_shell_and_docker_formats_make_variables_of_the_keys() {
    let scene = Scene::start().await;
    bind_to(
        &scene,
        json!({"db-uri": "kv://a b", "port": 5432, "tls.ca": {"on": true}}),
    )
    .await;

    let quoted = [
        "DB_URI='kv://a b'",
        "PORT='5432'",
        r#"TLS_CA='{"on":true}'"#,
    ];
    assert_eq!(lines(&scene, "shell").await, quoted);
    let bare = ["DB_URI=kv://a b", "PORT=5432", r#"TLS_CA={"on":true}"#];
    assert_eq!(lines(&scene, "docker").await, bare);
    let unknown = scene.get(&scene.credentials).query("format", "xml").await;
    assert!(
        matches!(unknown.status, 400 | 422) && unknown.text.contains("shell"),
        "{unknown}"
    );
}

#[tokio::test]
async fn a_shell_reads_any_value_back_as_text() {
    let scene = Scene::start().await;
    let value = "it's $(echo run) `echo run` \\ \"$HOME\"\nsecond line";
    bind_to(&scene, json!({"password": value, "2nd key": "x"})).await;

    let script = scene
        .get(&scene.credentials)
        .query("format", "shell")
        .await
        .text;
    let script = format!("set -e\n{script}\nprintf %s \"$PASSWORD\"");
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), value, "{output:?}");
}

#[tokio::test]
async fn what_a_format_cannot_hold_is_refused_by_key_and_never_by_value() {
    let clash = json!({"db-uri": "hidden-value", "db.uri": "hidden-value"});
    let cases = [
        (
            "two keys make one variable",
            (clash.clone(), "shell", "db-uri"),
        ),
        ("under docker too", (clash, "docker", "db.uri")),
        (
            "an env-file has no line breaks",
            (json!({"pem": "hidden-value\nx"}), "docker", "pem"),
        ),
    ];
    table(
        Server::builder(),
        cases,
        async |scene, (credentials, format, key)| {
            bind_to(scene, credentials).await;
            let reply = scene.get(&scene.credentials).query("format", format).await;
            reply.refused(422, &[key]);
            assert!(!reply.text.contains("hidden-value"), "{reply}");
        },
    )
    .await;
}

#[tokio::test]
async fn transforms_apply_in_order_and_are_edited_without_a_new_bind() {
    let scene = Scene::start().await;
    let raw = json!({"uri": "kv://x", "hosts": ["a", "b"], "password": "hidden-value"});
    bind_to(&scene, raw.clone()).await;
    scene.store_secret("extra", json!({"pool": 5})).await;

    let transforms = json!([
        {"renameKey": {"from": "uri", "to": "DATABASE_URL"}},
        {"addKey": {"key": "host", "pointer": "/hosts/0"}},
        {"removeKey": {"key": "hosts"}},
        {"addKey": {"key": "uri", "value": {"fixed": true}}},
        {"removeKey": {"key": "password"}},
        {"addKeysFrom": {"secretRef": {"name": "extra"}}},
    ]);
    scene
        .edit(&scene.binding, json!({"secretTransforms": transforms}))
        .await;
    scene.ready(&scene.binding).await;
    let shaped = json!({"DATABASE_URL": "kv://x", "host": "a", "uri": {"fixed": true}, "pool": 5});
    assert_eq!(scene.read(&scene.credentials).await, shaped);

    scene
        .edit(&scene.binding, json!({"secretTransforms": null}))
        .await;
    scene.ready(&scene.binding).await;
    assert_eq!(scene.read(&scene.credentials).await, raw);
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
}

#[tokio::test]
async fn credentials_shown_once_survive_a_transform_that_fails() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["bindings_retrievable"] = json!(false))
        .await;
    scene.provisioned(json!({})).await;
    let broken = json!([{"addKey": {"key": "host", "pointer": "/nowhere"}}]);
    scene
        .ask_for_binding(json!({"secretTransforms": broken}))
        .await;
    let stalled = scene.stalled(&scene.binding).await;
    assert!(
        message(&stalled, "Stalled").contains("/nowhere"),
        "{stalled:#}"
    );

    scene
        .edit(&scene.binding, json!({"secretTransforms": null}))
        .await;
    let id = external_id(&scene.ready(&scene.binding).await);
    assert_eq!(
        scene.read(&scene.credentials).await["password"],
        format!("password-{id}")
    );
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
}

#[tokio::test]
async fn a_reader_with_the_etag_waits_until_the_credentials_change() {
    let scene = Scene::start().await;
    scene.make(Subject::Binding).await;
    let first = scene.get(&scene.credentials).await;
    let tag = first.header("etag").unwrap();
    let unless_same = || scene.get(&scene.credentials).header("if-none-match", tag);

    let waiting = tokio::spawn(unless_same().wait().into_future());
    scene
        .patch(&scene.binding, json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .expect(200);
    unless_same().await.expect(304);
    unless_same().query("wait", 1).await.expect(304);
    assert!(
        !waiting.is_finished(),
        "a change to the binding alone is no news"
    );

    scene
        .edit(&scene.binding, json!({"rotationRequests": 1}))
        .await;
    let second = waiting.await.unwrap();
    assert_ne!(second.expect(200)["password"], first.body["password"]);
    assert_ne!(second.header("etag"), Some(tag));
    assert_eq!(unless_same().wait().await.expect(200), second.body);
}

#[tokio::test]
async fn a_waiting_reader_learns_that_the_binding_has_gone() {
    let scene = Scene::start().await;
    scene.make(Subject::Binding).await;
    let first = scene.get(&scene.credentials).await;
    let again = scene
        .get(&scene.credentials)
        .header("if-none-match", first.header("etag").unwrap());

    let (reply, ()) = tokio::join!(again.wait(), scene.remove(&scene.binding));
    reply.refused(404, &[]);
}
