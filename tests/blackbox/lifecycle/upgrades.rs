//! `maintenance_info`: which version an instance is on, and how it gets to the next.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn version(text: &str) -> Value {
    json!({"version": text})
}

fn conflict() -> Script {
    Script::json(422, json!({"error": "MaintenanceInfoConflict"}))
}

fn applied(instance: &Value) -> &Value {
    &instance["status"]["externalProperties"]["maintenanceVersion"]
}

/// Makes an instance on 1.0.0 of a plan that now offers 2.0.0, and gives its id.
async fn behind(scene: &Scene) -> String {
    scene.broker.set_dialect(Dialect::Textbook);
    scene.offer_version(Some("1.0.0")).await;
    let id = scene.provisioned(json!({})).await;
    scene.offer_version(Some("2.0.0")).await;
    id
}

#[tokio::test]
async fn an_upgrade_is_offered_and_sent_only_when_asked_for() {
    let scene = Scene::start().await;
    behind(&scene).await;
    let provision = scene.last_sent(Kind::Provision);
    assert_eq!(provision["maintenance_info"], version("1.0.0"));
    let resized = scene.updated(json!({"parameters": {"size": 2}})).await;
    assert_eq!(resized["status"]["availableMaintenanceVersion"], "2.0.0");
    assert_eq!(scene.last_sent(Kind::Update).get("maintenance_info"), None);

    let upgraded = scene.updated(json!({"maintenanceVersion": "2.0.0"})).await;
    let sent = scene.last_sent(Kind::Update);
    assert_eq!(sent["maintenance_info"], version("2.0.0"));
    assert_eq!(
        sent["previous_values"]["maintenance_info"],
        version("1.0.0")
    );
    assert_eq!(sent["plan_id"], "small-id");
    assert_eq!(sent.get("parameters"), None);
    assert_eq!(applied(&upgraded), "2.0.0");
    assert_eq!(upgraded["status"].get("availableMaintenanceVersion"), None);
}

#[tokio::test]
async fn an_upgrade_is_not_up_to_date_while_the_broker_shows_the_old_version() {
    let scene = Scene::start().await;
    let id = behind(&scene).await;
    scene.broker.once(Kind::Update, Script::status(200));
    scene
        .edit(&scene.instance, json!({"maintenanceVersion": "2.0.0"}))
        .await;
    scene.broker.received(Kind::Update, 1).await;
    scene.fetched_again(Kind::FetchInstance).await;
    assert!(is_false(&scene.read(&scene.instance).await, "UpToDate"));

    scene
        .broker
        .tamper_instance(&id, json!({"maintenance_info": version("2.0.0")}));
    scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(scene.broker.count(Kind::Update), 1);
}

#[tokio::test]
async fn an_upgrade_made_outside_is_followed() {
    let scene = Scene::with(watchful()).await;
    let id = behind(&scene).await;
    scene
        .broker
        .tamper_instance(&id, json!({"maintenance_info": version("2.0.0")}));
    let upgraded = scene
        .until(&scene.instance, |it| applied(it) == "2.0.0")
        .await;
    assert_eq!(upgraded["status"].get("availableMaintenanceVersion"), None);

    scene.updated(json!({"parameters": {"size": 2}})).await;
    let previous = &scene.last_sent(Kind::Update)["previous_values"];
    assert_eq!(previous["maintenance_info"], version("2.0.0"));
    assert_eq!(scene.broker.count(Kind::Update), 1);
}

#[tokio::test]
async fn a_version_conflict_brings_a_new_catalog_and_the_request_is_made_again() {
    let cases = [
        ("a provision", Kind::Provision),
        ("a plan change", Kind::Update),
    ];
    table(Server::builder(), cases, async |scene, kind| {
        scene.broker.set_dialect(Dialect::Textbook);
        scene.offer_version(Some("1.0.0")).await;
        if kind == Kind::Update {
            scene.provisioned(json!({})).await;
        }
        let mut catalog = default_catalog();
        set_version(&mut catalog["services"][0], Some("2.0.0"));
        scene.broker.set_catalog(catalog);
        scene.broker.once(kind, conflict());
        let order = scene.instance_with(json!({"plan": "large"}));
        assert!(scene.put(&scene.instance, order).await.status < 300);

        let instance = scene.until_true(&scene.instance, "UpToDate").await;
        assert_eq!(applied(&instance), "2.0.0");
    })
    .await;
}

#[tokio::test]
async fn a_conflict_that_the_catalog_does_not_explain_is_not_sent_again() {
    let scene = Scene::start().await;
    scene.offer_version(Some("1.0.0")).await;
    let fetches = scene.broker.count(Kind::Catalog);
    scene.broker.always(Kind::Provision, conflict());
    scene.ask_for_instance(json!({})).await;
    scene.broker.received(Kind::Catalog, fetches + 1).await;
    scene.let_the_server_work().await;

    scene.stalled(&scene.instance).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}
