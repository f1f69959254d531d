//! Updates that succeed: only what changed is sent, and the instance stays usable throughout.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn changes(update: &Value) -> Value {
    json!({"plan_id": update["plan_id"], "parameters": update["parameters"]})
}

#[tokio::test]
async fn an_update_sends_the_plan_and_only_the_parameters_that_changed() {
    let all = |size| json!({"size": size, "region": "eu"});
    let (small, large, resized) = (json!("small-id"), json!("large-id"), json!({"size": 2}));
    let cases = [
        (
            "the plan alone",
            (json!({"plan": "large"}), large.clone(), Value::Null),
        ),
        (
            "one parameter",
            (
                json!({"parameters": resized}),
                small.clone(),
                resized.clone(),
            ),
        ),
        (
            "the counter overwrites nothing",
            (json!({"updateRequests": 1}), small.clone(), Value::Null),
        ),
        (
            "nor does a removal",
            (json!({"parameters": {"size": null}}), small, Value::Null),
        ),
        (
            "both",
            (
                json!({"plan": "large", "parameters": resized}),
                large,
                resized,
            ),
        ),
    ];
    table(
        Server::builder(),
        cases,
        async |scene, (edit, plan_id, parameters)| {
            scene.provisioned(json!({"parameters": all(1)})).await;
            let instance = scene.updated(edit).await;

            assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Update]);
            let sent = scene.last_sent(Kind::Update);
            assert_eq!(
                changes(&sent),
                json!({"plan_id": plan_id, "parameters": parameters})
            );
            assert_eq!(sent["service_id"], "kv-id");
            assert_eq!(sent["previous_values"]["plan_id"], "small-id");
            assert_eq!(sent["context"]["instance_name"], scene.name);
            assert_eq!(instance["status"]["latestReadyGeneration"], 2);
        },
    )
    .await;
}

#[tokio::test]
async fn an_unchanged_key_is_sent_only_if_the_update_schema_requires_it() {
    let scene = Scene::start().await;
    let (number, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    let mut schemas = json!({
        "create": closed_schema(json!({"size": number, "replicas": number, "days": number, "region": text})),
        "update": closed_schema(json!({"size": number, "replicas": number, "days": number})),
    });
    schemas["update"]["parameters"]["allOf"] = json!([{"required": ["replicas"]}]);
    scene
        .offer(|service| service["plans"][0]["schemas"]["service_instance"] = schemas)
        .await;
    scene
        .provisioned(json!({"parameters": {"size": 1, "replicas": 3, "days": 7, "region": "eu"}}))
        .await;

    scene.updated(json!({"parameters": {"size": 2}})).await;
    assert_eq!(
        scene.last_sent(Kind::Update)["parameters"],
        json!({"size": 2, "replicas": 3})
    );
    let ignoring = json!({"spec": {"parameters": {"size": 3}, "ignoreDrift": ["replicas"]}});
    let overwriting = scene.patch(&scene.instance, ignoring).await;
    overwriting.refused(422, &["replicas", "ignoreDrift"]);
    let moved = scene.patch(
        &scene.instance,
        json!({"spec": {"parameters": {"region": "us"}}}),
    );
    moved.await.refused(422, &["region"]);
}

#[tokio::test]
async fn edits_that_the_broker_need_not_hear_of_send_nothing() {
    let scene = Scene::start().await;
    scene
        .store_secret("login", json!({"password": "the-first"}))
        .await;
    scene
        .provisioned(json!({"parametersFrom": from_secret("login")}))
        .await;

    scene
        .store_secret("login", json!({"password": "the-second"}))
        .await;
    scene
        .patch(&scene.instance, json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .expect(200);
    scene.let_the_server_work().await;
    scene.updated(json!({"ignoreDrift": ["size"]})).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);

    scene.updated(json!({"updateRequests": 1})).await;
    assert_eq!(
        scene.last_sent(Kind::Update)["parameters"],
        json!({"password": "the-second"})
    );
}

#[tokio::test]
async fn removing_a_parameter_earns_a_warning() {
    let scene = Scene::start().await;
    scene
        .provisioned(json!({"parameters": {"size": 1, "region": "eu"}}))
        .await;
    let edit =
        |parameters| scene.patch(&scene.instance, json!({"spec": {"parameters": parameters}}));

    assert_eq!(edit(json!({"size": 2})).await.header("warning"), None);
    let reply = edit(json!({"region": null})).await;
    assert!(
        reply
            .header("warning")
            .is_some_and(|text| text.contains("region")),
        "{reply:?}"
    );
    scene.ready(&scene.instance).await;
}

#[tokio::test]
async fn an_async_update_is_polled_with_the_old_plan_while_the_instance_stays_ready() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene.broker.set_mode(Mode::Stuck);
    let before = scene.read(&scene.instance).await;
    let edited = scene.edit(&scene.instance, json!({"plan": "large"})).await;
    assert_eq!(
        edited["status"], before["status"],
        "a spec write never touches status"
    );

    let working = scene.saying(&scene.instance, "40% done").await;
    assert!(
        is_true(&working, "Ready") && is_false(&working, "UpToDate"),
        "{working:#}"
    );
    let status = &working["status"];
    assert_eq!(status["currentOperation"]["type"], "Update");
    assert_eq!(status["inProgressProperties"]["plan"], "large");
    assert_eq!(status["externalProperties"]["plan"], "small");
    assert_eq!(status["latestReadyGeneration"], 1);

    scene.broker.set_mode(Mode::Async);
    let done = scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(
        done["status"]["dashboardURL"],
        before["status"]["dashboardURL"]
    );
    let polls = scene.broker.calls(Kind::PollInstance);
    assert!(polls.iter().all(|poll| poll.query["plan_id"] == "small-id"));
    scene
        .until(&scene.instance, |it| {
            it["metadata"]["labels"]["sutler/plan"] == "large"
        })
        .await;
}

