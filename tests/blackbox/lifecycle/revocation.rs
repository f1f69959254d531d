//! Observing bindings: one that the broker no longer has is not ready, and no fetch costs it its credentials.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Gives the id of a binding that a fetch has found.
async fn observed(scene: &Scene) -> String {
    scene.provisioned(json!({})).await;
    let id = scene.bound(json!({})).await;
    scene.fetched_again(Kind::FetchBinding).await;
    id
}

async fn revoked(scene: &Scene, id: &str) {
    scene.broker.tamper_binding(id, Value::Null);
    let lost = scene.stalled(&scene.binding).await;
    assert!(is_false(&lost, "Ready"), "{lost:#}");
    assert_eq!(reason(&lost, "Stalled"), "NotFoundAtBroker");
}

#[tokio::test]
async fn a_revoked_binding_is_not_ready_and_is_bound_anew_only_on_request() {
    let scene = Scene::with(watchful()).await;
    let old = observed(&scene).await;
    revoked(&scene, &old).await;
    scene.fetched_again(Kind::FetchBinding).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
    let reply = scene.get(&scene.credentials).await;
    let warning = reply.header("warning").unwrap_or_default();
    assert!(warning.contains("no longer has"), "{reply:?}");

    scene
        .edit(&scene.binding, json!({"rotationRequests": 1}))
        .await;
    let new = external_id(&scene.ready(&scene.binding).await);
    assert_eq!(scene.broker.binding_ids(), [new]);
    let sent = scene.last_sent(Kind::Bind);
    assert_eq!(sent.get("predecessor_binding_id"), None);
}

#[tokio::test]
async fn a_binding_that_is_found_again_is_ready_with_the_credentials_that_it_had() {
    let scene = Scene::with(watchful()).await;
    let id = observed(&scene).await;
    let before = scene.read(&scene.credentials).await;
    revoked(&scene, &id).await;

    scene.broker.tamper_binding(&id, json!({"parameters": {}}));
    scene.ready(&scene.binding).await;
    assert_eq!(scene.read(&scene.credentials).await, before);
}

#[tokio::test]
async fn these_fetches_change_nothing() {
    let shows = |credentials| Script::json(200, json!({"credentials": credentials}));
    let cases = [
        (
            "no credentials",
            Script::json(200, json!({"parameters": {}})),
        ),
        ("empty credentials", shows(json!({}))),
        ("null credentials", shows(Value::Null)),
        (
            "blanked values",
            shows(json!({"password": "", "uri": null})),
        ),
        (
            "masked values",
            shows(json!({"password": "[REDACTED]", "uri": "kv://:****@db"})),
        ),
        (
            "other masks",
            shows(json!({"password": "<hidden>", "uri": "kv://u:xxxxx@db"})),
        ),
        ("an error", Script::status(500)),
        ("a busy broker", Script::concurrency_error()),
        ("a 404 just after the bind", Script::status(404)),
    ];
    table(watchful(), cases, async |scene, fetch| {
        scene.provisioned(json!({})).await;
        scene.broker.always(Kind::FetchBinding, fetch);
        let id = scene.bound(json!({})).await;
        let before = scene.read(&scene.binding).await;
        scene.broker.received(Kind::FetchBinding, 4).await;

        assert_eq!(scene.read(&scene.binding).await, before);
        assert_eq!(
            scene.read(&scene.credentials).await,
            scene.broker.bindings()[&id]["credentials"]
        );
    })
    .await;
}

#[tokio::test]
async fn credentials_and_an_expiry_that_the_broker_changed_are_followed() {
    let scene = Scene::with(watchful()).await;
    let id = observed(&scene).await;
    let issued = scene.read(&scene.credentials).await;
    let (uri, unmasked) = (issued["uri"].clone(), json!({"credentials": issued}));
    (scene.broker).always(Kind::FetchBinding, Script::json(200, unmasked));
    scene.fetched_again(Kind::FetchBinding).await;
    let expiry = "2099-01-01T00:00:00Z";
    let shown = json!({"credentials": {"password": "reset"}, "metadata": {"expires_at": expiry}});
    scene
        .broker
        .always(Kind::FetchBinding, Script::json(200, shown));

    let binding = scene
        .until(&scene.binding, |it| it["status"]["expiresAt"] == expiry)
        .await;
    assert_eq!(external_id(&binding), id);
    assert_eq!(
        scene.read(&scene.credentials).await,
        json!({"uri": uri, "password": "reset"})
    );
}

#[tokio::test]
async fn a_binding_is_fetched_only_while_its_class_allows() {
    let scene = Scene::with(watchful()).await;
    let offer = async |can_fetch: bool| {
        scene
            .offer(|service| service["bindings_retrievable"] = json!(can_fetch))
            .await;
    };
    offer(false).await;
    scene.make(Subject::Binding).await;
    scene.fetched_again(Kind::FetchInstance).await;
    scene.fetched_again(Kind::FetchInstance).await;
    assert_eq!(scene.broker.count(Kind::FetchBinding), 0);

    offer(true).await;
    scene.broker.received(Kind::FetchBinding, 1).await;
}
