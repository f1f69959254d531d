//! `spec.expiresAt` on instances, bindings and Stacks.

use serde_json::{Value, json};

use crate::support::*;

const HOUR: i64 = 3600;

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

fn protection(value: Value) -> Value {
    json!({"metadata": {"annotations": {"sutler/protected": value}}})
}

#[tokio::test]
async fn an_instance_goes_with_its_bindings_also_if_the_server_was_down_at_the_time() {
    let (mut server, broker) = Server::builder().start_with_broker().await;
    server.provision("db", small()).await;
    server.bind("app", "db").await;
    server.bind("brief", "db").await;
    server.expire_soon(&path::binding("brief")).await;
    server.gone(&path::binding("brief")).await;
    assert_eq!(broker.bindings().len(), 1);

    server.expire_soon(&path::instance("db")).await;
    server.kill();
    server.restart().await;
    server.gone(&path::instance("db")).await;
    assert!(broker.is_empty());
    assert_eq!(server.events_for(NAMESPACE, "Expired").await.len(), 2);
}

#[tokio::test]
async fn moving_it_calls_no_broker_and_a_day_ahead_it_warns_once() {
    let (mut server, broker) = Server::builder().start_with_broker().await;
    let (db, failed) = (path::instance("db"), path::instance("failed"));
    server.provision("db", small()).await;
    server.bind("app", "db").await;
    broker.once(Kind::Provision, Script::status(400));
    server.create(&failed, small()).await;
    server.stalled(&failed).await;
    let before = broker.writes();
    for time in [
        json!(in_seconds(30 * HOUR)),
        Value::Null,
        json!(in_seconds(48 * HOUR)),
    ] {
        for path in [&db, &path::binding("app")] {
            server
                .patch(path, json!({"spec": {"expiresAt": time}}))
                .wait()
                .await
                .expect(200);
        }
        server.edit(&failed, json!({"expiresAt": time})).await;
        server.stalled(&failed).await;
    }
    assert_eq!(broker.writes(), before);

    server
        .edit(&db, json!({"expiresAt": in_seconds(24 * HOUR + 1)}))
        .await;
    server.events_for(NAMESPACE, "Expiring").await;
    server.restart().await;
    server
        .patch(&db, json!({"spec": {"plan": "large"}}))
        .wait()
        .await
        .expect(200);
    let warnings = server.events_for(NAMESPACE, "Expiring").await;
    assert_eq!(
        (warnings.len(), &warnings[0]["count"], &warnings[0]["type"]),
        (1, &json!(1), &json!("Warning"))
    );

    // A PUT without it removes it, and a rollback does not bring it back.
    assert!(
        server.put(&db, json!({"spec": small()})).await.expect(200)["spec"]["expiresAt"].is_null()
    );
    let back = server
        .post(&format!("{db}/rollback"), json!({"generation": 2}))
        .await;
    assert!(back.expect(200)["spec"]["expiresAt"].is_null());
    for time in [in_seconds(-1), "tomorrow".to_owned()] {
        server
            .patch(&db, json!({"spec": {"expiresAt": time}}))
            .await
            .refused(422, &["spec.expiresAt"]);
    }
}

#[tokio::test]
async fn what_is_protected_or_has_a_protected_binding_stays_and_is_stalled() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let (db, app) = (path::instance("db"), path::binding("app"));
    server.provision("db", small()).await;
    server.bind("also", "db").await;
    server.bind("app", "db").await;
    server
        .patch(&db, protection(json!("true")))
        .await
        .expect(200);
    server.expire_soon(&db).await;
    let stalled = server.stalled(&db).await;
    assert_eq!(
        (reason(&stalled, "Stalled"), reason(&stalled, "Ready")),
        ("ExpiryBlocked", "Provisioned")
    );
    assert!(is_true(&stalled, "Ready"));
    server
        .patch(&db, json!({"spec": {"expiresAt": null}}))
        .wait()
        .await
        .expect(200);

    server
        .patch(&app, protection(json!("true")))
        .await
        .expect(200);
    server.patch(&db, protection(Value::Null)).await.expect(200);
    server.expire_soon(&db).await;
    assert!(message(&server.stalled(&db).await, "Stalled").contains("shop/app is protected"));
    assert_eq!(broker.count(Kind::Unbind), 0);
    server
        .patch(&app, protection(Value::Null))
        .await
        .expect(200);
    server.gone(&db).await;
    assert!(broker.is_empty());
}

#[tokio::test]
async fn a_stack_runs_no_plan_for_it_and_goes_once_no_child_is_protected() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let mut db = small();
    db["expiresAt"] = json!("${now + duration('72h')}");
    let blueprint = json!({
        "family": "b", "version": "1.0.0", "resources": {"db": {"kind": "ServiceInstance", "spec": db}},
        "tasks": {"db": {"apply": ["db"]}}, "plans": {"deploy": plan_of(&["db"])},
    });
    let (stack, child) = (path::stack("pr"), path::instance("pr-db"));
    server.create("blueprints/b", blueprint).await;
    server.create(&stack, json!({"blueprint": "b"})).await;
    let deployed = server.ready(&stack).await;
    let protected = server
        .patch(&child, protection(json!("true")))
        .await
        .expect(200);
    let expiry = protected["spec"]["expiresAt"].as_str().unwrap();
    assert!(in_seconds(71 * HOUR).as_str() < expiry && expiry < in_seconds(73 * HOUR).as_str());

    server.expire_soon(&stack).await;
    let stalled = server.stalled(&stack).await;
    assert_eq!(reason(&stalled, "Stalled"), "ExpiryBlocked");
    assert_eq!(
        stalled["status"]["planStatus"],
        deployed["status"]["planStatus"]
    );
    server
        .patch(&child, protection(Value::Null))
        .await
        .expect(200);
    server.gone(&stack).await;
    assert!(broker.is_empty());
}

#[tokio::test]
async fn a_policy_can_demand_and_cap_it() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let rule = json!({
        "expression": "has(object.spec.expiresAt) && timestamp(object.spec.expiresAt) <= now + duration('168h')",
        "message": "expire within a week",
    });
    server
        .create(
            "policies/previews",
            json!({"match": {"kinds": ["ServiceInstance"]}, "rules": [rule]}),
        )
        .await;
    for (time, status) in [
        (Value::Null, 403),
        (json!(in_seconds(169 * HOUR)), 403),
        (json!(in_seconds(167 * HOUR)), 201),
    ] {
        let spec = json!({"class": "kv", "plan": "small", "expiresAt": time});
        server
            .put(&path::instance("db"), json!({"spec": spec}))
            .await
            .expect(status);
    }
    let kept = server.patch(&path::instance("db"), json!({"spec": {"expiresAt": null}}));
    kept.await.refused(403, &["expire within a week"]);
}