#[tokio::test]
async fn no_version_pairs_the_new_generation_with_the_old_status() {
    let scene = Scene::start().await;
    scene.provisioned(json!({"parameters": {"size": 1}})).await;
    scene.broker.set_mode(Mode::Async);
    // A watch shows every version that even the tightest loop of reads could see.
    let mut watch = scene.watch(&path::collection("serviceinstances")).await;
    scene.updated(json!({"parameters": {"size": 2}})).await;

    let is_done = |it: &Value| it["status"]["latestReadyGeneration"] == 2 && is_settled(it);
    for event in watch.until(|event| is_done(&event["object"])).await {
        let (object, status) = (&event["object"], &event["object"]["status"]);
        assert!(is_true(object, "Ready"), "{object:#}");
        for condition in status["conditions"].as_array().unwrap() {
            assert_eq!(
                condition["observedGeneration"],
                status["observedGeneration"]
            );
        }
        if status["observedGeneration"] == 2
            && status["externalProperties"]["parameters"]["size"] == 1
        {
            assert!(
                is_false(object, "UpToDate") && is_true(object, "Reconciling"),
                "{object:#}"
            );
        }
    }
}

#[tokio::test]
async fn an_edit_follows_an_update_that_the_broker_is_working_on() {
    let scene = Scene::start().await;
    let id = scene.provisioned(json!({})).await;
    scene.broker.set_mode(Mode::Stuck);
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene.saying(&scene.instance, "40% done").await;
    scene.edit(&scene.instance, json!({"plan": "small"})).await;
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::Update), 1);

    scene.broker.set_mode(Mode::Sync);
    scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(scene.broker.count(Kind::Update), 2);
    assert_eq!(scene.broker.instances()[&id]["plan_id"], "small-id");
}

#[tokio::test]
async fn a_rollback_reaches_the_broker_as_an_update_even_if_the_plan_was_renamed() {
    let scene = Scene::start().await;
    let id = scene.provisioned(json!({"parameters": {"size": 1}})).await;
    scene
        .updated(json!({"plan": "large", "parameters": {"size": 2}, "updateRequests": 3}))
        .await;
    scene
        .offer(|service| service["plans"][0]["name"] = json!("tiny"))
        .await;

    let rollback = scene.post(
        &format!("{}/rollback", scene.instance),
        json!({"generation": 1}),
    );
    let instance = rollback.wait().await.expect(200);
    assert_eq!(instance["metadata"]["generation"], 3);
    assert_eq!(instance["spec"]["updateRequests"], 3);
    let wanted = json!({"plan_id": "small-id", "parameters": {"size": 1}});
    assert_eq!(changes(&scene.last_sent(Kind::Update)), wanted);
    assert_eq!(changes(&scene.broker.instances()[&id]), wanted);
}

#[tokio::test]
async fn an_instance_of_a_withdrawn_plan_still_updates_binds_and_deletes() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .offer(|service| drop(service["plans"].as_array_mut().unwrap().remove(0)))
        .await;

    scene.updated(json!({"parameters": {"size": 2}})).await;
    scene.bound(json!({})).await;
    scene.remove(&scene.binding).await;
    scene.remove(&scene.instance).await;
    assert!(scene.broker.is_empty());
}
