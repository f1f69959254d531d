//! A rollback undoes all that it says it does, names what it keeps, or is refused.

use super::{
    status::{set, with_two_triggers},
    *,
};

fn roll_back(api: &Api, path: &str) -> Request {
    api.post(&format!("{path}/rollback"), json!({"generation": 1}))
        .wait()
}

async fn upgrade(shop: &Shop, version: &str) {
    let spec = json!({"spec": {"blueprint": format!("shop-{version}")}});
    shop.patch(EU, spec).wait().await.expect(200);
}

#[tokio::test]
async fn a_rollback_over_several_changes_runs_the_plan_of_each() {
    for is_upgraded in [false, true] {
        let shop = Shop::open().await;
        let mut change = with_two_triggers();
        change["plans"]["upgrade"] = steps(&["app"]);
        shop.publish("2.0.0", change.clone()).await;
        shop.start(change, json!({"note": "old"})).await;
        shop.ready(EU).await;
        let before = shop.broker.instances();
        set(&shop, json!({"size": "large"})).await.expect(200);
        set(&shop, json!({"note": "new"})).await.expect(200);
        if is_upgraded {
            upgrade(&shop, "2.0.0").await;
        }
        assert!(is_true(&roll_back(&shop, EU).await.expect(200), "UpToDate"));
        assert_eq!(shop.broker.instances(), before);
    }
}

#[tokio::test]
async fn a_rollback_takes_nested_stacks_back_but_an_upgrade_does_not() {
    let shop = Shop::open().await;
    let around = |inner: &str| {
        let nested = json!({"kind": "Stack", "spec": {"blueprint": format!("shop-{inner}")}});
        json!({"resources": {"in": nested}, "tasks": {"in": {"apply": ["in"]}}, "plans": {"deploy": steps(&["in"])}})
    };
    shop.publish("0.1.0", json!({})).await;
    shop.publish(
        "0.2.0",
        json!({"resources": {"db": {"spec": {"plan": "large"}}}}),
    )
    .await;
    for (version, inner) in [
        ("0.3.0", "0.1.0"),
        ("0.4.0", "0.2.0"),
        ("2.0.0", "0.4.0"),
        ("3.0.0", "0.3.0"),
    ] {
        shop.publish(version, around(inner)).await;
    }
    shop.install(around("0.3.0")).await;
    let before = shop.broker.instances();
    upgrade(&shop, "2.0.0").await;
    assert!(is_true(&roll_back(&shop, EU).await.expect(200), "UpToDate"));
    assert_eq!(shop.broker.instances(), before);

    upgrade(&shop, "2.0.0").await;
    let lower = shop.patch(EU, json!({"spec": {"blueprint": "shop-3.0.0"}}));
    lower.wait().await.refused(424, &["lower"]);
}

#[tokio::test]
async fn a_rollback_that_a_child_would_refuse_changes_nothing() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    let large = set(&shop, json!({"size": "large"})).await.expect(200);
    let rules =
        json!([{"expression": "object.spec.plan == 'large'", "message": "Large plans only."}]);
    shop.create(
        "policies/large",
        json!({"match": {"kinds": ["ServiceInstance"]}, "rules": rules}),
    )
    .await;
    roll_back(&shop, EU)
        .await
        .refused(403, &["eu-db", "Large plans only."]);
    assert_eq!(shop.get(EU).await.expect(200)["spec"], large["spec"]);
}

#[tokio::test]
async fn a_rollback_names_the_children_that_it_keeps() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    let more = json!({"resources": {"env": {"kind": "Secret"}}, "tasks": {"app": {"apply": ["app", "env"]}}});
    shop.publish("2.0.0", more).await;
    upgrade(&shop, "2.0.0").await;
    let reply = roll_back(&shop, EU).await;
    assert_eq!(reply.expect(200)["status"]["retained"], json!(["eu-env"]));
    assert!(reply.header("warning").unwrap().contains("eu-env"));
}
