//! Rotation: new credentials arrive before the old ones go, and a failure takes nothing away.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Asks for a rotation, and gives the binding once it has another id than `old`.
async fn rotate(scene: &Scene, request: u64, old: &str) -> Value {
    scene
        .edit(&scene.binding, json!({"rotationRequests": request}))
        .await;
    replaced(scene, old).await
}

async fn replaced(scene: &Scene, old: &str) -> Value {
    let is_new = |it: &Value| {
        it["status"]["externalID"]
            .as_str()
            .is_some_and(|id| id != old)
    };
    scene.until(&scene.binding, is_new).await
}

async fn serves(scene: &Scene, id: &str) {
    assert_eq!(
        scene.read(&scene.credentials).await["password"],
        format!("password-{id}")
    );
}

fn retiring(binding: &Value) -> Vec<&Value> {
    let entries = binding["status"]["retiring"]
        .as_array()
        .into_iter()
        .flatten();
    entries.map(|entry| &entry["externalID"]).collect()
}

#[tokio::test]
async fn both_ids_live_during_the_overlap_and_deleting_unbinds_every_one() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let first = scene.bound(json!({"parameters": {"role": "reader"}})).await;
    let second = external_id(&rotate(&scene, 1, &first).await);
    let sent = scene.last_sent(Kind::Bind);
    assert_eq!(sent["predecessor_binding_id"], first);
    assert_eq!(
        [&sent["service_id"], &sent["plan_id"]],
        ["kv-id", "small-id"]
    );
    serves(&scene, &second).await;

    rotate(&scene, 2, &second).await;
    let binding = scene.ready(&scene.binding).await;
    assert_eq!(retiring(&binding), [&json!(first), &json!(second)]);
    assert_eq!(scene.broker.bindings().len(), 3);

    scene.remove(&scene.binding).await;
    assert_eq!(scene.broker.bindings().len(), 0);
}

#[tokio::test]
async fn the_secret_is_swapped_in_one_write_and_the_old_id_goes_after_the_overlap() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let old = scene.bound(json!({"rotationOverlap": "500ms"})).await;
    scene.broker.once(Kind::Unbind, Script::status(500));
    let mut secrets = scene.watch(&path::collection("secrets")).await;
    secrets.next().await;
    let new = external_id(&rotate(&scene, 1, &old).await);

    let swap = secrets.next().await;
    assert_eq!(swap["type"], "MODIFIED");
    assert_eq!(
        swap["object"]["values"]["password"],
        format!("password-{new}")
    );
    scene
        .until(&scene.binding, |it| retiring(it).is_empty())
        .await;
    assert_eq!(scene.broker.binding_ids(), [new.as_str()]);
    let (binds, unbinds) = (
        scene.broker.calls(Kind::Bind),
        scene.broker.calls(Kind::Unbind),
    );
    assert!((unbinds[0].at - binds[1].at).as_millis() >= 450);
    serves(&scene, &new).await;
}

#[tokio::test]
async fn a_plan_that_is_not_rotatable_gets_a_plain_second_bind() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["plans"][0]["binding_rotatable"] = json!(false))
        .await;
    scene.provisioned(json!({})).await;
    let old = scene.bound(json!({"parameters": {"role": "reader"}})).await;
    rotate(&scene, 1, &old).await;

    let sent = scene.last_sent(Kind::Bind);
    assert_eq!(sent.get("predecessor_binding_id"), None);
    assert_eq!(sent["parameters"], json!({"role": "reader"}));
}

#[tokio::test]
async fn a_failed_rotation_leaves_the_old_credentials_working() {
    let cases = [
        ("rejected", Script::error(400, "no more logins")),
        (
            "in doubt each time",
            Script::error(500, "no more logins").takes_effect(),
        ),
        (
            "failed in the background",
            Script::status(202).takes_effect(),
        ),
    ];
    table(Server::builder(), cases, async |scene, script| {
        scene.provisioned(json!({})).await;
        let old = scene.bound(json!({"rotationOverlap": "0s"})).await;
        scene.broker.always(Kind::Bind, script);
        scene
            .broker
            .always(Kind::PollBinding, Script::state("failed", "no more logins"));
        scene
            .edit(&scene.binding, json!({"rotationRequests": 1}))
            .await;

        let stalled = scene.stalled(&scene.binding).await;
        assert!(
            is_true(&stalled, "Ready") && says(&stalled, "no more logins"),
            "{stalled:#}"
        );
        assert_eq!(scene.broker.binding_ids(), [old.as_str()]);
        serves(scene, &old).await;

        scene.broker.behave(Kind::Bind);
        serves(scene, &external_id(&rotate(scene, 2, &old).await)).await;
    })
    .await;
}

