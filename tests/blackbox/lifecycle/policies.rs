//! Management policies and the pause: what is not allowed never reaches the broker.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn mentions(object: &Value, word: &str) -> bool {
    object["status"].to_string().to_lowercase().contains(word)
}

#[tokio::test]
async fn a_create_that_is_barred_waits_for_the_policy() {
    let scene = Scene::start().await;
    scene
        .ask_for_instance(json!({"managementPolicies": ["Observe", "Delete"]}))
        .await;
    let barred = scene.until(&scene.instance, is_settled).await;
    assert!(
        !is_true(&barred, "Ready") && mentions(&barred, "polic"),
        "{barred:#}"
    );
    assert_eq!(scene.broker.writes(), []);

    scene.updated(json!({"managementPolicies": ["*"]})).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn an_update_that_is_barred_reads_differently_from_nothing_to_do() {
    let scene = Scene::start().await;
    scene
        .provisioned(json!({"managementPolicies": ["Observe", "Create"]}))
        .await;
    let idle = scene.read(&scene.instance).await;
    assert!(is_true(&idle, "UpToDate"));

    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    let barred = scene.until(&scene.instance, is_settled).await;
    assert!(
        is_true(&barred, "Ready") && is_false(&barred, "UpToDate"),
        "{barred:#}"
    );
    assert!(mentions(&barred, "polic"), "{barred:#}");
    assert_eq!(scene.broker.writes(), [Kind::Provision]);

    scene
        .updated(json!({"managementPolicies": ["Observe", "Update"]}))
        .await;
    assert_eq!(scene.last_sent(Kind::Update)["plan_id"], "large-id");
}

#[tokio::test]
async fn without_the_delete_policy_deleting_leaves_it_at_the_broker() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene
            .edit(
                path,
                json!({"managementPolicies": ["Observe", "Create", "Update"]}),
            )
            .await;
        scene.remove(path).await;

        assert_eq!(scene.broker.count(subject.delete()), 0);
        assert_eq!(scene.held(subject).len(), 1);
        assert_eq!(scene.orphans().await.len(), 0);
    })
    .await;
}

#[tokio::test]
async fn dropping_the_delete_policy_releases_a_deletion_that_is_stuck() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.broker.always(subject.delete(), Script::status(500));
        scene.delete(path).await.expect(202);
        scene.broker.received(subject.delete(), 1).await;

        scene
            .patch(path, json!({"spec": {subject.counter(): 1}}))
            .await
            .refused(409, &["being deleted"]);
        scene
            .edit(path, json!({"managementPolicies": ["Observe"]}))
            .await;
        scene.gone(path).await;
        assert_eq!(scene.orphans().await.len(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_pause_holds_a_deletion_until_it_is_lifted() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.annotate(path, "sutler/paused", Some("true")).await;
        scene.delete(path).await.expect(202);

        let held = scene
            .until(path, |it| mentions(it, "paused") && mentions(it, "delet"))
            .await;
        assert!(
            !is_true(&held, "Reconciling"),
            "it will not go on unasked: {held:#}"
        );
        scene.let_the_server_work().await;
        assert_eq!(scene.broker.count(subject.delete()), 0);

        scene.annotate(path, "sutler/paused", None).await;
        scene.gone(path).await;
        assert_eq!(scene.held(subject), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_pause_stops_creates_polls_updates_and_checks() {
    let scene = Scene::with(Server::builder().flag("--observe-interval", "50ms")).await;
    let is_silenced = async || {
        scene
            .until(&scene.instance, |it| mentions(it, "paused"))
            .await;
        let calls = scene.broker.log().len();
        scene.let_the_server_work().await;
        assert_eq!(scene.broker.log().len(), calls);
    };
    let pause = async |value| {
        scene
            .annotate(&scene.instance, "sutler/paused", Some(value))
            .await
    };

    scene.broker.set_mode(Mode::Stuck);
    let mut object = scene.instance_with(json!({}));
    object["metadata"] = json!({"annotations": {"sutler/paused": "true"}});
    scene.put(&scene.instance, object).await.expect(201);
    is_silenced().await;
    assert_eq!(scene.broker.writes(), []);

    pause("false").await;
    scene.broker.received(Kind::PollInstance, 1).await;
    pause("true").await;
    is_silenced().await;

    scene.broker.set_mode(Mode::Sync);
    pause("false").await;
    scene.ready(&scene.instance).await;
    pause("true").await;
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    is_silenced().await;
    let paused = scene.read(&scene.instance).await;
    assert!(
        is_true(&paused, "Ready") && !is_true(&paused, "UpToDate"),
        "{paused:#}"
    );

    pause("false").await;
    scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Update]);
}

#[tokio::test]
async fn an_instance_that_is_created_paused_has_the_status_that_a_pass_would_give_it() {
    let (server, broker) = (Server::start().await, Broker::start());
    server.register("acme", &broker).await;
    let (path, spec) = (
        path::instance("held"),
        json!({"class": "kv", "plan": "small"}),
    );
    let object = json!({"metadata": {"annotations": {"sutler/paused": "true"}}, "spec": spec});
    let created = server.put(&path, object).await.expect(201);
    assert!(mentions(&created, "paused"), "{created:#}");

    // A new generation makes a pass write the whole status.
    server.edit(&path, json!({"updateRequests": 1})).await;
    let is_passed = |it: &Value| it["status"]["observedGeneration"] == 2;
    let passed = server.until(&path, is_passed).await;
    let status = passed["status"].to_string();
    let status = status.replace(r#""observedGeneration":2"#, r#""observedGeneration":1"#);
    assert_eq!(status, created["status"].to_string());
    assert_eq!(passed["metadata"]["labels"], created["metadata"]["labels"]);
    assert_eq!(broker.writes(), []);
}
