//! Finalizers, and what may change while an object is being deleted.

use serde_json::json;

use crate::support::{Kind, Script, Server, path};

#[tokio::test]
async fn an_object_goes_when_its_last_finalizer_does() {
    let server = Server::start().await;
    let secret = path::secret("held");
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    server
        .put(&secret, finalizers(&["sutler/cleanup"]))
        .await
        .refused(422, &["metadata.finalizers"]);
    server
        .put(&secret, finalizers(&["example.com/hold"]))
        .await
        .expect(201);

    let deleting = server.delete(&secret).await.expect(202);
    assert!(deleting["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(
        server.delete(&secret).query("wait", 0).await.expect(202),
        deleting
    );
    assert_eq!(
        server.put(&secret, json!({})).await.expect(200),
        deleting,
        "a PUT keeps finalizers"
    );
    server
        .patch(
            &secret,
            finalizers(&["example.com/hold", "example.com/more"]),
        )
        .await
        .refused(422, &["added"]);

    server.patch(&secret, finalizers(&[])).await.expect(200);
    server.get(&secret).await.refused(404, &[]);
    server.delete(&secret).await.refused(404, &[]);
}

#[tokio::test]
async fn cleanup_is_given_up_only_by_an_admin_and_only_while_deleting() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let db = path::instance("db");
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    let strip = json!({"metadata": {"finalizers": null}});
    server
        .patch(&db, strip.clone())
        .await
        .refused(422, &["only while deleting"]);

    broker.always(Kind::Deprovision, Script::status(500));
    developer.delete(&db).await.expect(202);
    developer
        .patch(&db, json!({"spec": {"plan": "large"}}))
        .await
        .refused(409, &["spec.plan", "Deleting"]);
    developer
        .patch(&db, json!({"metadata": {"labels": {"fate": "sealed"}}}))
        .await
        .expect(200);
    developer
        .patch(&db, strip.clone())
        .await
        .refused(403, &["admin"]);
    developer
        .delete(&db)
        .query("force", true)
        .await
        .refused(403, &["admin"]);

    server.patch(&db, strip).await.expect(200);
    server.get(&db).await.refused(404, &[]);
    assert_eq!(
        server.get("orphans").await.items()[0]["spec"]["instanceID"],
        broker.instance_ids()[0]
    );
}

#[tokio::test]
async fn what_the_server_writes_an_admin_may_only_label() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let plan = "serviceplans/acme.kv.large";
    server
        .patch(plan, json!({"metadata": {"labels": {"tier": "gold"}}}))
        .await
        .expect(200);
    server
        .patch(plan, json!({"spec": {"free": true}}))
        .await
        .refused(403, &["written by the server"]);
    server.delete(plan).await.refused(403, &[]);
    server
        .put("serviceplans/mine", json!({}))
        .await
        .refused(403, &[]);
}
