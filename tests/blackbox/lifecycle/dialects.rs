//! Whole lives at brokers with the habits of cloud-service-broker and of Spring Cloud Open Service Broker.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

async fn in_each_dialect(run: impl AsyncFn(&Scene)) {
    let cases = Dialect::ALL.map(|dialect| (format!("{dialect:?}"), dialect));
    table(watchful(), cases, async |scene, dialect| {
        scene.broker.set_dialect(dialect);
        run(scene).await;
    })
    .await;
}

async fn cloud_service_broker() -> Scene {
    let scene = Scene::with(watchful()).await;
    scene.broker.set_dialect(Dialect::CloudServiceBroker);
    scene.offer_version(Some("1.0.0")).await;
    scene
}

#[tokio::test]
async fn an_instance_is_provisioned_bound_updated_upgraded_and_deleted() {
    in_each_dialect(async |scene| {
        scene.broker.set_mode(Mode::Async);
        scene.offer_version(Some("1.0.0")).await;
        let parameters = json!({CREATE_ONLY: "eu", "size": 1});
        let id = scene.provisioned(json!({"parameters": parameters})).await;
        scene.bound(json!({"rotationOverlap": "0s"})).await;
        scene.updated(json!({"parameters": {"size": 2}})).await;
        scene.updated(json!({"updateRequests": 1})).await;
        scene.offer_version(Some("2.0.0")).await;
        let all_at_once =
            json!({"maintenanceVersion": "2.0.0", "plan": "large", "parameters": {"size": 3}});
        scene.updated(all_at_once).await;

        let held = &scene.broker.instances()[&id];
        assert_eq!(held["plan_id"], "large-id");
        assert_eq!(held["parameters"], json!({CREATE_ONLY: "eu", "size": 3}));
        assert_eq!(held["maintenance_info"]["version"], "2.0.0");
        assert_eq!(scene.broker.count(Kind::Update), 4);

        scene
            .edit(&scene.binding, json!({"rotationRequests": 1}))
            .await;
        let rotated = external_id(&scene.ready(&scene.binding).await);
        scene.fetched_again(Kind::FetchBinding).await;
        let credentials = scene.read(&scene.credentials).await;
        assert_eq!(credentials["password"], format!("password-{rotated}"));

        let delete = scene.delete(&scene.instance).query("cascade", true);
        delete.wait().await.expect(200);
        assert!(scene.broker.is_empty());
    })
    .await;
}

#[tokio::test]
async fn an_instance_can_be_changed_after_its_plan_gains_or_drops_a_version() {
    in_each_dialect(async |scene| {
        scene.provisioned(json!({})).await;
        scene.offer_version(Some("1.0.0")).await;
        scene.updated(json!({"plan": "large"})).await;
        scene.offer_version(None).await;
        let instance = scene.updated(json!({"parameters": {"size": 2}})).await;

        let applied = &instance["status"]["externalProperties"];
        assert_eq!(applied.get("maintenanceVersion"), None);
        assert_eq!(applied["parameters"]["size"], 2);
    })
    .await;
}

#[tokio::test]
async fn a_plan_that_changed_outside_is_drift_and_loses_neither_instance_nor_binding() {
    in_each_dialect(async |scene| {
        // Adopted, since one that we provisioned has 30 seconds' grace.
        let held = json!({"service_id": "kv-id", "plan_id": "small-id"});
        scene.broker.tamper_instance(&scene.name, held);
        scene.provisioned(json!({"externalID": scene.name})).await;
        scene.bound(json!({})).await;
        scene.fetched_again(Kind::FetchBinding).await;
        scene
            .broker
            .tamper_instance(&scene.name, json!({"plan_id": "large-id"}));

        assert!(is_true(
            &scene.saying(&scene.instance, "Drifted").await,
            "Ready"
        ));
        scene.fetched_again(Kind::FetchBinding).await;
        assert!(is_true(&scene.read(&scene.binding).await, "Ready"));
    })
    .await;
}

