//! What the API accepts and refuses. The rows of the table are tested one by one beside it.

use super::*;

#[tokio::test]
async fn a_blueprint_is_checked_whole_never_changes_and_stays_while_it_is_used() {
    let shop = Shop::open().await;
    let faults = json!({
        "allowedHosts": ["https://kv.test/"],
        "plans": {"deploy": null},
        "tasks": {"db": {"apply": ["bd"]}},
        "resources": {"db": {"spec": {"plan": "${params.sise}"}}},
    });
    let spec = shop.blueprint_spec("one", &faults);
    let paths = [
        "spec.version",
        "spec.allowedHosts[0]",
        "spec.plans.deploy",
        "spec.tasks.db.apply[0]",
        "spec.resources.db.spec.plan",
    ];
    shop.put("blueprints/bad", json!({"spec": spec}))
        .await
        .refused(422, &paths);

    shop.install(json!({})).await;
    let path = "blueprints/shop-1.0.0";
    let same = json!({"metadata": {"labels": {"a": "b"}}, "spec": shop.blueprint_spec("1.0.0", &json!({}))});
    assert_eq!(
        shop.put(path, same).await.expect(200)["metadata"]["generation"],
        1
    );
    shop.patch(path, json!({"spec": {"version": "1.0.1"}}))
        .await
        .refused(422, &["immutable"]);
    shop.delete(path).await.refused(409, &["shop/eu"]);
    shop.remove(EU).await;
    shop.delete(path).await.expect(200);
}

#[tokio::test]
async fn a_create_fills_in_the_run_and_applying_it_again_changes_nothing() {
    let shop = Shop::open().await;
    let parameters = json!([{"name": "size", "default": "small", "immutable": true}, {"name": "note", "required": true, "default": ""}]);
    let created = shop
        .start(json!({"parameters": parameters}), json!({}))
        .await;
    assert_eq!(created["spec"]["planExecution"]["planName"], "deploy");
    assert_eq!(
        created["spec"]["resolved"],
        json!({"parameters": {"size": "small"}})
    );
    assert_eq!(
        created["status"],
        json!({"observedGeneration": 0, "conditions": []})
    );

    let ready = shop.ready(EU).await;
    assert_eq!(ready["spec"], created["spec"]);
    assert_eq!(
        ready["status"]["planStatus"]["deploy"]["uid"],
        created["spec"]["planExecution"]["uid"]
    );
    let again = shop
        .put(EU, json!({"spec": {"blueprint": "shop-1.0.0"}}))
        .await
        .expect(200);
    assert_eq!(again, ready);

    let both = json!({"spec": {"parameters": {"note": "known", "nose": "unknown"}}});
    shop.patch(EU, both)
        .await
        .refused(422, &["spec.parameters.nose", "note"]);
    shop.patch(EU, json!({"spec": {"blueprint": "shop-1.0.1"}}))
        .await
        .refused(422, &["shop-1.0.0"]);
    trigger(&shop, "bakup").await.refused(422, &["backup"]);
    trigger(&shop, "").await.refused(422, &["plan"]);
    assert_eq!(shop.get(EU).await.expect(200), ready);
}

#[tokio::test]
async fn a_step_that_retries_for_ever_holds_an_upgrade_until_it_is_cancelled() {
    let shop = Shop::open().await;
    shop.broker.always(Kind::Other, Script::status(503));
    shop.start(
        json!({"plans": {"deploy": steps(&["hook", "db"])}}),
        json!({}),
    )
    .await;
    shop.publish("1.1.0", json!({"plans": {"upgrade": steps(&["hook"])}}))
        .await;
    until_statuses(&shop, "deploy", &["IN_PROGRESS", "ERROR", "PENDING"]).await;

    let upgrade = json!({"spec": {"blueprint": "shop-1.1.0"}});
    shop.patch(EU, upgrade.clone())
        .await
        .refused(409, &["deploy", "PlanRunning"]);
    trigger(&shop, "backup").await.refused(409, &["deploy"]);
    let forged = json!({"status": {"planStatus": {"deploy": {"status": "COMPLETE"}}}});
    shop.patch(&format!("{EU}/status"), forged)
        .await
        .expect(200);
    shop.patch(EU, upgrade.clone()).await.expect(409);

    let cancelled = cancel(&shop).await.expect(200);
    assert_eq!(
        statuses(&cancelled, "deploy"),
        ["CANCELLED", "CANCELLED", "PENDING"]
    );
    assert!(is_settled(&cancelled) && is_false(&cancelled, "UpToDate"));
    assert!(cancel(&shop).await.header("warning").is_some());

    let upgraded = shop.patch(EU, upgrade).wait().await.expect(200);
    assert_eq!(statuses(&upgraded, "deploy"), ["COMPLETE"; 3]);
    assert!(is_true(&upgraded, "Ready") && is_true(&upgraded, "UpToDate"));
}

