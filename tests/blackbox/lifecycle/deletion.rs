//! Deleting: an object stays until its broker has confirmed, and what is in use is refused.

use serde_json::json;

use super::scene::*;
use crate::support::*;

#[tokio::test]
async fn a_delete_names_the_plan_that_the_instance_is_on_and_who_asked() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.updated(json!({"plan": "large"})).await;
        scene.delete(path).wait().await.expect(200);

        scene.get(path).await.expect(404);
        let call = &scene.broker.calls(subject.delete())[0];
        let query = ["service_id", "plan_id", "accepts_incomplete"].map(|name| &call.query[name]);
        assert_eq!(query, ["kv-id", "large-id", "true"]);
        assert_eq!(call.text, "");
        assert!(originator(call).is_string());
    })
    .await;
}

#[tokio::test]
async fn while_the_poll_says_failed_the_object_stays_with_the_brokers_words() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.broker.always(subject.delete(), Script::status(202));
        scene.broker.always(
            subject.poll(),
            Script::state("failed", "a backup is running"),
        );
        scene.delete(path).await.expect(202);

        scene.broker.received(subject.delete(), 4).await;
        let object = scene.saying(path, "a backup is running").await;
        assert!(is_true(&object, "Reconciling"), "{object:#}");
        scene.broker.behave(subject.delete());
        scene.gone(path).await;
        assert_eq!(scene.held(subject), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_broker_can_be_deleted_once_the_poll_has_said_410_for_its_last_instance() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .delete(&path::broker("acme"))
        .await
        .refused(409, &["InUse", "acme"]);

    scene
        .broker
        .once(Kind::Deprovision, Script::status(202).takes_effect());
    scene.broker.always(Kind::PollInstance, Script::status(410));
    scene.remove(&scene.instance).await;
    scene.remove(&path::broker("acme")).await;
}

#[tokio::test]
async fn a_create_that_never_ends_does_not_hold_the_delete_back() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        scene.broker.set_mode(Mode::Stuck);
        scene.ask_for(subject).await;
        scene.broker.received(subject.poll(), 1).await;

        scene
            .broker
            .once(subject.delete(), Script::status(200).takes_effect());
        scene.remove(path).await;
        assert_eq!(scene.ids(subject.delete()), scene.ids(subject.create()));
    })
    .await;
}

#[tokio::test]
async fn a_delete_that_is_turned_away_during_a_create_is_sent_again_when_that_ends() {
    let cases = [
        (
            "422, and the create succeeds",
            (Script::concurrency_error(), Script::normal()),
        ),
        (
            "410 may mean not yet",
            (Script::status(410), Script::normal()),
        ),
        (
            "the create fails",
            (Script::status(422), Script::state("failed", "")),
        ),
        (
            "a 404 from the poll ends the create",
            (Script::status(410), Script::status(404)),
        ),
        ("so does a 410", (Script::status(410), Script::status(410))),
        ("and a 400", (Script::status(410), Script::status(400))),
        (
            "and a 500 that lasts",
            (Script::status(410), Script::status(500)),
        ),
    ];
    table(
        Server::builder(),
        for_both(cases),
        async |scene, (subject, (refusal, ending))| {
            let path = scene.prepare(subject).await;
            scene.broker.set_mode(Mode::Stuck);
            scene.broker.once(subject.delete(), refusal);
            scene.ask_for(subject).await;
            scene.broker.received(subject.poll(), 1).await;
            scene.delete(path).await.expect(202);

            scene.broker.received(subject.delete(), 1).await;
            let polls = scene.broker.count(subject.poll());
            let polls = scene.broker.received(subject.poll(), polls + 2).await;
            assert_eq!(
                polls.last().unwrap().query["operation"],
                format!("{:?}", subject.create())
            );
            assert_eq!(scene.broker.count(subject.delete()), 1);

            scene.broker.always(subject.poll(), ending);
            scene.broker.set_mode(Mode::Sync);
            scene.gone(path).await;
            assert_eq!(scene.held(subject), [""; 0]);
        },
    )
    .await;
}

