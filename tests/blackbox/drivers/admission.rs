//! What is wrong with a driver's Broker is said when it is written. No server is needed.

use serde_json::{Value, json};

use crate::support::*;

/// Nothing listens on port 1.
const URL: &str = "postgres://127.0.0.1:1/postgres";

fn broker(mut spec: Value) -> Value {
    let mut whole = json!({"url": URL, "auth": {"secretRef": {"name": "main"}}});
    json_patch::merge(&mut whole, &spec.take());
    json!({"spec": whole})
}

#[tokio::test]
async fn a_broker_that_cannot_work_is_refused_with_the_field_and_the_cure() {
    let server = Server::start().await;
    let pem = rcgen::generate_simple_self_signed(["db".to_owned()])
        .unwrap()
        .cert
        .pem();
    let url = |rest: &str| json!({"url": format!("{URL}?{rest}")});
    let plan = |plan: Value| json!({"driver": {"plans": [plan]}});
    let settings = |settings: Value| plan(json!({"name": "small", "settings": settings}));
    for (spec, words) in [
        (
            json!({"url": "oracle://127.0.0.1:1"}),
            ["spec.url", "postgres"],
        ),
        (
            json!({"url": "postgres://me:hunter2@127.0.0.1:1/x"}),
            ["spec.url", "Secret"],
        ),
        (
            json!({"url": "postgres:///postgres"}),
            ["spec.url", "one host"],
        ),
        (
            json!({"url": "postgres://%2Ftmp/postgres"}),
            ["spec.url", "one host"],
        ),
        (
            json!({"url": "postgres://me:hunter2#@127.0.0.1:1/x"}),
            ["spec.url", "Secret"],
        ),
        (
            json!({"url": "postgres://127.0.0.1:1/hunter2@127.0.0.1:1/x"}),
            ["spec.url", "Secret"],
        ),
        (url("password=hunter2"), ["spec.url", "Secret"]),
        (url("sslrootcert=/etc/hunter2"), ["spec.url", "caBundle"]),
        (url("host=/tmp"), ["spec.url", "takes only"]),
        (url("sslmode=always"), ["spec.url", "verify-full"]),
        (url("sslmode=verify-ca"), ["spec.caBundle", "needed"]),
        (
            json!({"url": format!("{URL}?sslmode=disable"), "caBundle": pem}),
            ["spec.caBundle", "verify-full"],
        ),
        (json!({"auth": null}), ["spec.auth", "Secret"]),
        (
            json!({"url": "http://127.0.0.1:1", "driver": {"class": "x"}}),
            ["spec.driver", "remove"],
        ),
        (
            json!({"driver": {"clas": "x"}}),
            ["spec.driver.clas", "class"],
        ),
        (
            json!({"driver": {"class": "a'b"}}),
            ["spec.driver.class", "lower"],
        ),
        (
            json!({"driver": {"publicHost": "h/x?y"}}),
            ["spec.driver.publicHost", ":6432"],
        ),
        (
            json!({"driver": {"plans": [{"name": "a"}, {"name": "a"}]}}),
            ["plans[1].name", "another"],
        ),
        (plan(json!({"name": "a\"b"})), ["plans[0].name", "lower"]),
        (
            plan(json!({"name": "a", "monthlyCost": {"usd": -1}})),
            ["monthlyCost", "0 or more"],
        ),
        (
            settings(json!({"conections": 5})),
            ["settings.conections", "did you mean"],
        ),
        (
            settings(json!({"connections": "5; DROP"})),
            ["settings.connections", "whole number"],
        ),
        (
            settings(json!({"connections": 0})),
            ["settings.connections", "from 1"],
        ),
        (
            settings(json!({"statementTimeout": 30})),
            ["settings.statementTimeout", "30s"],
        ),
        (
            settings(json!({"extensions": ["a\"b"]})),
            ["settings.extensions", "pgcrypto"],
        ),
    ] {
        let reply = server.put("brokers/main", broker(spec)).await;
        reply.refused(422, &words);
        assert!(!reply.text.contains("hunter2"), "{reply}");
    }
    assert_eq!(server.get("brokers").await.names(), [""; 0]);
}

#[tokio::test]
async fn a_server_that_is_down_or_a_secret_that_is_no_login_shows_in_the_status() {
    let server = Server::start().await;
    server
        .put("brokers/main", broker(json!({})))
        .await
        .expect(201);
    for (values, wanted) in [
        (json!({"token": "abcdefgh"}), "AuthSecretUnusable"),
        (
            json!({"username": "admin", "password": 12345678}),
            "BrokerUnreachable",
        ),
    ] {
        let secret = "namespaces/sutler-system/secrets/main";
        server.put(secret, json!({"values": values})).await;
        let says_why = |it: &Value| reason(it, "Reconciling") == wanted;
        assert!(is_false(
            &server.until("brokers/main", says_why).await,
            "Ready"
        ));
    }
}

#[tokio::test]
async fn a_broker_with_instances_cannot_become_a_driver() {
    let (server, acme) = (Server::start().await, Broker::start());
    server.register("acme", &acme).await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    let change = || server.patch("brokers/acme", json!({"spec": {"url": URL}}));
    change()
        .await
        .refused(422, &["spec.url", "add another Broker"]);
    server.remove(&path::instance("db")).await;
    change().await.expect(200);
}