#[tokio::test]
async fn of_two_plans_triggered_at_once_only_one_starts() {
    let shop = Shop::open().await;
    shop.install(json!({"plans": {"restore": steps(&["hook"])}}))
        .await;
    shop.broker.always(Kind::Other, Script::hang());
    let (backup, restore) = tokio::join!(trigger(&shop, "backup"), trigger(&shop, "restore"));
    let mut codes = [backup.status, restore.status];
    codes.sort_unstable();
    assert_eq!(codes, [200, 409]);
}

#[tokio::test]
async fn children_are_written_with_the_rights_of_whoever_started_the_run() {
    let shop = Shop::open().await;
    let (developer, viewer) = (
        shop.account("dev", "developer", &[NAMESPACE]).await,
        shop.account("guest", "viewer", &[NAMESPACE]).await,
    );
    let for_admins = json!({"resources": {"db": {"spec": {"managementPolicies": ["Observe", "Create", "Delete"]}}}});
    shop.publish("1.0.0", for_admins).await;
    let stack = json!({"spec": {"blueprint": "shop-1.0.0"}});
    developer
        .put(EU, stack.clone())
        .wait()
        .await
        .refused(424, &["step db", "only an admin"]);
    shop.get(&path::instance("eu-db")).await.expect(404);

    trigger(&viewer, "deploy").await.expect(403);
    cancel(&viewer).await.expect(403);
    viewer
        .post(&format!("{EU}/preview"), stack)
        .await
        .expect(403);

    let deployed = trigger(&shop, "deploy").wait().await.expect(200);
    assert_eq!(
        deployed["status"]["planStatus"]["deploy"]["startedBy"],
        "admin"
    );
    let revision = shop
        .get(&format!("{}/revisions/1", path::instance("eu-db")))
        .await
        .expect(200);
    assert_eq!(revision["author"], "admin");
}

#[tokio::test]
async fn a_policy_that_refuses_a_child_fails_the_plan() {
    let shop = Shop::open().await;
    let rules =
        json!([{"expression": "object.spec.plan == 'small'", "message": "Small plans only."}]);
    shop.create(
        "policies/small",
        json!({"match": {"kinds": ["ServiceInstance"]}, "rules": rules}),
    )
    .await;
    shop.start(json!({}), json!({"size": "large"})).await;
    assert_stalled_with(&shop.stalled(EU).await, &["step db", "Small plans only."]);
    assert_eq!(shop.broker.count(Kind::Provision), 0);
}

#[tokio::test]
async fn a_task_whose_children_pass_a_quota_writes_none_of_them() {
    let shop = Shop::open().await;
    shop.create(
        "quotas/one",
        json!({"namespaces": [NAMESPACE], "limits": [{"max": 1}]}),
    )
    .await;
    let cache = json!({"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small"}});
    shop.start(
        json!({"resources": {"cache": cache}, "tasks": {"db": {"apply": ["db", "cache"]}}}),
        json!({}),
    )
    .await;
    assert_stalled_with(&shop.stalled(EU).await, &["step db", "Quota"]);
    assert!(
        shop.get(&path::collection("serviceinstances"))
            .await
            .items()
            .is_empty()
    );
}
