//! What every call to a broker carries, and how many are made at once.

use base64::{Engine, prelude::BASE64_STANDARD};
use uuid::Uuid;

use super::*;

fn small(broker: &str) -> Value {
    json!({"class": "kv", "plan": "small", "broker": broker})
}

async fn until_metric(server: &Server, sample: &str) -> String {
    eventually(sample, async || {
        let text = server.get("/metrics").await.text;
        text.lines().any(|line| line == sample).then_some(text)
    })
    .await
}

#[tokio::test]
async fn a_call_names_the_request_and_the_user_that_caused_it() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    let created = server
        .put(&path::instance("orders"), json!({"spec": small("acme")}))
        .await;
    let headers = &broker.received(Kind::Provision, 1).await[0].headers;

    assert_eq!(headers["x-broker-api-version"], "2.17");
    assert_eq!(
        headers["x-broker-api-request-identity"],
        created.header("x-request-id").unwrap()
    );
    let user = BASE64_STANDARD.encode(r#"{"username":"admin"}"#);
    assert_eq!(
        headers["x-broker-api-originating-identity"],
        format!("sutler {user}")
    );
    assert!(!broker.calls(Kind::Catalog)[0].headers["x-broker-api-request-identity"].is_empty());
}

#[tokio::test]
async fn the_organization_and_space_ids_survive_a_restart() {
    let broker = Broker::start();
    let mut server = serving(&broker).await;
    server.provision("before", small("acme")).await;
    server.restart().await;
    server.provision("after", small("acme")).await;

    let calls = broker.calls(Kind::Provision);
    let organization: Uuid = calls[0].body["organization_guid"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(calls[1].body["organization_guid"], organization.to_string());
    assert_eq!(
        calls[1].body["space_guid"],
        Uuid::new_v5(&organization, NAMESPACE.as_bytes()).to_string()
    );
}

#[tokio::test]
async fn a_broker_gets_no_more_calls_at_once_than_its_limit() {
    let (broker, gate) = (Broker::start(), Gate::new());
    let server = serving(&broker).await;
    server.edit(ACME, json!({"maxConcurrentRequests": 2})).await;
    broker.always(Kind::Provision, Script::normal().held(&gate));
    let instances: Vec<_> = (0..7)
        .map(|index| path::instance(&format!("i{index}")))
        .collect();
    for instance in &instances {
        server.create(instance, small("acme")).await;
    }
    until_metric(&server, "sutler_queue_parked 5").await;
    assert_eq!(broker.received(Kind::Provision, 2).await.len(), 2);

    server.edit(ACME, json!({"maxConcurrentRequests": 3})).await;
    until_metric(&server, "sutler_queue_parked 4").await;
    assert_eq!(broker.received(Kind::Provision, 3).await.len(), 3);

    gate.open();
    for instance in &instances {
        server.ready(instance).await;
    }
    assert_eq!(broker.count(Kind::Provision), 7);
}

#[tokio::test]
async fn a_broker_that_hangs_on_a_thousand_instances_delays_no_other() {
    let (hanging, sound) = (Broker::start(), Broker::start());
    let server = Server::builder()
        .flag("--broker-timeout", "1h")
        .start()
        .await;
    server.register("acme", &hanging).await;
    server.register("sound", &sound).await;
    // More calls than there are workers.
    server
        .edit(ACME, json!({"maxConcurrentRequests": 200}))
        .await;
    hanging.always(Kind::Provision, Script::hang());
    let create_every_tenth = async |first: usize| {
        for index in (first..1000).step_by(10) {
            server
                .create(&path::instance(&format!("i{index}")), small("acme"))
                .await;
        }
    };
    futures_util::future::join_all((0..10).map(create_every_tenth)).await;
    hanging.received(Kind::Provision, 200).await;

    server.provision("lucky", small("sound")).await;
    assert_eq!(hanging.count(Kind::Provision), 200);
}

#[tokio::test]
async fn gauges_follow_the_objects_and_name_none_of_them() {
    let broker = Broker::start();
    let mut server = serving(&broker).await;
    server.provision("orders", small("acme")).await;
    broker.set_mode(Mode::Stuck);
    server.create(&path::instance("slow"), small("acme")).await;
    let instances = |condition: &str, count: usize| {
        format!(
            r#"sutler_objects_by_condition{{kind="ServiceInstance",condition="{condition}"}} {count}"#
        )
    };
    let text = until_metric(&server, &instances("Reconciling", 1)).await;
    assert!(text.contains(r#"sutler_broker_calls_total{purpose="catalog",outcome="2xx"} 1"#));
    assert!(text.contains(r#"sutler_queue_depth{kind="ServiceInstance",state="waiting"}"#));
    assert!(
        ["acme", "shop", "orders"]
            .iter()
            .all(|name| !text.contains(name)),
        "{text}"
    );

    server.restart().await;
    until_metric(&server, &instances("Ready", 1)).await;
    let idle = "sutler_oldest_operation_age_seconds 0\n";
    let has_aged = async || (!server.get("/metrics").await.text.contains(idle)).then_some(());
    eventually("the operation has an age", has_aged).await;

    broker.set_mode(Mode::Sync);
    let text = until_metric(&server, &instances("Ready", 2)).await;
    assert!(text.contains(idle), "{text}");
    server.remove(&path::instance("orders")).await;
    until_metric(&server, &instances("Ready", 1)).await;
}
