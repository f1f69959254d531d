//! What needs a person is logged once, and so is its end.

use serde_json::{Value, json};

use crate::support::{Kind, Script, Server, eventually, path};

/// Once a line with `message` has been logged: the level and message of each line that has `value` as `field`,
/// apart from those about requests.
async fn lines_by(server: &Server, message: &str, field: &str, value: &str) -> Vec<String> {
    eventually(message, async || {
        let lines: Vec<_> = (server.logs().lines())
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|line| line[field] == value && line["message"] != "answered")
            .map(|line| format!("{} {}", line["level"], line["message"]).replace('"', ""))
            .collect();
        lines
            .iter()
            .any(|line| line.ends_with(message))
            .then_some(lines)
    })
    .await
}

#[tokio::test]
async fn a_stall_is_one_warning_and_its_end_one_line() {
    let (server, broker) = Server::builder()
        .flag("--log-format", "json")
        .start_with_broker()
        .await;
    broker.once(Kind::Provision, Script::error(400, "no capacity"));
    let db = path::instance("db");
    server
        .create(&db, json!({"class": "kv", "plan": "small"}))
        .await;
    server.stalled(&db).await;
    server
        .patch(&db, json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .expect(200);
    server.edit(&db, json!({"updateRequests": 1})).await;
    server.ready(&db).await;
    assert_eq!(
        lines_by(&server, "no longer stalled", "name", "db").await,
        ["WARN stalled", "INFO no longer stalled"]
    );
    assert!(server.logs().contains("no capacity"));
}

#[tokio::test]
async fn a_brokers_outage_is_one_warning_however_many_calls_meet_it() {
    let (server, broker) = Server::builder()
        .flag("--log-format", "json")
        .start_with_broker()
        .await;
    let fail = |kind, count| (0..count).for_each(|_| broker.once(kind, Script::status(401)));
    fail(Kind::Provision, 12);
    let names = ["a", "b", "c"].map(path::instance);
    for instance in &names {
        server
            .create(instance, json!({"class": "kv", "plan": "small"}))
            .await;
    }
    for instance in &names {
        server.ready(instance).await;
    }
    fail(Kind::Catalog, 3);
    server
        .edit(&path::broker("acme"), json!({"relistRequests": 1}))
        .await;
    assert_eq!(
        lines_by(&server, "can be fetched again", "broker", "acme").await,
        [
            "WARN calls to the broker keep failing",
            "INFO calls to the broker work again",
            "WARN the broker's catalog cannot be fetched",
            "INFO the broker's catalog can be fetched again",
        ]
    );
}
