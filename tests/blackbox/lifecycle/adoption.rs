//! Taking over what already exists at a broker, without touching it.

use serde_json::json;

use super::scene::*;
use crate::support::*;

/// An id that another platform might have chosen.
const ID: &str = "legacy db/1";

fn existing(scene: &Scene) {
    let instance = json!({"service_id": "kv-id", "plan_id": "small-id", "parameters": {"size": 5}});
    scene.broker.tamper_instance(ID, instance);
    let binding = json!({"instance_id": ID, "credentials": {"password": "from-before"}});
    scene.broker.tamper_binding("old-binding", binding);
}

#[tokio::test]
async fn an_observed_instance_is_ready_after_one_fetch_and_nothing_is_written() {
    let scene = Scene::with(Server::builder().flag("--observe-interval", "24h")).await;
    existing(&scene);
    scene
        .provisioned(json!({"externalID": ID, "parameters": {"size": 5}}))
        .await;

    let instance = scene.read(&scene.instance).await;
    assert!(is_true(&instance, "UpToDate"), "{instance:#}");
    assert_eq!(instance["spec"]["managementPolicies"], json!(["Observe"]));
    assert_eq!(
        instance["status"]["externalProperties"]["parameters"],
        json!({"size": 5})
    );
    let fetches = scene.broker.calls(Kind::FetchInstance);
    assert_eq!(fetches[0].path, "/v2/service_instances/legacy%20db%2F1");

    scene.remove(&scene.instance).await;
    assert_eq!(scene.broker.writes(), []);
}

#[tokio::test]
async fn an_instance_that_cannot_be_fetched_is_ready_on_trust() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["instances_retrievable"] = json!(false))
        .await;
    assert_eq!(scene.provisioned(json!({"externalID": ID})).await, ID);
    assert!(
        scene
            .broker
            .log()
            .iter()
            .all(|call| call.kind == Kind::Catalog)
    );
}

#[tokio::test]
async fn an_adopted_instance_is_never_created() {
    let scene = Scene::start().await;
    scene
        .ask_for_instance(json!({"externalID": ID, "managementPolicies": ["*"]}))
        .await;
    assert_eq!(
        reason(&scene.stalled(&scene.instance).await, "Stalled"),
        "NotFoundAtBroker"
    );

    scene
        .edit(&scene.instance, json!({"updateRequests": 1}))
        .await;
    scene.stalled(&scene.instance).await;
    assert_eq!(
        [Kind::Provision, Kind::Deprovision].map(|kind| scene.broker.count(kind)),
        [0, 0]
    );
}

#[tokio::test]
async fn with_full_policies_an_adopted_instance_is_managed_like_any_other() {
    let scene = Scene::start().await;
    existing(&scene);
    scene
        .provisioned(json!({"externalID": ID, "parameters": {"size": 5}}))
        .await;
    scene.updated(json!({"managementPolicies": ["*"]})).await;
    assert_eq!(scene.broker.writes(), []);

    scene.updated(json!({"plan": "large"})).await;
    scene.remove(&scene.instance).await;
    assert_eq!(scene.broker.writes(), [Kind::Update, Kind::Deprovision]);
    assert_eq!(scene.ids(Kind::Deprovision), [ID]);
}

#[tokio::test]
async fn an_adopted_binding_is_fetched_and_never_rotated_or_unbound() {
    let scene = Scene::start().await;
    existing(&scene);
    scene.provisioned(json!({"externalID": ID})).await;
    assert_eq!(
        scene.bound(json!({"externalID": "old-binding"})).await,
        "old-binding"
    );

    scene
        .edit(&scene.binding, json!({"rotationRequests": 1}))
        .await;
    scene.until(&scene.binding, is_settled).await;
    assert_eq!(
        scene.read(&scene.credentials).await,
        json!({"password": "from-before"})
    );
    scene.remove(&scene.binding).await;
    assert_eq!(scene.broker.writes(), []);
}

#[tokio::test]
async fn where_the_broker_cannot_be_asked_credentials_come_from_a_secret() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["bindings_retrievable"] = json!(false))
        .await;
    existing(&scene);
    scene.provisioned(json!({"externalID": ID})).await;
    scene
        .store_secret("kept", json!({"password": "from-a-file"}))
        .await;
    let spec = json!({
        "externalID": "old-binding",
        "credentialsFrom": {"secretRef": {"name": "kept"}},
        "managementPolicies": ["*"],
    });
    scene.bound(spec).await;

    assert_eq!(
        scene.read(&scene.credentials).await,
        json!({"password": "from-a-file"})
    );
    assert_eq!(scene.broker.count(Kind::FetchBinding), 0);
    scene.remove(&scene.binding).await;
    assert_eq!(scene.broker.writes(), [Kind::Unbind]);
    assert_eq!(scene.ids(Kind::Unbind), ["old-binding"]);
}

#[tokio::test]
async fn an_instance_of_another_class_is_not_adopted() {
    let scene = Scene::start().await;
    scene
        .broker
        .tamper_instance(ID, json!({"service_id": "sql-id"}));
    scene.ask_for_instance(json!({"externalID": ID})).await;
    let stalled = scene.stalled(&scene.instance).await;
    assert!(says(&stalled, "another class"), "{stalled:#}");
    assert!(originator(&scene.broker.calls(Kind::FetchInstance)[0]).is_string());
}

#[tokio::test]
async fn a_value_that_the_broker_spells_otherwise_is_adopted_as_it_is() {
    let scene = Scene::start().await;
    existing(&scene);
    let spec = json!({"externalID": ID, "parameters": {"size": "5"}, "managementPolicies": ["*"]});
    scene.provisioned(spec).await;
    assert!(is_true(&scene.read(&scene.instance).await, "UpToDate"));
    assert_eq!(scene.broker.writes(), []);
}
