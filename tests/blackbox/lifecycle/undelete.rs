//! A Broker's `deletionGrace`, DeletedInstances and undelete.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

async fn with_grace(grace: &str) -> Scene {
    let scene = Scene::start().await;
    scene.set_grace("acme", grace).await;
    scene
}

async fn kept(api: &Api) -> Vec<Value> {
    api.get(&path::collection("deletedinstances")).await.items()
}

#[tokio::test]
async fn bindings_and_the_object_go_at_once_and_the_instance_comes_back_as_it_was() {
    let scene = with_grace("72h").await;
    let developer = scene.account("dev", "developer", &[NAMESPACE]).await;
    scene
        .store_secret("extra", json!({"token": "s3cret"}))
        .await;
    let spec = json!({"parameters": {"size": 1}, "parametersFrom": from_secret("extra")});
    let id = scene.provisioned(spec).await;
    let before = scene.updated(json!({"plan": "large"})).await;
    scene.bound(json!({})).await;
    let labels = json!({"metadata": {"labels": {"team": "red"}}});
    scene.patch(&scene.instance, labels).await.expect(200);

    let deleting = developer.delete(&scene.instance).query("cascade", true);
    assert_eq!(deleting.await.expect(202)["status"]["deletionGrace"], "72h");
    scene.gone(&scene.instance).await;
    scene.remove(&path::secret("extra")).await;
    let deleted_path = path::deleted(&developer.only_deleted_instance().await);
    let deleted = scene.saying(&deleted_path, "brings it back").await;
    assert_eq!(reason(&deleted, "Ready"), "Recoverable");
    assert_eq!(deleted["spec"]["deletedBy"], "dev");
    assert_eq!(deleted["metadata"]["labels"]["team"], "red");
    assert!(!deleted.to_string().contains("s3cret"));
    developer.delete(&deleted_path).await.refused(403, &[]);
    let orderer = scene.account("ci", "orderer", &[NAMESPACE]).await;
    (orderer.undelete("acme", json!({})).await).refused(403, &["have a developer"]);
    let rehearsal = developer.undelete("acme", json!({})).query("dryRun", "All");
    rehearsal.await.expect(201);
    scene.get(&scene.instance).await.expect(404);

    let back = developer
        .undelete("acme", json!({}))
        .wait()
        .await
        .expect(201);
    assert!(
        is_true(&back, "Ready") && is_true(&back, "UpToDate"),
        "{back}"
    );
    assert_eq!((external_id(&back), &back["spec"]), (id, &before["spec"]));
    assert_eq!(back["metadata"]["labels"]["team"], "red");
    assert_eq!(kept(&scene).await, [] as [Value; 0]);
    scene.events_for(NAMESPACE, "Undeleted").await;
    (scene.undelete("acme", json!({})).await).refused(404, &["deletionGrace"]);
    scene.bound(json!({})).await;
    use Kind::{Bind, Provision, Unbind, Update};
    assert_eq!(
        scene.broker.writes(),
        [Provision, Update, Bind, Unbind, Bind]
    );
}

#[tokio::test]
async fn the_grace_ends_in_a_deprovision_in_the_name_of_whoever_deleted_it() {
    let (mut server, broker) = Server::builder().start_with_broker().await;
    server.set_grace("acme", "1ms").await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    broker.always(Kind::Deprovision, Script::error(500, "not today"));
    let developer = server.account("dev", "developer", &[NAMESPACE]).await;
    developer.remove(&path::instance("db")).await;
    server.restart().await;
    let deleted = path::deleted(&server.only_deleted_instance().await);
    server.until(&deleted, |it| says(it, "not today")).await;
    (server.undelete("db", json!({})).await).refused(409, &["too late"]);
    broker.behave(Kind::Deprovision);
    server.gone(&deleted).await;
    assert!(broker.is_empty());
    assert_eq!(originator(&broker.calls(Kind::Deprovision)[0]), "dev");
}