#[tokio::test]
async fn the_old_credentials_are_served_until_an_async_rotation_ends() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let old = scene.bound(json!({})).await;
    scene.broker.set_mode(Mode::Stuck);
    scene
        .edit(&scene.binding, json!({"rotationRequests": 1}))
        .await;

    let rotating = scene.saying(&scene.binding, "40% done").await;
    assert!(
        is_true(&rotating, "Ready") && external_id(&rotating) == old,
        "{rotating:#}"
    );
    serves(&scene, &old).await;

    scene.broker.set_mode(Mode::Sync);
    serves(&scene, &external_id(&replaced(&scene, &old).await)).await;
}

#[tokio::test]
async fn deleting_or_forcing_mid_rotation_forgets_no_id() {
    table(
        Server::builder(),
        [("deleted", false), ("forced", true)],
        async |scene, force| {
            scene.provisioned(json!({})).await;
            let first = scene.bound(json!({})).await;
            rotate(scene, 1, &first).await;
            scene
                .broker
                .once(Kind::Bind, Script::status(202).takes_effect());
            scene
                .broker
                .always(Kind::PollBinding, Script::state("in progress", "half way"));
            scene
                .edit(&scene.binding, json!({"rotationRequests": 2}))
                .await;
            scene.saying(&scene.binding, "half way").await;
            assert_eq!(scene.broker.bindings().len(), 3);

            scene
                .delete(&scene.binding)
                .query("force", force)
                .wait()
                .await
                .expect(200);
            let unbound = async || scene.broker.bindings().is_empty().then_some(());
            eventually("every id is unbound", unbound).await;
        },
    )
    .await;
}

#[tokio::test]
async fn an_interval_rotates_unasked_but_not_twice_in_a_minute() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .ask_for_binding(json!({"rotationInterval": "100ms"}))
        .await;
    let binds = scene.broker.received(Kind::Bind, 2).await;

    scene
        .until(&scene.binding, |it| retiring(it) == [&json!(binds[0].id())])
        .await;
    scene.let_the_server_work().await;
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::Bind), 2);
}

#[tokio::test]
async fn credentials_are_renewed_before_they_expire_and_the_old_id_lives_until_then() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let after = |seconds| Timestamp::now() + SignedDuration::from_secs(seconds);
    let expiry = after(3600);
    let metadata = json!({"renew_before": after(1), "expires_at": expiry});
    let expiring = json!({"credentials": {"password": "first"}, "metadata": metadata});
    scene
        .broker
        .once(Kind::Bind, Script::json(201, expiring).takes_effect());
    scene
        .ask_for_binding(json!({"rotationOverlap": "0s"}))
        .await;

    let old = scene
        .broker
        .received(Kind::Bind, 2)
        .await
        .remove(0)
        .binding_id;
    let binding = replaced(&scene, &old).await;
    serves(&scene, &external_id(&binding)).await;
    let unbind_at = binding["status"]["retiring"][0]["unbindAt"]
        .as_str()
        .unwrap();
    assert!(
        unbind_at
            .parse::<Timestamp>()
            .unwrap()
            .duration_until(expiry)
            .as_secs()
            .abs()
            <= 1
    );
    assert_eq!(scene.broker.count(Kind::Unbind), 0);
}

#[tokio::test]
async fn an_expired_binding_is_not_named_as_a_predecessor() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let metadata = json!({"expires_at": "2020-01-01T00:00:00.0Z"});
    let expired = json!({"credentials": {"password": "first"}, "metadata": metadata});
    scene
        .broker
        .once(Kind::Bind, Script::json(201, expired).takes_effect());
    scene.ask_for_binding(json!({})).await;

    let binds = scene.broker.received(Kind::Bind, 2).await;
    assert_eq!(binds[1].body.get("predecessor_binding_id"), None);
}

#[tokio::test]
async fn a_failed_automatic_rotation_is_tried_again_unasked() {
    let cases = [
        ("an outage", (Script::error(503, "not now"), "Reconciling")),
        ("a refusal", (Script::error(400, "not now"), "Stalled")),
    ];
    table(Server::builder(), cases, async |scene, (failure, state)| {
        scene.provisioned(json!({})).await;
        let old = scene.bound(json!({})).await;
        scene.broker.always(Kind::Bind, failure);
        scene
            .edit(&scene.binding, json!({"rotationInterval": "1ms"}))
            .await;
        scene.broker.received(Kind::Bind, 6).await;
        let failing = scene.saying(&scene.binding, "not now").await;
        assert!(
            is_true(&failing, "Ready") && is_true(&failing, state),
            "{failing:#}"
        );

        scene.broker.behave(Kind::Bind);
        serves(scene, &external_id(&replaced(scene, &old).await)).await;
        scene.until_true(&scene.binding, "UpToDate").await;
    })
    .await;
}

#[tokio::test]
async fn an_old_id_that_policy_keeps_from_its_unbind_is_explained() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let spec = json!({"managementPolicies": ["Observe", "Create"], "rotationOverlap": "0s"});
    let old = scene.bound(spec).await;
    let binding = rotate(&scene, 1, &old).await;
    let said = message(&binding, "UpToDate");
    assert!(said.contains(&old) && said.contains("Delete"), "{said}");
}
