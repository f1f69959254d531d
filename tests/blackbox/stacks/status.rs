//! The conditions describe the Stack, not its last run.

use super::*;

/// A database and a cache, each with a parameter and a plan of its own.
pub fn with_two_triggers() -> Value {
    json!({
        "parameters": [{"name": "size", "default": "small", "trigger": "resize"}, {"name": "note", "trigger": "migrate"}],
        "resources": {
            "db": {"spec": {"plan": "small"}},
            "cache": {"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "${params.size}"}},
        },
        "tasks": {"cache": {"apply": ["cache"]}},
        "plans": {"deploy": steps(&["db", "cache", "app"]), "migrate": steps(&["db"]), "resize": steps(&["cache"])},
    })
}

pub fn set(shop: &Shop, parameters: Value) -> Request {
    shop.patch(EU, json!({"spec": {"parameters": parameters}}))
        .wait()
}

#[tokio::test]
async fn a_later_change_does_not_hide_a_failed_one() {
    let mut shop = Shop::open().await;
    shop.install(with_two_triggers()).await;
    shop.broker
        .once(Kind::Update, Script::error(400, "cannot migrate"));
    set(&shop, json!({"note": 15})).await.expect(424);
    shop.server.restart().await;
    set(&shop, json!({"size": "large"}))
        .await
        .refused(424, &["plan migrate failed", "cannot migrate"]);
    let stack = cancel(&shop).await.expect(200);
    assert_eq!(statuses(&stack, "resize"), ["COMPLETE"; 2]);
    assert!(is_false(&stack, "UpToDate") && is_true(&stack, "Stalled"));

    let stack = trigger(&shop, "migrate").wait().await.expect(200);
    assert!(is_true(&stack, "UpToDate") && is_false(&stack, "Stalled"));
}

#[tokio::test]
async fn a_failed_backup_shows_until_it_is_dismissed_but_fails_no_later_change() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    shop.broker.once(Kind::Other, Script::status(400));
    trigger(&shop, "backup").wait().await.expect(424);
    let stack = set(&shop, json!({"size": "large"})).await.expect(200);
    assert!(is_true(&stack, "UpToDate"));
    assert_stalled_with(&stack, &["plan backup failed", "cancel"]);
    assert!(is_false(&cancel(&shop).await.expect(200), "Stalled"));
}

#[tokio::test]
async fn a_child_that_someone_else_changed_shows_until_a_plan_puts_it_back() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    let db = path::instance("eu-db");
    shop.edit(&db, json!({"plan": "large"})).await;
    let stack = shop.stalled(EU).await;
    assert_stalled_with(&stack, &["spec.plan", "eu-db"]);
    assert!(is_true(&stack, "Ready") && is_false(&stack, "UpToDate"));
    trigger(&shop, "backup").wait().await.expect(200);

    assert!(is_true(
        &trigger(&shop, "deploy").wait().await.expect(200),
        "UpToDate"
    ));
    assert_eq!(shop.ready(&db).await["spec"]["plan"], "small");
}

#[tokio::test]
async fn an_upgrade_that_leaves_a_changed_or_new_child_alone_is_not_up_to_date() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    let mut change = json!({"resources": {"db": {"spec": {"plan": "large"}}}, "plans": {"upgrade": steps(&["app"])}});
    shop.publish("2.0.0", change.clone()).await;
    change["resources"]["env"] = json!({"kind": "Secret"});
    change["tasks"] = json!({"db": {"apply": ["db", "env"]}});
    shop.publish("3.0.0", change).await;
    for (blueprint, child) in [("shop-2.0.0", "eu-db"), ("shop-3.0.0", "eu-env")] {
        let upgrade = shop.patch(EU, json!({"spec": {"blueprint": blueprint}}));
        upgrade.wait().await.refused(424, &["ChildOutdated", child]);
        assert!(is_true(
            &trigger(&shop, "deploy").wait().await.expect(200),
            "UpToDate"
        ));
    }
}

#[tokio::test]
async fn a_parameter_that_comes_along_with_a_trigger_gets_its_own_plan_too() {
    let shop = Shop::open().await;
    let mut change = with_two_triggers();
    change["parameters"][1] = json!({"name": "note"});
    shop.install(change).await;
    let stack = set(&shop, json!({"size": "large", "note": "both"}))
        .await
        .expect(200);
    assert!(is_true(&stack, "UpToDate"));
    let updates = shop.broker.calls(Kind::Update);
    assert_eq!(updates[0].body["plan_id"], "large-id");
    assert_eq!(updates[1].body["parameters"]["note"], "both");
}

#[tokio::test]
async fn no_binding_is_made_to_a_stranger_that_has_a_childs_name() {
    let shop = Shop::open().await;
    shop.provision("eu-db", json!({"class": "kv", "plan": "large"}))
        .await;
    let mut plan = steps(&["db", "app"]);
    plan["phases"][0]["strategy"] = "parallel".into();
    shop.start(json!({"plans": {"deploy": plan}}), json!({}))
        .await;
    until_statuses(&shop, "deploy", &["IN_PROGRESS", "ERROR", "ERROR"]).await;
    shop.remove(&path::instance("eu-db")).await;
    shop.ready(EU).await;
    assert_eq!(shop.broker.count(Kind::Bind), 1);
}
