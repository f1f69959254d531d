//! One broker's trouble is no other broker's.

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::scene::*;
use crate::support::*;

async fn ask_for_many(scene: &Scene, count: usize) {
    let create = async |number| {
        let path = path::instance(&format!("{}-{number}", scene.name));
        scene
            .put(&path, scene.instance_with(json!({})))
            .await
            .expect(201);
    };
    stream::iter(0..count).for_each_concurrent(32, create).await;
}

#[tokio::test]
async fn a_broker_that_hangs_on_a_thousand_instances_delays_no_other() {
    // Longer than the test's patience, so the hanging calls never give their places up.
    let server = Server::builder()
        .flag("--broker-timeout", "1h")
        .start()
        .await;
    let (stuck, healthy) = (
        Scene::on(&server, "stuck").await,
        Scene::on(&server, "well").await,
    );
    stuck.broker.always(Kind::Provision, Script::hang());
    ask_for_many(&stuck, 1000).await;
    stuck.broker.received(Kind::Provision, 32).await;

    healthy.make(Subject::Binding).await;
    assert_eq!(
        stuck.broker.count(Kind::Provision),
        32,
        "the default limit on calls in flight"
    );
}

#[tokio::test]
async fn calls_past_a_brokers_limit_wait_their_turn() {
    let (scene, gate) = (Scene::start().await, Gate::new());
    scene
        .edit(&path::broker("acme"), json!({"maxConcurrentRequests": 2}))
        .await;
    scene.ready(&path::broker("acme")).await;
    scene
        .broker
        .always(Kind::Provision, Script::normal().held(&gate));
    ask_for_many(&scene, 6).await;

    scene.broker.received(Kind::Provision, 2).await;
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::Provision), 2);
    gate.open();
    for number in 0..6 {
        scene
            .ready(&path::instance(&format!("acme-{number}")))
            .await;
    }
}