#[tokio::test]
async fn only_an_admin_deleting_the_deleted_instance_ends_the_wait() {
    let scene = with_grace("72h").await;
    let id = scene.provisioned(json!({})).await;
    scene.bound(json!({})).await;
    scene.broker.always(Kind::Unbind, Script::status(500));
    (scene.delete(&scene.instance).query("cascade", true).await).expect(202);
    (scene.undelete("acme", json!({})).await).refused(409, &["still being deleted"]);
    // Neither the Broker's new mind nor force takes back what the DELETE said.
    scene.set_grace("acme", "0s").await;
    scene.force(&scene.instance).await;
    let deleted = path::deleted(&scene.only_deleted_instance().await);
    scene.saying(&deleted, "brings it back").await;
    assert_eq!(scene.orphans().await, [] as [Value; 0]);
    (scene.delete(&path::broker("acme")).await).refused(409, &["DeletedInstance"]);
    let adoption = scene.instance_with(json!({"externalID": id}));
    (scene.put(&path::instance("twin"), adoption).await).refused(422, &["DeletedInstance"]);

    scene.delete(&deleted).await.expect(202);
    scene.saying(&deleted, "WaitingForBindings").await;
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);
    scene.broker.always(Kind::Deprovision, Script::status(500));
    scene.broker.behave(Kind::Unbind);
    scene.broker.received(Kind::Deprovision, 1).await;
    scene.force(&deleted).await;
    assert_eq!(scene.orphans().await[0]["spec"]["instanceID"], id);
    scene.broker.behave(Kind::Deprovision);
    scene.no_orphans_remain().await;
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn nothing_is_kept_of_what_was_never_ready_or_stays_at_the_broker_anyway() {
    let scene = with_grace("72h").await;
    scene.broker.set_mode(Mode::Stuck);
    scene.ask_for_instance(json!({})).await;
    scene.broker.received(Kind::PollInstance, 1).await;
    let deleting = scene.delete(&scene.instance).await.expect(202);
    assert_eq!(deleting["status"]["deletionGrace"], Value::Null);
    scene.broker.received(Kind::Deprovision, 1).await;

    let other = Scene::on(&scene, "other").await;
    other.set_grace("other", "72h").await;
    (other.provisioned(json!({"managementPolicies": ["Observe", "Create"]}))).await;
    let deleting = other.delete(&other.instance).await.expect(202);
    assert_eq!(deleting["status"]["deletionGrace"], Value::Null);
    other.gone(&other.instance).await;
    assert_eq!(kept(&scene).await, [] as [Value; 0]);
    assert_eq!(other.broker.instance_ids().len(), 1);
}

#[tokio::test]
async fn a_name_means_its_newest_and_one_that_is_taken_needs_another() {
    let scene = with_grace("72h").await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(scene.provisioned(json!({})).await);
        scene.remove(&scene.instance).await;
    }
    let third = scene.provisioned(json!({})).await;
    (scene.undelete("acme", json!({})).await).refused(409, &["--as"]);
    (scene.undelete("acme", json!({"name": "No"})).await).refused(422, &["name"]);
    let newest = scene
        .undelete("acme", json!({"name": "newest"}))
        .wait()
        .await;
    assert_eq!(external_id(&newest.expect(201)), ids[1]);
    let oldest = kept(&scene).await[0]["metadata"]["name"].clone();
    let oldest = scene.undelete(oldest.as_str().unwrap(), json!({"name": "oldest"}));
    assert_eq!(external_id(&oldest.wait().await.expect(201)), ids[0]);
    assert_eq!(external_id(&scene.read(&scene.instance).await), third);

    let longest = format!("{}.{}", "a".repeat(239), "b".repeat(13));
    scene
        .provision(&longest, json!({"class": "kv", "plan": "small"}))
        .await;
    scene.remove(&path::instance(&longest)).await;
    scene.undelete(&longest, json!({})).await.expect(201);
}

#[tokio::test]
async fn it_counts_for_quotas_and_no_new_limit_or_rule_keeps_it_from_coming_back() {
    let scene = with_grace("72h").await;
    let quota = json!({"namespaces": [NAMESPACE], "limits": [{"max": 1}]});
    scene.create("quotas/shop", quota).await;
    scene.provisioned(json!({})).await;
    // While a finalizer holds the object, the two count as one.
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let held = finalizers(json!(["sutler/cleanup", "example.com/hold"]));
    scene.patch(&scene.instance, held).await.expect(200);
    scene.delete(&scene.instance).await.expect(202);
    scene.saying(&scene.instance, "example.com/hold").await;
    let another = || scene.put(&path::instance("another"), scene.instance_with(json!({})));
    another().await.refused(403, &["and 1 exist"]);
    (scene.patch(&scene.instance, finalizers(json!([]))).await).expect(200);
    scene.gone(&scene.instance).await;
    another().await.refused(403, &["and 1 exist"]);

    scene
        .edit("quotas/shop", json!({"limits": [{"max": 0}]}))
        .await;
    let rules = json!([
        {"expression": "object.spec.plan == 'large'"},
        {"expression": "object.metadata.name != 'barred'", "message": "Not that name."},
    ]);
    let policy = json!({"match": {"kinds": ["ServiceInstance"]}, "rules": rules});
    scene.create("policies/strict", policy).await;
    scene
        .edit(&path::broker("acme"), json!({"visibleTo": ["ops"]}))
        .await;
    scene
        .offer(|service| drop(service["plans"].as_array_mut().unwrap().remove(0)))
        .await;
    (scene.undelete("acme", json!({"name": "barred"})).await).refused(403, &["Not that name."]);
    scene.undelete("acme", json!({})).wait().await.expect(201);
    (scene.until("quotas/shop", |it| it["status"]["used"] == json!([1]))).await;
}

