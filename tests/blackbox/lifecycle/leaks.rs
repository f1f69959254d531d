//! `revoke`: after a leak, every older id ends at once, whatever becomes of the new one.

use serde_json::json;

use crate::support::*;

const APP: &str = "namespaces/shop/servicebindings/app";

async fn bound() -> (Server, Broker) {
    let (server, broker) = Server::builder().start_with_broker().await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server.bind("app", "db").await;
    (server, broker)
}

fn revoke(api: &Api, binding: &str) -> Request {
    api.post(&format!("{binding}/revoke"), json!({}))
}

async fn holds_only_what_is_served(server: &Server, broker: &Broker, not_these: &[String]) {
    let binding = server.ready(APP).await;
    let id = external_id(&binding);
    assert!(
        !not_these.contains(&id) && binding["status"]["retiring"].is_null(),
        "{binding:#}"
    );
    assert_eq!(
        server.get(&path::credentials("app")).await.expect(200)["password"],
        format!("password-{id}")
    );
    assert_eq!(broker.binding_ids(), [id]);
}

#[tokio::test]
async fn every_older_id_is_gone_when_the_wait_ends_and_later_rotations_overlap_again() {
    let (server, broker) = bound().await;
    let rotate = |count: u64| {
        server
            .patch(APP, json!({"spec": {"rotationRequests": count}}))
            .wait()
    };
    rotate(1).await.expect(200);
    let leaked = broker.binding_ids();
    assert_eq!(leaked.len(), 2);
    revoke(&server, APP).wait().await.expect(200);
    assert_eq!(broker.bindings().len(), 1);
    holds_only_what_is_served(&server, &broker, &leaked).await;
    assert_eq!(broker.count(Kind::Unbind), 2);
    assert!(broker.calls(Kind::Bind)[2].body["predecessor_binding_id"].is_null());

    rotate(3).await.expect(200);
    assert_eq!(broker.bindings().len(), 2);
}

#[tokio::test]
async fn the_old_id_goes_even_if_no_new_one_can_be_had_and_status_says_so() {
    let (mut server, broker) = bound().await;
    let leaked = broker.binding_ids();
    broker.always(Kind::Bind, Script::status(400));
    broker.always(Kind::Unbind, Script::status(500));
    revoke(&server, APP).await.expect(200);
    broker.received(Kind::Unbind, 1).await;
    server.kill();
    broker.behave(Kind::Unbind);
    server.restart().await;
    let binding = server
        .until(APP, |it| {
            is_true(it, "Stalled") && it["status"]["retiring"].is_null()
        })
        .await;
    assert!(
        is_false(&binding, "Ready") && reason(&binding, "Ready") == "Revoked",
        "{binding:#}"
    );
    assert!(broker.bindings().is_empty());

    broker.behave(Kind::Bind);
    server.edit(APP, json!({"rotationRequests": 2})).await;
    holds_only_what_is_served(&server, &broker, &leaked).await;
}

#[tokio::test]
async fn what_a_bind_under_way_gives_is_ended_too() {
    let (server, broker) = bound().await;
    let gate = Gate::new();
    broker.once(Kind::Bind, Script::normal().held(&gate));
    server.edit(APP, json!({"rotationRequests": 1})).await;
    broker.received(Kind::Bind, 2).await;
    let leaked = broker.binding_ids();
    revoke(&server, APP).await.expect(200);
    gate.open();
    holds_only_what_is_served(&server, &broker, &leaked).await;
}

#[tokio::test]
async fn a_stack_that_cannot_follow_does_not_keep_the_old_id_alive() {
    let (server, broker) = bound().await;
    let blueprint = json!({
        "family": "b", "version": "1.0.0",
        "resources": {
            "app": {"kind": "ServiceBinding", "spec": {"instanceRef": {"name": "db"}}},
            "env": {"kind": "Secret", "values": {"password": "${credentials.app.password}"}},
        },
        "tasks": {"all": {"apply": ["app", "env"]}}, "plans": {"deploy": plan_of(&["all"])},
    });
    let (stack, child) = (path::stack("eu"), path::binding("eu-app"));
    let pause = |value: &str| {
        server.patch(
            &stack,
            json!({"metadata": {"annotations": {"sutler/paused": value}}}),
        )
    };
    server.create("blueprints/b", blueprint).await;
    server.create(&stack, json!({"blueprint": "b"})).await;
    server.ready(&stack).await;
    let leaked = external_id(&server.ready(&child).await);
    pause("true").await.expect(200);
    let new = external_id(&revoke(&server, &child).wait().await.expect(200));
    assert!(!broker.binding_ids().contains(&leaked));
    pause("false").await.expect(200);
    let password = format!("password-{new}");
    server
        .until(&path::secret("eu-env"), |it| {
            it["values"]["password"] == password
        })
        .await;
}

#[tokio::test]
async fn it_is_refused_or_warns_where_it_could_not_keep_its_word() {
    let (server, _broker) = bound().await;
    server
        .patch(APP, json!({"spec": {"revokedBelow": 1}}))
        .await
        .refused(422, &["spec.revokedBelow"]);
    server
        .patch(
            APP,
            json!({"metadata": {"annotations": {"sutler/paused": "true"}}}),
        )
        .await
        .expect(200);
    assert!(
        revoke(&server, APP)
            .await
            .header("warning")
            .unwrap()
            .contains("keep working")
    );
    server
        .edit(APP, json!({"managementPolicies": ["Observe", "Create"]}))
        .await;
    revoke(&server, APP).await.refused(409, &["Delete"]);
}
