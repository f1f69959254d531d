//! `kill -9` at the worst moments: the intent was durable, so a restart carries on from it.

use serde_json::json;

use super::scene::*;
use crate::support::*;

async fn stage() -> (Server, Scene) {
    let server = Server::start().await;
    let scene = Scene::on(&server, "acme").await;
    (server, scene)
}

/// Kills the server while the broker, having done the work, holds its reply. `then` answers the
/// replay.
async fn crash_during_create(subject: Subject, then: Script) -> (Server, Scene, String) {
    let (mut server, scene) = stage().await;
    let path = scene.prepare(subject).await.to_owned();
    scene
        .broker
        .once(subject.create(), Script::hang().takes_effect());
    scene.broker.once(subject.create(), then);
    scene.ask_for(subject).await;
    scene.broker.received(subject.create(), 1).await;
    server.restart().await;
    (server, scene, path)
}

#[tokio::test]
async fn an_async_provision_is_finished_after_a_restart() {
    let (mut server, scene) = stage().await;
    scene.broker.set_mode(Mode::Stuck);
    scene.ask_for_instance(json!({})).await;
    scene.broker.received(Kind::PollInstance, 1).await;

    server.kill();
    scene.broker.set_mode(Mode::Async);
    server.restart().await;

    let id = external_id(&server.ready(&scene.instance).await);
    assert_eq!(scene.broker.instance_ids(), [id]);
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
    let last_poll = scene.broker.calls(Kind::PollInstance).pop().unwrap();
    assert_eq!(last_poll.query["operation"], "Provision");
}

#[tokio::test]
async fn a_create_whose_reply_was_lost_is_sent_again_the_same() {
    for subject in Subject::BOTH {
        let (server, scene, path) = crash_during_create(subject, Script::normal()).await;

        let id = external_id(&server.ready(&path).await);
        let calls = scene.broker.calls(subject.create());
        assert_eq!(
            (&calls[0].path, &calls[0].body),
            (&calls[1].path, &calls[1].body)
        );
        assert_eq!(scene.held(subject), [id]);
        assert_eq!(scene.broker.count(subject.delete()), 0);
    }
}

#[tokio::test]
async fn a_rejected_replay_does_not_cancel_the_clean_up() {
    for subject in Subject::BOTH {
        let (server, scene, path) = crash_during_create(subject, Script::status(400)).await;
        server.until(&path, is_settled).await;

        server.remove(&path).await;
        assert_eq!(scene.held(subject), [""; 0]);
    }
}

#[tokio::test]
async fn a_409_on_a_replay_is_polled() {
    let (server, scene, path) = crash_during_create(Subject::Instance, Script::status(409)).await;

    let id = external_id(&server.ready(&path).await);
    assert_eq!(scene.ids(Kind::PollInstance), [id.as_str()]);
    assert_eq!(scene.ids(Kind::Provision), [id.as_str(); 2]);
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);
}

#[tokio::test]
async fn a_409_on_a_replay_is_cleaned_up_if_the_poll_gives_nothing() {
    let gate = Gate::new();
    let conflict = Script::status(409).held(&gate);
    let (server, scene, path) = crash_during_create(Subject::Instance, conflict).await;
    scene.broker.always(Kind::PollInstance, Script::status(404));
    gate.open();

    server.until(&path, is_settled).await;
    let first = scene.ids(Kind::Provision).remove(0);
    assert_eq!(scene.ids(Kind::Deprovision), [first.as_str()]);
    assert!(!scene.broker.instance_ids().contains(&first));
}

#[tokio::test]
async fn a_secret_that_changed_during_the_crash_never_alters_a_replay() {
    let (mut server, scene) = stage().await;
    scene
        .store_secret("login", json!({"password": "the-first"}))
        .await;
    scene
        .broker
        .once(Kind::Provision, Script::hang().takes_effect());
    scene
        .ask_for_instance(json!({"parametersFrom": from_secret("login")}))
        .await;
    let first = scene.broker.received(Kind::Provision, 1).await.remove(0);
    scene
        .store_secret("login", json!({"password": "the-second"}))
        .await;
    server.restart().await;

    let id = external_id(&server.ready(&scene.instance).await);
    assert_eq!(scene.broker.instance_ids(), [id]);
    for call in scene.broker.calls(Kind::Provision) {
        assert!(call.id() != first.id() || call.body == first.body, "{call}");
    }
}

#[tokio::test]
async fn a_replayed_bind_without_credentials_is_fetched() {
    let (server, scene, path) = crash_during_create(Subject::Binding, Script::status(200)).await;

    let id = external_id(&server.ready(&path).await);
    let credentials = server.get(&scene.credentials).await.expect(200);
    assert_eq!(credentials, scene.broker.bindings()[&id]["credentials"]);
    assert_eq!(scene.broker.count(Kind::Unbind), 0);
}

#[tokio::test]
async fn a_replayed_bind_that_cannot_be_fetched_is_bound_anew() {
    let (mut server, scene) = stage().await;
    scene
        .offer(|service| service["bindings_retrievable"] = json!(false))
        .await;
    scene.provisioned(json!({})).await;
    scene.broker.once(Kind::Bind, Script::hang().takes_effect());
    scene.broker.once(Kind::Bind, Script::status(200));
    scene.ask_for_binding(json!({})).await;
    let lost = scene
        .broker
        .received(Kind::Bind, 1)
        .await
        .remove(0)
        .binding_id;
    server.restart().await;

    let id = external_id(&server.ready(&scene.binding).await);
    assert_eq!(scene.ids(Kind::Unbind), [lost]);
    assert_eq!(scene.broker.binding_ids(), [id.as_str()]);
    let credentials = server.get(&scene.credentials).await.expect(200);
    assert_eq!(credentials["password"], format!("password-{id}"));
}

#[tokio::test]
async fn an_update_and_a_delete_whose_replies_were_lost_are_sent_again() {
    let (mut server, scene) = stage().await;
    let id = scene.provisioned(json!({})).await;

    scene.broker.once(Kind::Update, Script::hang());
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene.broker.received(Kind::Update, 1).await;
    server.restart().await;
    server.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(scene.broker.instances()[&id]["plan_id"], "large-id");

    scene.broker.once(Kind::Deprovision, Script::hang());
    server.delete(&scene.instance).await.expect(202);
    scene.broker.received(Kind::Deprovision, 1).await;
    server.restart().await;
    server.gone(&scene.instance).await;
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn a_restart_sends_nothing_for_what_had_settled_and_keeps_the_organization() {
    let (mut server, scene) = stage().await;
    scene.make(Subject::Binding).await;
    let credentials = scene.read(&scene.credentials).await;
    server.restart().await;

    server
        .provision("second", json!({"class": "kv", "plan": "small"}))
        .await;
    assert_eq!(
        scene.broker.writes(),
        [Kind::Provision, Kind::Bind, Kind::Provision]
    );
    assert_eq!(
        server.get(&scene.credentials).await.expect(200),
        credentials
    );
    let calls = scene.broker.calls(Kind::Provision);
    for field in ["organization_guid", "space_guid"] {
        assert_eq!(calls[0].body[field], calls[1].body[field]);
    }
}
