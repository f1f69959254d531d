//! Orphans: a DELETE that is still owed outlives the object that owed it.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn path_of(orphan: &Value) -> String {
    format!("orphans/{}", orphan["metadata"]["name"].as_str().unwrap())
}

#[tokio::test]
async fn forcing_a_failed_clean_up_leaves_an_orphan_that_an_admin_can_drop() {
    let scene = Scene::start().await;
    scene
        .broker
        .always(Kind::Provision, Script::status(500).takes_effect());
    scene
        .broker
        .always(Kind::Deprovision, Script::error(500, "cannot delete"));
    scene.ask_for_instance(json!({})).await;
    let deletes = scene.broker.received(Kind::Deprovision, 5).await;
    assert!(
        deletes[4].at - deletes[0].at >= std::time::Duration::from_millis(60),
        "it backs off"
    );
    scene.delete(&scene.instance).await.expect(202);
    scene.force(&scene.instance).await;

    let id = deletes[0].id();
    let orphans = scene.orphans().await;
    let wanted = json!({
        "broker": "acme", "instanceID": id, "serviceID": "kv-id", "planID": "small-id",
        "from": {"kind": "ServiceInstance", "namespace": NAMESPACE, "name": "acme"},
    });
    assert_eq!(
        orphans
            .iter()
            .map(|orphan| &orphan["spec"])
            .collect::<Vec<_>>(),
        [&wanted]
    );
    scene.saying(&path_of(&orphans[0]), "cannot delete").await;
    scene
        .delete(&path::broker("acme"))
        .await
        .refused(409, &["InUse"]);
    let adopt = scene.put(
        &scene.instance,
        scene.instance_with(json!({"externalID": id})),
    );
    adopt.await.refused(422, &["spec.externalID"]);

    scene.remove(&path_of(&orphans[0])).await;
    scene.remove(&path::broker("acme")).await;
    assert_eq!(scene.broker.instance_ids(), [id]);
}

