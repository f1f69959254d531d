//! Preview: the calls that a change would make, with nothing stored or sent.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn preview(scene: &Scene, spec: Value) -> Request {
    scene.post(
        &format!("{}/preview", scene.instance),
        scene.instance_with(spec),
    )
}

#[tokio::test]
async fn a_preview_shows_the_very_call_that_the_change_then_makes() {
    let scene = Scene::start().await;
    scene.provisioned(json!({"parameters": {"size": 1}})).await;
    let before = scene.read(&scene.instance).await;
    let change = json!({"plan": "large", "parameters": {"size": 2}});
    let shown = preview(&scene, change.clone()).await.expect(200);
    assert_eq!(scene.read(&scene.instance).await["spec"], before["spec"]);
    assert_eq!(scene.broker.writes(), [Kind::Provision]);

    let after = scene.updated(change).await;
    let sent = &scene.broker.calls(Kind::Update)[0];
    let [call] = shown["calls"].as_array().unwrap().as_slice() else {
        panic!("{shown:#}")
    };
    assert_eq!(
        (&call["method"], &call["body"]),
        (&json!("PATCH"), &sent.body)
    );
    assert!(
        call["path"].as_str().unwrap().starts_with(&sent.path),
        "{call:#}"
    );
    let (mut patched, patch) = (before, shown["patch"].clone());
    let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(patched["spec"], after["spec"]);
}

#[tokio::test]
async fn a_preview_of_a_new_instance_shows_the_provision_with_secrets_redacted() {
    let scene = Scene::start().await;
    scene
        .store_secret("login", json!({"password": "hidden-value", "pin": 1234}))
        .await;
    let spec = json!({"parameters": {"size": 1}, "parametersFrom": from_secret("login")});
    let shown = preview(&scene, spec).await.expect(200);

    assert_eq!(shown["calls"][0]["method"], "PUT");
    let redacted = json!({"size": 1, "password": "<redacted>", "pin": "<redacted>"});
    assert_eq!(shown["calls"][0]["body"]["parameters"], redacted);
    scene.get(&scene.instance).await.expect(404);
    assert_eq!(scene.broker.writes(), []);
}

#[tokio::test]
async fn a_preview_shows_no_call_where_none_would_be_made_and_runs_admission() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;

    assert_eq!(
        preview(&scene, json!({})).await.expect(200),
        json!({"patch": [], "calls": []})
    );
    let barred = json!({"plan": "large", "managementPolicies": ["Observe"]});
    assert_eq!(
        preview(&scene, barred).await.expect(200)["calls"],
        json!([])
    );
    preview(&scene, json!({"plan": "larg"}))
        .await
        .refused(422, &["spec.plan", "large"]);
}

#[tokio::test]
async fn a_dry_run_reaches_no_broker() {
    let scene = Scene::start().await;
    let create = scene.put(&scene.instance, scene.instance_with(json!({})));
    assert_eq!(
        create.query("dryRun", "All").await.expect(201)["spec"]["resolved"]["planID"],
        "small-id"
    );
    scene.make(Subject::Binding).await;

    let delete = scene
        .delete(&scene.instance)
        .query("cascade", true)
        .query("force", true);
    assert!(delete.query("dryRun", "All").await.status < 300);
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
    assert_eq!(scene.orphans().await.len(), 0);
}
