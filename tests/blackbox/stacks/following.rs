//! What is made from a child's credentials or Secret follows it, before the old value stops working.

use super::*;

fn from(secret: &str) -> Value {
    json!({"class": "kv", "plan": "small", "parametersFrom": [{"secretRef": {"name": secret}}]})
}

/// `env` is made from the credentials of `app`, which are revoked as soon as they may be. `reader` is the rest.
fn with_reader(reader: Value) -> Value {
    json!({
        "resources": {
            "app": {"spec": {"rotationOverlap": "0s"}},
            "env": {"kind": "Secret", "values": {"password": "${credentials.app.password}"}},
            "reader": reader,
        },
        "tasks": {"all": {"apply": ["db", "app", "env", "reader"]}},
        "plans": {"deploy": steps(&["all"])},
    })
}

fn instance_from(secret: &str) -> Value {
    json!({"kind": "ServiceInstance", "spec": from(secret)})
}

async fn rotate(shop: &Shop) {
    let app = path::binding("eu-app");
    shop.edit(&app, json!({"rotationRequests": 1})).await;
}

async fn until_the_old_credentials_are_held(shop: &Shop) {
    let is_held = |it: &Value| message(it, "UpToDate").contains("has stopped using them");
    shop.until(&path::binding("eu-app"), is_held).await;
    assert_eq!(shop.broker.count(Kind::Unbind), 0);
}

async fn current_password(shop: &Shop) -> Value {
    shop.get(&path::secret("eu-app")).await.expect(200)["values"]["password"].clone()
}

#[tokio::test]
async fn new_credentials_reach_every_reader_before_the_old_ones_are_revoked() {
    let nested = json!({"kind": "Stack", "spec": {"blueprint": "shop-2.0.0", "parameters": {"note": "${names.env}"}}});
    for reader in [
        instance_from("${names.env}"),
        instance_from("${names.app}"),
        nested,
    ] {
        let mut shop = Shop::open().await;
        let inner = json!({"resources": {"in": instance_from("${params.note}")}, "tasks": {"in": {"apply": ["in"]}}, "plans": {"deploy": steps(&["in"])}});
        shop.publish("2.0.0", inner).await;
        shop.install(with_reader(reader)).await;
        let gate = Gate::new();
        shop.broker
            .always(Kind::Update, Script::normal().held(&gate));
        rotate(&shop).await;
        shop.broker.received(Kind::Update, 1).await;
        shop.until(EU, |it| {
            is_false(it, "UpToDate") && is_true(it, "Reconciling")
        })
        .await;
        shop.server.restart().await;
        until_the_old_credentials_are_held(&shop).await;

        gate.open();
        shop.broker.received(Kind::Unbind, 1).await;
        let password = current_password(&shop).await;
        let instances = shop.broker.instances();
        assert!(
            instances
                .values()
                .any(|it| it["parameters"]["password"] == password)
        );
        assert_eq!(
            shop.get(&path::secret("eu-env")).await.expect(200)["values"]["password"],
            password
        );
        assert_eq!(
            shop.until_true(EU, "UpToDate").await["metadata"]["generation"],
            1
        );
    }
}

#[tokio::test]
async fn a_parameter_that_passes_through_a_secret_reaches_instances_and_bindings() {
    // Whether or not the plan applies the readers.
    for update in [&["conf", "db", "app"][..], &["conf"]] {
        let shop = Shop::open().await;
        let sources = json!({"parametersFrom": [{"secretRef": {"name": "${names.conf}"}}]});
        shop.install(json!({
            "resources": {"conf": {"kind": "Secret", "values": {"pin": "pin-${params.cache}"}}, "db": {"spec": sources}, "app": {"spec": sources}},
            "tasks": {"conf": {"apply": ["conf"]}},
            "plans": {"deploy": steps(&["conf", "db", "app"]), "update": steps(update)},
        }))
        .await;
        let change = json!({"spec": {"parameters": {"cache": 2}}});
        assert!(is_true(
            &shop.patch(EU, change).wait().await.expect(200),
            "UpToDate"
        ));
        let pins = |kind| {
            Vec::from_iter(
                shop.broker
                    .calls(kind)
                    .iter()
                    .map(|it| it.body["parameters"]["pin"].clone()),
            )
        };
        assert_eq!(pins(Kind::Update), ["pin-2"]);
        assert_eq!(pins(Kind::Bind), ["pin-", "pin-2"]);

        trigger(&shop, "deploy").wait().await.expect(200);
        assert_eq!((pins(Kind::Update).len(), pins(Kind::Bind).len()), (1, 2));
    }
}

