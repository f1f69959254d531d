//! What an orderer, an operator and a consumer can get done. `planted_password` has what they cannot.

use serde_json::{Value, json};

use crate::support::*;

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

#[tokio::test]
async fn an_orderer_passes_on_its_own_secret_and_resizes_what_uses_anothers() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let pipeline = server.account("pipeline", "orderer", &[NAMESPACE]).await;
    let spec = json!({"class": "kv", "plan": "small", "parametersFrom": [{"secretRef": {"name": "login"}}]});
    let (login, values) = (
        path::secret("login"),
        json!({"values": {"pin": "pipeline's own"}}),
    );
    server.put(&login, values.clone()).await.expect(201);
    let order = || pipeline.put(&path::instance("db"), json!({"spec": spec}));
    order()
        .await
        .refused(403, &["spec.parametersFrom", "put the Secret first"]);

    let reply = pipeline.put(&login, values).await.expect(200);
    assert_eq!(
        (&reply["values"], &reply["metadata"]["generation"]),
        (&json!({}), &Value::Null)
    );
    order().wait().await.expect(201);
    assert_eq!(
        broker.calls(Kind::Provision)[0].body["parameters"]["pin"],
        "pipeline's own"
    );
    pipeline.bind("app", "db").await;
    let rename = json!({"secretTransforms": [{"renameKey": {"from": "uri", "to": "URL"}}]});
    pipeline.edit(&path::binding("app"), rename).await;

    server
        .patch(&login, json!({"values": {"pin": "a developer's"}}))
        .await
        .expect(200);
    pipeline
        .edit(&path::instance("db"), json!({"plan": "large"}))
        .await;
    pipeline
        .delete(&path::instance("db"))
        .query("cascade", true)
        .wait()
        .await
        .expect(200);
    pipeline.delete(&login).await.expect(200);
}

#[tokio::test]
async fn an_operator_retries_pauses_rotates_and_triggers_and_changes_nothing_else() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let on_call = server.account("on-call", "operator", &[NAMESPACE]).await;
    let (db, app) = (path::instance("db"), path::binding("app"));
    broker.once(Kind::Provision, Script::status(400));
    server.create(&db, small()).await;
    server.stalled(&db).await;
    on_call.edit(&db, json!({"updateRequests": 1})).await;
    server.ready(&db).await;
    server.bind("app", "db").await;
    on_call.edit(&app, json!({"rotationRequests": 1})).await;
    broker.received(Kind::Bind, 2).await;
    for pause in [json!("true"), Value::Null] {
        let patch = json!({"metadata": {"annotations": {"sutler/paused": pause}}});
        on_call.patch(&db, patch).await.expect(200);
    }
    for (path, patch) in [
        (&db, json!({"spec": {"plan": "large"}})),
        (
            &db,
            json!({"spec": {"updateRequests": 2, "parameters": {"a": 1}}}),
        ),
        (&db, json!({"spec": {"expiresAt": in_seconds(60)}})),
        (
            &db,
            json!({"spec": {"sharedWith": [{"namespaces": ["*"]}]}}),
        ),
        (
            &db,
            json!({"metadata": {"annotations": {"sutler/protected": "false"}}}),
        ),
        (
            &db,
            json!({"metadata": {"finalizers": ["sutler/cleanup", "mine"]}}),
        ),
        (&app, json!({"spec": {"rotationOverlap": "0s"}})),
    ] {
        on_call
            .patch(path, patch)
            .await
            .refused(403, &["may not write"]);
    }

    // The plan's children are written in the operator's name, though it could write none itself.
    let blueprint = json!({
        "family": "b", "version": "1.0.0", "resources": {"db": {"kind": "ServiceInstance", "spec": small()}},
        "tasks": {"db": {"apply": ["db"]}}, "plans": {"deploy": plan_of(&["db"])},
    });
    server.create("blueprints/b", blueprint).await;
    server
        .create(&path::stack("eu"), json!({"blueprint": "b"}))
        .await;
    server.ready(&path::stack("eu")).await;
    server.remove(&path::instance("eu-db")).await;
    let trigger = on_call.post(
        &format!("{}/trigger", path::stack("eu")),
        json!({"plan": "deploy"}),
    );
    let stack = trigger.wait().await.expect(200);
    assert_eq!(
        stack["status"]["planStatus"]["deploy"]["startedBy"],
        "on-call"
    );
    server.ready(&path::instance("eu-db")).await;
}

#[tokio::test]
async fn a_consumer_reads_the_bindings_that_it_is_granted_until_the_grant_goes() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server.provision("db", small()).await;
    server.bind("web-1", "db").await;
    server.bind("admin", "db").await;
    let grants = json!([
        {"role": "consumer", "namespaces": ["shop"], "bindings": ["web-*"]},
        {"role": "consumer", "namespaces": ["billing"], "bindings": ["admin"]},
        {"role": "viewer", "namespaces": ["ops"]},
    ]);
    let workload = server.granted("workload", grants).await;
    let reply = workload.get(&path::credentials("web-1")).await;
    assert!(reply.expect(200)["password"].is_string());
    for path in [
        path::credentials("admin"),
        path::binding("web-1"),
        path::secret("web-1"),
    ] {
        workload.get(&path).await.refused(403, &[]);
    }
    assert!(workload.get("servicebindings").await.items().is_empty());

    let held = workload
        .get(&path::credentials("web-1"))
        .header("if-none-match", reply.header("etag").unwrap());
    let held = tokio::spawn(held.wait().into_future());
    server
        .edit("accounts/workload", json!({"grants": []}))
        .await;
    held.await.unwrap().refused(403, &[]);

    for grant in [
        json!({"role": "consumer", "namespaces": ["shop"]}),
        json!({"role": "consumer", "namespaces": ["shop"], "bindings": ["a/b"]}),
        json!({"role": "developer", "namespaces": ["shop"], "bindings": ["web-1"]}),
    ] {
        let account = server.put("accounts/wrong", json!({"spec": {"grants": [grant]}}));
        account.await.refused(422, &["spec.grants[0].bindings"]);
    }
}