#[tokio::test]
async fn a_delete_ends_though_the_broker_has_forgotten_the_create_that_it_accepted() {
    in_each_dialect(async |scene| {
        for subject in [Subject::Binding, Subject::Instance] {
            let path = scene.prepare(subject).await;
            scene.broker.once(subject.create(), Script::status(202));
            let polls = scene.broker.count(subject.poll());
            scene.ask_for(subject).await;
            scene.broker.received(subject.poll(), polls + 1).await;
            scene.remove(path).await;
            if subject == Subject::Binding {
                scene.remove(&scene.instance).await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn deletes_end_though_the_broker_has_lost_the_instance_with_its_bindings() {
    in_each_dialect(async |scene| {
        let instance = scene.provisioned(json!({})).await;
        let binding = scene.bound(json!({})).await;
        scene.broker.tamper_binding(&binding, Value::Null);
        scene.broker.tamper_instance(&instance, Value::Null);
        let delete = scene.delete(&scene.instance).query("cascade", true);
        delete.wait().await.expect(200);
    })
    .await;
}

#[tokio::test]
async fn a_delete_that_a_withdrawn_plan_holds_up_says_so() {
    let cases = [Dialect::CloudServiceBroker, Dialect::Spring].map(|it| (format!("{it:?}"), it));
    table(Server::builder(), cases, async |scene, dialect| {
        scene.broker.set_dialect(dialect);
        scene.provisioned(json!({})).await;
        let mut catalog = default_catalog();
        catalog["services"][0]["plans"][0]["id"] = json!("small-2");
        scene.broker.set_catalog(catalog);
        scene.delete(&scene.instance).await.expect(202);
        scene.saying(&scene.instance, "left the catalog").await;

        scene.broker.set_catalog(default_catalog());
        scene.gone(&scene.instance).await;
    })
    .await;
}

#[tokio::test]
async fn an_update_that_needs_an_upgrade_first_names_the_field_to_set() {
    let cases = [("left behind", false), ("adopted", true)];
    table(Server::builder(), cases, async |scene, is_adopted| {
        scene.broker.set_dialect(Dialect::CloudServiceBroker);
        scene.offer_version(Some("1.0.0")).await;
        let mut spec = json!({});
        if is_adopted {
            let held = json!({"service_id": "kv-id", "plan_id": "small-id"});
            scene.broker.tamper_instance("old", held);
            spec = json!({"externalID": "old", "managementPolicies": ["*"]});
        }
        let id = scene.provisioned(spec).await;
        // Sutler has yet to hear of this one.
        let mut catalog = default_catalog();
        set_version(&mut catalog["services"][0], Some("2.0.0"));
        scene.broker.set_catalog(catalog);

        scene
            .edit(&scene.instance, json!({"parameters": {"size": 2}}))
            .await;
        scene
            .saying(&scene.instance, "spec.maintenanceVersion to 2.0.0")
            .await;
        scene.updated(json!({"maintenanceVersion": "2.0.0"})).await;
        assert_eq!(scene.broker.instances()[&id]["parameters"]["size"], 2);
    })
    .await;
}

#[tokio::test]
async fn a_revert_undoes_what_the_broker_recorded_of_an_update_that_failed() {
    let scene = cloud_service_broker().await;
    let original = json!({"plan": "small", "parameters": {"size": 1}});
    let id = scene.provisioned(original.clone()).await;
    scene.fetched_again(Kind::FetchInstance).await;
    scene
        .broker
        .once(Kind::Update, Script::status(202).takes_effect());
    scene
        .broker
        .once(Kind::PollInstance, Script::state("failed", "no room"));
    let larger = json!({"plan": "large", "parameters": {"size": 2}});
    scene.edit(&scene.instance, larger).await;
    scene.stalled(&scene.instance).await;
    scene.fetched_again(Kind::FetchInstance).await;
    assert!(is_true(&scene.stalled(&scene.instance).await, "Ready"));

    scene.updated(original).await;
    let held = &scene.broker.instances()[&id];
    assert_eq!(held["plan_id"], "small-id");
    assert_eq!(held["parameters"], json!({"size": 1}));
    let previous = &scene.last_sent(Kind::Update)["previous_values"];
    assert_eq!(previous["plan_id"], "large-id");
}

#[tokio::test]
async fn an_instance_that_the_broker_will_not_delete_until_it_is_upgraded_is_upgraded() {
    let scene = cloud_service_broker().await;
    scene.provisioned(json!({})).await;
    scene.offer_version(Some("2.0.0")).await;
    scene.remove(&scene.instance).await;
    assert_eq!(scene.broker.count(Kind::Update), 1);
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn an_instance_that_waits_for_its_bindings_to_go_can_still_be_upgraded() {
    let scene = cloud_service_broker().await;
    scene.make(Subject::Binding).await;
    scene.offer_version(Some("2.0.0")).await;
    let delete = scene.delete(&scene.instance).query("cascade", true);
    delete.await.expect(202);
    scene.saying(&scene.binding, "upgrade first").await;
    scene.saying(&scene.instance, "maintenanceVersion").await;

    scene
        .edit(&scene.instance, json!({"maintenanceVersion": "2.0.0"}))
        .await;
    scene.gone(&scene.instance).await;
    assert!(scene.broker.is_empty());
}
