//! Deleting what the broker no longer has, where it has another word for that than 410.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn lose(scene: &Scene, subject: Subject) {
    let id = &scene.held(subject)[0];
    match subject {
        Subject::Instance => scene.broker.tamper_instance(id, Value::Null),
        Subject::Binding => scene.broker.tamper_binding(id, Value::Null),
    }
}

#[tokio::test]
async fn a_delete_ends_when_a_fetch_bears_out_the_brokers_denials() {
    let cases = [
        ("404", (Script::status(404), Script::normal())),
        ("204", (Script::raw(204, ""), Script::normal())),
        ("202, then 404", (Script::status(202), Script::status(404))),
    ];
    let run = async |scene: &Scene, (subject, (delete, poll)): (Subject, (Script, Script))| {
        let path = scene.make(subject).await;
        lose(scene, subject);
        scene.broker.always(subject.delete(), delete);
        scene.broker.always(subject.poll(), poll);
        scene.remove(path).await;
    };
    table(Server::builder(), for_both(cases), run).await;
}

#[tokio::test]
async fn an_orphan_ends_in_the_same_way() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene.broker.always(subject.delete(), Script::status(404));
        scene.force(path).await;
        scene.broker.received(subject.delete(), 5).await;
        assert_eq!(scene.orphans().await.len(), 1, "the fetch still finds it");

        lose(scene, subject);
        scene.no_orphans_remain().await;
    })
    .await;
}

#[tokio::test]
async fn a_delete_that_nothing_confirms_goes_on_and_names_the_way_out() {
    let cases = [
        ("a router that has lost the broker", (404, 404, true)),
        ("a broker that fails half way", (500, 200, true)),
        ("a class that cannot be fetched", (404, 200, false)),
    ];
    let run =
        async |scene: &Scene,
               (subject, (delete, catalog, can_fetch)): (Subject, (u16, u16, bool))| {
            scene
                .offer(|service| {
                    service["instances_retrievable"] = json!(can_fetch);
                    service["bindings_retrievable"] = json!(can_fetch);
                })
                .await;
            let path = scene.make(subject).await;
            scene
                .broker
                .always(subject.delete(), Script::status(delete));
            scene.broker.always(subject.fetch(), Script::status(404));
            if catalog != 200 {
                scene.broker.always(Kind::Catalog, Script::status(catalog));
            }
            scene.delete(path).await.expect(202);

            scene.broker.received(subject.delete(), 7).await;
            scene.saying(path, "force").await;
        };
    table(Server::builder(), for_both(cases), run).await;
}

#[tokio::test]
async fn a_delete_whose_polls_only_fail_is_sent_again() {
    both(async |scene, subject| {
        let path = scene.make(subject).await;
        scene
            .broker
            .once(subject.delete(), Script::status(202).takes_effect());
        scene.broker.always(subject.poll(), Script::status(500));
        scene.remove(path).await;
        assert_eq!(scene.broker.count(subject.delete()), 2);
    })
    .await;
}

#[tokio::test]
async fn an_unbind_that_gets_422_goes_on_while_its_instance_is_there() {
    let scene = Scene::with(Server::builder()).await;
    let path = scene.make(Subject::Binding).await;
    let busy = Script::json(422, json!({"description": "operation in progress"}));
    scene.broker.always(Kind::Unbind, busy);
    scene.broker.always(Kind::FetchBinding, Script::status(404));
    scene.delete(path).await.expect(202);
    scene.broker.received(Kind::Unbind, 7).await;

    scene.broker.behave(Kind::Unbind);
    scene.gone(path).await;
    assert_eq!(scene.broker.binding_ids(), [""; 0]);
}
