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
async fn so_is_one_of_mysql_or_valkey() {
    let server = Server::start().await;
    let (mysql, valkey) = ("mysql://127.0.0.1:1", "valkey://127.0.0.1:1");
    let at = |url: &str, rest: &str| json!({"url": format!("{url}{rest}")});
    let trusting = |url: String| json!({"url": url, "caBundle": super::tls::authority().0});
    let settings = |url: &str, settings: Value| json!({"url": url, "driver": {"plans": [{"name": "a", "settings": settings}]}});
    for (spec, words) in [
        (at("mysql:///db", ""), ["spec.url", "one host"]),
        (at(mysql, "?password=hunter2"), ["spec.url", "Secret"]),
        (at(mysql, "?socket=/hunter2"), ["spec.url", "takes only"]),
        (at(mysql, "?sslmode=hunter2"), ["spec.url", "verify-full"]),
        (
            trusting(format!("{mysql}?ssl-mode=REQUIRED")),
            ["spec.caBundle", "verify-full"],
        ),
        (
            settings(mysql, json!({"connections": 0})),
            ["connections", "from 1"],
        ),
        (
            settings(mysql, json!({"statementTimeout": "0s"})),
            ["statementTimeout", "30s"],
        ),
        (
            at("redis://:hunter2@127.0.0.1:1", ""),
            ["spec.url", "Secret"],
        ),
        (at(valkey, "/3"), ["spec.url", "no database"]),
        (at(valkey, "?db=3"), ["spec.url", "no parameters"]),
        (trusting(valkey.to_owned()), ["spec.caBundle", "valkeys://"]),
        (
            json!({"url": valkey, "auth": null}),
            ["spec.auth", "Secret"],
        ),
        (
            settings(valkey, json!({"scripts": "no"})),
            ["scripts", "true or false"],
        ),
        (
            settings(valkey, json!({"deniedCommands": ["get +@all"]})),
            ["deniedCommands", "flushdb"],
        ),
    ] {
        let reply = server.put("brokers/main", broker(spec)).await;
        reply.refused(422, &words);
        assert!(!reply.text.contains("hunter2"), "{reply}");
    }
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
async fn a_broker_for_rabbitmq_or_s3_is_checked_too() {
    let server = Server::start().await;
    let (mq, s3, admin) = (
        "rabbitmq+http://127.0.0.1:1",
        "s3+http://127.0.0.1:1",
        "http://127.0.0.1:1",
    );
    let garage = |more: Value| {
        let mut spec =
            json!({"url": s3, "driver": {"s3": {"dialect": "garage", "adminURL": admin}}});
        json_patch::merge(&mut spec, &more);
        spec
    };
    let block = |block: Value| garage(json!({"driver": {"s3": block}}));
    let settings = |settings: Value| json!({"plans": [{"name": "a", "settings": settings}]});
    for (spec, words) in [
        (
            json!({"url": "amqp://127.0.0.1:1"}),
            ["spec.url", "rabbitmq+https"],
        ),
        (
            json!({"url": format!("{mq}?amqps=hunter2")}),
            ["spec.url", "amqps=true"],
        ),
        (
            json!({"url": mq, "driver": settings(json!({"queueSize": "big"}))}),
            ["settings.queueSize", "10GiB"],
        ),
        (
            json!({"url": mq, "driver": {"s3": {"dialect": "garage"}}}),
            ["spec.driver.s3", "remove"],
        ),
        (json!({"url": s3}), ["s3.dialect", "aws or garage"]),
        (
            garage(json!({"url": format!("{s3}/bucket")})),
            ["spec.url", "no bucket"],
        ),
        (
            json!({"url": s3, "auth": null, "driver": garage(json!({}))["driver"]}),
            ["spec.auth", "token"],
        ),
        (
            garage(json!({"driver": settings(json!({"keepVersionsDays": 1}))})),
            ["keepVersionsDays", "size"],
        ),
        (block(json!({"adminURL": null})), ["s3.adminURL", "3903"]),
        (
            block(json!({"adminURL": "http://me:hunter2@127.0.0.1:1"})),
            ["s3.adminURL", "no login"],
        ),
        (block(json!({"region": "a/b"})), ["s3.region", "eu-west-1"]),
        (block(json!({"dialect": "aws"})), ["s3.region", "eu-west-1"]),
        (
            block(json!({"permissionsBoundary": "x"})),
            ["s3.permissionsBoundary", "ARN"],
        ),
    ] {
        let reply = server.put("brokers/main", broker(spec)).await;
        reply.refused(422, &words);
        assert!(!reply.text.contains("hunter2"), "{reply}");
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