#[tokio::test]
async fn a_delete_during_a_sync_create_follows_its_reply() {
    both(async |scene, subject| {
        let (path, gate) = (scene.prepare(subject).await, Gate::new());
        scene
            .broker
            .once(subject.create(), Script::normal().takes_effect_late(&gate));
        scene.ask_for(subject).await;
        scene.broker.received(subject.create(), 1).await;

        scene.delete(path).await.expect(202);
        gate.open();
        scene.gone(path).await;
        assert_eq!(scene.ids(subject.delete()), scene.ids(subject.create()));
        assert_eq!(scene.held(subject), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_create_that_was_only_turned_away_owes_no_delete() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        let later = Script::error(429, "come back later").header("retry-after", "3000");
        scene.broker.always(subject.create(), later);
        scene.ask_for(subject).await;
        scene.saying(path, "come back later").await;

        scene.remove(path).await;
        assert_eq!(scene.broker.count(subject.delete()), 0);
    })
    .await;
}

#[tokio::test]
async fn an_instance_with_bindings_is_refused_unless_the_delete_cascades() {
    let scene = Scene::start().await;
    scene.make(Subject::Binding).await;
    scene.bind("reports", "acme").await;
    scene
        .delete(&scene.instance)
        .await
        .refused(409, &["InUse", "reports"]);

    scene.broker.set_mode(Mode::Async);
    scene
        .delete(&scene.instance)
        .query("cascade", true)
        .wait()
        .await
        .expect(200);
    assert!(
        scene
            .broker
            .writes()
            .ends_with(&[Kind::Unbind, Kind::Unbind, Kind::Deprovision])
    );
    assert!(scene.broker.is_empty());
    for plural in ["servicebindings", "secrets"] {
        assert_eq!(scene.get(&path::collection(plural)).await.names(), [""; 0]);
    }
}

#[tokio::test]
async fn an_instance_waits_for_a_binding_that_is_being_deleted_and_takes_no_new_one() {
    let scene = Scene::start().await;
    scene.make(Subject::Binding).await;
    scene.broker.always(Kind::Unbind, Script::status(500));
    scene.delete(&scene.binding).await.expect(202);
    scene.delete(&scene.instance).await.expect(202);

    scene
        .put(&path::binding("late"), scene.binding_with(json!({})))
        .await
        .refused(409, &[]);
    let waiting = scene.until_true(&scene.instance, "Reconciling").await;
    assert!(
        message(&waiting, "Reconciling").contains("acme"),
        "it names the binding: {waiting:#}"
    );
    scene.broker.received(Kind::Unbind, 3).await;
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);

    scene.broker.behave(Kind::Unbind);
    scene.gone(&scene.instance).await;
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn of_a_racing_bind_and_instance_delete_only_one_succeeds() {
    let cases = (0..8).map(|round| (format!("round {round}"), ()));
    table(Server::builder(), cases, async |scene, ()| {
        scene.provisioned(json!({})).await;
        // Held, so the instance is still there whenever the bind arrives.
        scene.broker.always(Kind::Deprovision, Script::hang());
        let bind = scene.put(&scene.binding, scene.binding_with(json!({})));
        let (bind, delete) = tokio::join!(bind, scene.delete(&scene.instance));
        let codes = (bind.status, delete.status);
        assert!(matches!(codes, (201, 409) | (409, 202)), "{bind}\n{delete}");
    })
    .await;
}

#[tokio::test]
async fn a_protected_object_is_not_deleted_directly_by_force_or_by_cascade() {
    let scene = Scene::start().await;
    scene.make(Subject::Binding).await;
    scene.bind("reports", "acme").await;
    let cascade = || scene.delete(&scene.instance).query("cascade", true);
    for path in [&scene.binding, &scene.instance] {
        scene.annotate(path, "sutler/protected", Some("true")).await;
        scene.delete(path).await.refused(409, &["Protected"]);
        scene
            .delete(path)
            .query("force", true)
            .await
            .refused(409, &["Protected"]);
        cascade().await.refused(409, &["Protected"]);
        scene.annotate(path, "sutler/protected", None).await;
    }
    let bystander = scene.read(&path::binding("reports")).await;
    assert!(
        bystander["metadata"]["deletionTimestamp"].is_null(),
        "a refusal deletes nothing"
    );

    cascade().wait().await.expect(200);
}

#[tokio::test]
async fn anothers_finalizer_keeps_the_object_after_the_broker_has_confirmed() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let add =
        json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/audit"}]);
    scene.json_patch(&scene.instance, add).await.expect(200);
    scene.delete(&scene.instance).await.expect(202);

    let left = json!(["example.com/audit"]);
    scene
        .until(&scene.instance, |it| it["metadata"]["finalizers"] == left)
        .await;
    scene
        .patch(&scene.instance, json!({"metadata": {"finalizers": null}}))
        .await
        .expect(200);
    scene.gone(&scene.instance).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Deprovision]);
    assert_eq!(scene.orphans().await.len(), 0);
}

#[tokio::test]
async fn a_name_that_is_used_again_gets_a_new_id() {
    let scene = Scene::start().await;
    let first = scene.provisioned(json!({})).await;
    scene.remove(&scene.instance).await;
    assert_ne!(scene.provisioned(json!({})).await, first);
}
