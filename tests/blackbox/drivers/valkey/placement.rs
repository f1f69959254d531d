//! Several servers of one class. Any driver would do; this one's server starts fastest.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Daemon, Setup};
use crate::{
    drivers::{
        fixture::Fixture,
        setup::{BROKER, text},
    },
    support::*,
};

async fn order(setup: &Setup, name: &str, mut spec: Value) -> Reply {
    spec["class"] = "valkey".into();
    setup
        .sutler
        .put(&path::instance(name), json!({"spec": spec}))
        .await
}

async fn placed(setup: &Setup, name: &str, plan: &str) -> String {
    let instance = order(setup, name, json!({"plan": plan})).await.expect(201);
    text(&instance["spec"]["broker"]).to_owned()
}

#[tokio::test]
#[ignore = "needs Valkey"]
async fn an_instance_goes_to_the_ready_server_with_its_plan_and_the_fewest_instances() {
    let setup = Setup::start().await;
    let plans = json!([{"name": "small"}, {"name": "rare"}]);
    setup.register("second", json!({"plans": plans})).await;
    setup.register("hidden", json!({})).await;
    setup
        .sutler
        .edit("brokers/hidden", json!({"visibleTo": ["elsewhere"]}))
        .await;
    for (name, plan, broker) in [
        ("a", "rare", "second"),
        ("b", "rare", "second"),
        ("c", "small", "main"),
        ("d", "large", "main"),
        ("e", "small", "main"),
        ("f", "small", "second"),
    ] {
        assert_eq!(placed(&setup, name, plan).await, broker, "{name}");
        setup.sutler.ready(&path::instance(name)).await;
    }
    // The same manifest, applied again, moves nothing.
    let again = order(&setup, "f", json!({"plan": "small"}))
        .await
        .expect(200);
    assert_eq!(again["spec"]["broker"], "second");

    for (spec, words) in [
        (json!({}), ["spec.plan", "large, rare, small"]),
        (json!({"plan": "rar"}), ["spec.plan", "did you mean"]),
        (
            json!({"plan": "small", "externalID": "x"}),
            ["spec.broker", "main, second"],
        ),
    ] {
        order(&setup, "odd", spec).await.refused(422, &words);
    }
    setup
        .sutler
        .create("policies/house", json!({"defaults": {"plan": "rare"}}))
        .await;
    let by_default = order(&setup, "g", json!({})).await.expect(201);
    assert_eq!(by_default["spec"]["plan"], "rare");

    let closed = ReservedPort::any();
    setup
        .sutler
        .edit(BROKER, json!({"url": setup.server.url(closed.port)}))
        .await;
    setup.assert_server_refused("refused").await;
    assert_eq!(placed(&setup, "h", "small").await, "second");
    let reply = order(&setup, "i", json!({"plan": "large"})).await;
    reply.refused(422, &["ready", "main"]);
}

#[tokio::test]
#[ignore = "needs Valkey"]
async fn a_server_that_gives_no_answer_gets_no_more_instances() {
    let (setup, mut other) = (Setup::start().await, Daemon::start().await);
    let mut spec = setup.broker_spec(other.port());
    spec["driver"]["publicHost"] = Value::Null;
    setup.sutler.create("brokers/first", spec).await;
    setup.sutler.ready("brokers/first").await;
    other.stop().await;

    assert_eq!(placed(&setup, "waiting", "small").await, "first");
    let is_down = |it: &Value| reason(it, "Reconciling") == "BrokerUnreachable";
    setup.sutler.until("brokers/first", is_down).await;
    for name in ["a", "b", "c"] {
        assert_eq!(placed(&setup, name, "small").await, "main");
    }
    other.start_again().await;
    setup.sutler.ready("brokers/first").await;
    assert_eq!(placed(&setup, "d", "small").await, "first");
}

#[tokio::test]
#[ignore = "needs Valkey"]
async fn concurrent_creates_overfill_no_server() {
    let setup = Setup::start().await;
    setup
        .sutler
        .edit(BROKER, json!({"driver": {"maxInstances": 3}}))
        .await;
    setup.sutler.ready(BROKER).await;
    setup.register("second", json!({"maxInstances": 5})).await;
    let create =
        async |number| order(&setup, &format!("db{number}"), json!({"plan": "small"})).await;
    let mut brokers = Vec::new();
    for reply in join_all((0..24).map(create)).await {
        match reply.status {
            201 => brokers.push(text(&reply.expect(201)["spec"]["broker"]).to_owned()),
            _ => drop(reply.refused(422, &["full", "main, second", "maxInstances"])),
        }
    }
    brokers.sort();
    assert_eq!(brokers, [&["main"; 3][..], &["second"; 5]].concat());
}

#[tokio::test]
#[ignore = "needs Valkey"]
async fn with_a_broker_that_is_no_driver_the_user_chooses() {
    let (setup, acme) = (Setup::start().await, Broker::start());
    setup.sutler.register("acme", &acme).await;
    setup.register("second", json!({"class": "kv"})).await;
    let spec = json!({"spec": {"class": "kv", "plan": "small"}});
    let reply = setup.sutler.put(&path::instance("db"), spec).await;
    reply.refused(422, &["spec.broker", "acme, second"]);
}
