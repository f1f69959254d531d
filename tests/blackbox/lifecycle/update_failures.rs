//! Updates that fail, or whose outcome is not known: the instance is kept, and a revert is heard.

use serde_json::json;

use super::scene::*;
use crate::support::*;

#[tokio::test]
async fn a_revert_reaches_the_broker_after_an_update_in_doubt() {
    let scene = Scene::start().await;
    let original = json!({"plan": "small", "parameters": {"size": 1}});
    let id = scene.provisioned(original.clone()).await;
    scene
        .broker
        .always(Kind::Update, Script::status(500).takes_effect());
    scene
        .edit(
            &scene.instance,
            json!({"plan": "large", "parameters": {"size": 2}}),
        )
        .await;
    scene.broker.received(Kind::Update, 1).await;

    scene.edit(&scene.instance, original).await;
    let reverted = async || (scene.last_sent(Kind::Update)["plan_id"] == "small-id").then_some(());
    eventually("the revert is sent", reverted).await;
    scene.broker.behave(Kind::Update);
    scene.until_true(&scene.instance, "UpToDate").await;
    let held = &scene.broker.instances()[&id];
    assert_eq!(
        (&held["plan_id"], &held["parameters"]),
        (&json!("small-id"), &json!({"size": 1}))
    );
}

#[tokio::test]
async fn a_revert_after_a_rejected_update_needs_no_call() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .broker
        .once(Kind::Update, Script::error(400, "no room"));
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    let stalled = scene.stalled(&scene.instance).await;
    assert_eq!(stalled["status"]["latestReadyGeneration"], 1);

    scene.updated(json!({"plan": "small"})).await;
    assert_eq!(scene.broker.count(Kind::Update), 1);
}

#[tokio::test]
async fn a_stalled_update_is_sent_again_only_for_a_new_generation() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .broker
        .once(Kind::Update, Script::error(422, "not today"));
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene.stalled(&scene.instance).await;
    scene
        .annotate(&scene.instance, "note", Some("looking into it"))
        .await;
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::Update), 1);
    let events = scene.events("ServiceInstance").await;
    let warns =
        |it: &serde_json::Value| it["type"] == "Warning" && it.to_string().contains("not today");
    assert!(events.iter().any(warns), "{events:#?}");

    scene.bound(json!({})).await;
    assert_eq!(
        scene.last_sent(Kind::Bind)["plan_id"],
        "small-id",
        "the plan that it is on"
    );

    scene.updated(json!({"updateRequests": 1})).await;
    assert_eq!(scene.last_sent(Kind::Update)["plan_id"], "large-id");
}

#[tokio::test]
async fn only_instance_usable_false_turns_ready_false() {
    let unusable =
        |status| Script::json(status, json!({"state": "failed", "instance_usable": false}));
    let cases = [
        ("in an error body", (unusable(422), Script::normal())),
        ("in a poll", (Script::status(202), unusable(200))),
    ];
    table(Server::builder(), cases, async |scene, (update, poll)| {
        scene.provisioned(json!({})).await;
        scene.broker.once(Kind::Update, update);
        scene.broker.once(Kind::PollInstance, poll);
        scene.edit(&scene.instance, json!({"plan": "large"})).await;
        assert!(is_false(&scene.stalled(&scene.instance).await, "Ready"));

        scene.ask_for_binding(json!({})).await;
        scene.until_true(&scene.binding, "Reconciling").await;
        assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Update]);

        scene.updated(json!({"updateRequests": 1})).await;
        scene.ready(&scene.binding).await;
    })
    .await;
}

#[tokio::test]
async fn an_update_that_keeps_failing_is_never_given_up_for_a_delete() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .broker
        .always(Kind::Update, Script::error(503, "maintenance"));
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene.broker.received(Kind::Update, 5).await;

    let instance = scene.saying(&scene.instance, "maintenance").await;
    assert!(
        is_true(&instance, "Ready") && is_true(&instance, "Reconciling"),
        "{instance:#}"
    );
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);

    scene.remove(&scene.instance).await;
    assert!(scene.broker.is_empty());
}