#[tokio::test]
async fn an_orphan_goes_when_the_broker_confirms() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.broker.always(subject.delete(), Script::status(500));
        scene.force(path).await;
        assert_eq!(scene.orphans().await.len(), 1);

        scene.broker.set_mode(Mode::Async);
        scene.broker.behave(subject.delete());
        scene.no_orphans_remain().await;
        assert_eq!(scene.held(subject), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn the_finalizer_can_be_patched_away_only_while_deleting_and_that_leaves_an_orphan() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        let strip = || scene.patch(path, json!({"metadata": {"finalizers": []}}));
        let early = strip().await;
        assert!((400..500).contains(&early.status), "{early}");

        scene.broker.always(subject.delete(), Script::status(500));
        scene.delete(path).await.expect(202);
        strip().await.expect(200);
        scene.get(path).await.expect(404);
        assert_eq!(scene.orphans().await.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn forcing_leaves_no_orphan_where_no_delete_is_owed() {
    let cases = [
        (
            "the create was rejected",
            (Script::status(400), json!(["*"])),
        ),
        (
            "there is no Delete policy",
            (Script::normal(), json!(["Observe", "Create"])),
        ),
    ];
    table(
        Server::builder(),
        cases,
        async |scene, (script, policies)| {
            scene.broker.once(Kind::Provision, script);
            scene
                .ask_for_instance(json!({"managementPolicies": policies}))
                .await;
            scene.until(&scene.instance, is_settled).await;

            scene.force(&scene.instance).await;
            assert_eq!(scene.orphans().await.len(), 0);
            assert_eq!(scene.broker.writes(), [Kind::Provision]);
        },
    )
    .await;
}

#[tokio::test]
async fn a_paused_object_leaves_a_paused_orphan() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .annotate(&scene.instance, "sutler/paused", Some("true"))
        .await;
    scene.force(&scene.instance).await;

    let orphan = path_of(&scene.orphans().await[0]);
    scene.saying(&orphan, "Paused").await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
    scene.annotate(&orphan, "sutler/paused", None).await;
    scene.gone(&orphan).await;
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn a_deprovision_waits_for_every_binding_however_each_was_deleted() {
    let cases = [
        ("the binding is an Orphan", (true, false)),
        ("both are Orphans", (true, true)),
        ("the instance object went first", (false, true)),
    ];
    table(
        Server::builder(),
        cases,
        async |scene, (force_binding, force_instance)| {
            scene.make(Subject::Binding).await;
            scene.broker.always(Kind::Unbind, Script::status(500));
            for (path, force) in [
                (&scene.binding, force_binding),
                (&scene.instance, force_instance),
            ] {
                scene
                    .delete(path)
                    .query("force", force)
                    .await
                    .expect(if force { 200 } else { 202 });
            }
            scene.let_the_server_work().await;
            assert_eq!(scene.broker.count(Kind::Deprovision), 0);
            let binding = scene.get(&scene.binding).await;
            assert_eq!(binding.status, if force_binding { 404 } else { 200 });

            scene.broker.behave(Kind::Unbind);
            scene.gone(&scene.binding).await;
            scene.gone(&scene.instance).await;
            scene.no_orphans_remain().await;
            assert!(scene.broker.is_empty());
        },
    )
    .await;
}

#[tokio::test]
async fn a_create_that_lands_after_its_clean_up_is_deleted_again() {
    // The second DELETE comes ten of these later.
    let settings = Server::builder().flag("--broker-timeout", "1s");
    both_with(settings, async |scene, subject| {
        let (path, gate) = (scene.prepare(subject).await, Gate::new());
        scene
            .broker
            .once(subject.create(), Script::normal().takes_effect_late(&gate));
        scene.ask_for(subject).await;

        // The Orphan holds up neither the next attempt nor a deprovision.
        scene.ready(path).await;
        let late = scene.ids(subject.create()).remove(0);
        gate.open();
        let landed = async || scene.held(subject).contains(&late).then_some(());
        eventually("the first create lands", landed).await;
        scene
            .delete(&scene.instance)
            .query("cascade", true)
            .wait()
            .await
            .expect(200);
        assert!(json!(scene.orphans().await).to_string().contains(&late));

        scene.no_orphans_remain().await;
        assert!(scene.broker.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_410_after_a_create_that_was_answered_leaves_no_orphan() {
    both(async |scene, subject| {
        scene.broker.once(subject.create(), Script::status(500));
        scene.make(subject).await;
        assert_eq!(scene.broker.count(subject.delete()), 1);
        assert_eq!(scene.orphans().await.len(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_create_that_lands_after_its_replay_was_deleted_is_deleted_again() {
    let run = async |subject: Subject| {
        let mut server = Server::builder()
            .flag("--broker-timeout", "1s")
            .start()
            .await;
        let scene = Scene::on(&server, "acme").await;
        let (path, gate) = (scene.prepare(subject).await, Gate::new());
        scene
            .broker
            .once(subject.create(), Script::normal().takes_effect_late(&gate));
        scene.ask_for(subject).await;
        scene.broker.received(subject.create(), 1).await;
        server.restart().await;
        server.ready(path).await;
        server.delete(path).wait().await.expect(200);

        gate.open();
        let landed = async || (!scene.held(subject).is_empty()).then_some(());
        eventually("the first create lands", landed).await;
        let gone = async || scene.held(subject).is_empty().then_some(());
        eventually("it is deleted again", gone).await;
    };
    futures_util::future::join_all(Subject::BOTH.map(run)).await;
}

#[tokio::test]
async fn a_repeated_delete_ends_at_a_404() {
    let settings = Server::builder().flag("--broker-timeout", "1s");
    both_with(settings, async |scene, subject| {
        let path = scene.prepare(subject).await;
        scene.broker.once(subject.create(), Script::status(504));
        scene.broker.once(subject.delete(), Script::status(410));
        scene.broker.always(subject.delete(), Script::status(404));
        scene.ask_for(subject).await;
        scene.ready(path).await;
        scene.broker.received(subject.delete(), 2).await;
        scene.no_orphans_remain().await;
    })
    .await;
}