#[tokio::test]
async fn what_has_expired_comes_back_for_a_day_or_for_as_long_as_is_asked_and_allowed() {
    let scene = with_grace("72h").await;
    scene.provisioned(json!({})).await;
    scene.expire_soon(&scene.instance).await;
    scene.gone(&scene.instance).await;
    let back = scene.undelete("acme", json!({})).await;
    assert!(back.header("warning").unwrap().contains("it expires at"));
    let expiry = back.expect(201)["spec"]["expiresAt"].clone();
    assert!(
        expiry.as_str().unwrap() > in_seconds(23 * 3600).as_str(),
        "{expiry}"
    );

    scene.expire_soon(&scene.instance).await;
    scene.gone(&scene.instance).await;
    let rule = "timestamp(object.spec.expiresAt) <= now + duration('1h')";
    let policy = json!({"match": {"kinds": ["ServiceInstance"]}, "rules": [{"expression": rule}]});
    scene.create("policies/brief", policy).await;
    (scene.undelete("acme", json!({})).await).refused(403, &["Policy brief"]);
    let until = |seconds| scene.undelete("acme", json!({"expiresAt": in_seconds(seconds)}));
    until(-1).await.refused(422, &["has passed"]);
    until(1800).await.expect(201);
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn an_update_that_the_deletion_cut_short_goes_on_and_a_loss_at_the_broker_shows() {
    let scene = with_grace("72h").await;
    scene.provisioned(json!({})).await;
    scene.broker.always(Kind::Update, Script::status(500));
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene.broker.received(Kind::Update, 1).await;
    scene.remove(&scene.instance).await;
    scene.broker.behave(Kind::Update);
    scene.undelete("acme", json!({})).await.expect(201);
    let back = scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(back["status"]["externalProperties"]["plan"], "large");

    scene.remove(&scene.instance).await;
    scene
        .broker
        .always(Kind::FetchInstance, Script::status(410));
    (scene.undelete("acme", json!({})).wait().await).refused(424, &["no longer has it"]);
}

#[tokio::test]
async fn a_stacks_instance_is_kept_and_comes_back_on_its_own() {
    let scene = with_grace("72h").await;
    let blueprint = json!({
        "family": "shop", "version": "1.0.0",
        "resources": {"db": {"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small"}}},
        "tasks": {"make": {"apply": ["db"]}}, "plans": {"deploy": plan_of(&["make"])},
    });
    scene.create("blueprints/shop", blueprint).await;
    (scene.create(&path::stack("eu"), json!({"blueprint": "shop"}))).await;
    scene.ready(&path::stack("eu")).await;
    scene.remove(&path::stack("eu")).await;
    let back = scene.undelete("eu-db", json!({})).wait().await;
    assert!(back.header("warning").unwrap().contains("Stack eu"));
    assert_eq!(back.expect(201)["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn neither_a_new_instance_nor_an_older_one_passes_for_the_one_that_was_deleted() {
    let scene = with_grace("72h").await;
    let order = || scene.put(&scene.instance, scene.instance_with(json!({})));
    assert_eq!(order().await.header("warning"), None);
    scene.ready(&scene.instance).await;
    scene.remove(&scene.instance).await;
    let again = order().await;
    let warning = again.header("warning").unwrap();
    assert!(warning.contains("without the data of the deleted acme"));
    let newest = external_id(&scene.ready(&scene.instance).await);

    scene.bound(json!({})).await;
    scene.broker.always(Kind::Unbind, Script::status(500));
    (scene.delete(&scene.instance).query("cascade", true).await).expect(202);
    let undelete = || scene.undelete("acme", json!({"name": "back"})).wait();
    undelete().await.refused(409, &["still being deleted"]);
    scene.broker.behave(Kind::Unbind);
    scene.gone(&scene.instance).await;
    assert_eq!(external_id(&undelete().await.expect(201)), newest);
}