#[tokio::test]
async fn a_plan_waits_for_a_nested_stack_to_take_the_secret_that_it_changed() {
    let shop = Shop::open().await;
    let inner = json!({"resources": {"db": instance_from("${params.note}")}, "plans": {"deploy": steps(&["db"])}});
    shop.publish("2.0.0", inner).await;
    let nested = json!({"blueprint": "shop-2.0.0", "parameters": {"note": "${names.conf}"}});
    shop.install(json!({
        "resources": {"conf": {"kind": "Secret", "values": {"pin": "${params.size}"}}, "in": {"kind": "Stack", "spec": nested}},
        "tasks": {"all": {"apply": ["conf", "in"]}},
        "plans": {"deploy": steps(&["all", "hook"])},
    }))
    .await;
    let change = json!({"spec": {"parameters": {"size": "large"}}});
    shop.patch(EU, change).wait().await.expect(200);
    let mut calls = Vec::from_iter(shop.broker.log().iter().map(|call| call.kind));
    calls.retain(|kind| [Kind::Update, Kind::Other].contains(kind));
    assert_eq!(calls, [Kind::Other, Kind::Update, Kind::Other]);
}

#[tokio::test]
async fn a_reader_that_fails_keeps_the_old_credentials_working_until_it_is_mended() {
    let shop = Shop::open().await;
    shop.install(with_reader(instance_from("${names.env}")))
        .await;
    shop.broker
        .once(Kind::Update, Script::error(400, "not now"));
    rotate(&shop).await;
    let stack = shop.stalled(EU).await;
    assert_stalled_with(&stack, &["eu-reader", "not now"]);
    assert!(is_false(&stack, "UpToDate"));
    until_the_old_credentials_are_held(&shop).await;

    assert!(is_true(
        &trigger(&shop, "deploy").wait().await.expect(200),
        "UpToDate"
    ));
    shop.broker.received(Kind::Unbind, 1).await;
}

#[tokio::test]
async fn a_refresh_obeys_policies_and_outlives_the_account_that_installed_the_stack() {
    let shop = Shop::open().await;
    let developer = shop.account("dev", "developer", &[NAMESPACE]).await;
    shop.publish("1.0.0", with_reader(json!({"kind": "Secret"})))
        .await;
    developer
        .create(EU, json!({"blueprint": "shop-1.0.0"}))
        .await;
    shop.ready(EU).await;
    shop.remove("accounts/dev").await;
    let rules = json!([{"expression": "false", "message": "Secrets are frozen."}]);
    shop.create(
        "policies/freeze",
        json!({"match": {"kinds": ["Secret"]}, "rules": rules}),
    )
    .await;
    rotate(&shop).await;
    assert_stalled_with(&shop.stalled(EU).await, &["eu-env", "Secrets are frozen."]);
    until_the_old_credentials_are_held(&shop).await;

    shop.remove("policies/freeze").await;
    shop.broker.received(Kind::Unbind, 1).await;
    let env = shop.get(&path::secret("eu-env")).await.expect(200);
    assert_eq!(env["values"]["password"], current_password(&shop).await);
}

#[tokio::test]
async fn a_binding_does_not_follow_a_secret_that_is_made_from_itself() {
    let shop = Shop::open().await;
    let last = "${has(credentials.app) ? credentials.app.password : 'none'}";
    shop.install(json!({
        "resources": {
            "env": {"kind": "Secret", "values": {"last": last}},
            "app": {"spec": {"parametersFrom": [{"secretRef": {"name": "${names.env}"}}]}},
        },
        "tasks": {"env": {"apply": ["env"]}},
        "plans": {"deploy": steps(&["db", "env", "app"])},
    }))
    .await;
    let env = shop.get(&path::secret("eu-env")).await.expect(200);
    assert_eq!(env["values"]["last"], current_password(&shop).await);
    assert_eq!(shop.broker.count(Kind::Bind), 1);
}

#[tokio::test]
async fn a_secret_that_a_person_keeps_is_not_followed() {
    let shop = Shop::open().await;
    let mine = |pin: u32| shop.put(&path::secret("mine"), json!({"values": {"pin": pin}}));
    mine(1).await.expect(201);
    shop.install(json!({"resources": {"db": {"spec": from("mine")}}}))
        .await;
    mine(2).await.expect(200);
    assert!(is_true(
        &trigger(&shop, "deploy").wait().await.expect(200),
        "UpToDate"
    ));
    assert_eq!(shop.broker.count(Kind::Update), 0);
}
