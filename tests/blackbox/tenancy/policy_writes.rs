//! No kind of write, and no road for a value, gets round a Policy's rule.

use serde_json::{Value, json};

use crate::support::{Api, Kind, Server, condition, is_true, message, path};

const HAS_TEAM: &str = "'team' in object.metadata.labels";
const IS_SMALL: &str = "!has(object.spec.parameters) || !has(object.spec.parameters.size) || object.spec.parameters.size < 10";

async fn require(api: &Api, kind: &str, expression: &str) {
    let spec = json!({"match": {"kinds": [kind]}, "rules": [{"expression": expression, "message": "Not so."}]});
    let reply = api.put("policies/rule", json!({"spec": spec})).await;
    assert!(reply.status < 300, "{}", reply.text);
}

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn from_secret(mut spec: Value, name: &str) -> Value {
    spec["parametersFrom"] = json!([{"secretRef": {"name": name}}]);
    spec
}

#[tokio::test]
async fn labels_annotations_and_status_are_checked_by_every_verb() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let db = path::instance("db");
    server.provision("db", small()).await;
    server
        .patch(&db, labels(json!({"team": "a"})))
        .await
        .expect(200);

    require(&server, "ServiceInstance", HAS_TEAM).await;
    for write in [
        server.patch(&db, labels(json!({"team": null}))),
        server
            .patch(&db, labels(json!({"team": null})))
            .query("dryRun", "All"),
        server.put(&db, json!({"spec": small()})),
        server.json_patch(
            &db,
            json!([{"op": "remove", "path": "/metadata/labels/team"}]),
        ),
    ] {
        write.await.refused(403, &["Not so."]);
    }
    server
        .patch(&db, labels(json!({"team": "b"})))
        .await
        .expect(200);

    require(
        &server,
        "ServiceInstance",
        "!('a' in object.metadata.annotations) && object.status.conditions.size() == 4",
    )
    .await;
    server
        .patch(&db, json!({"metadata": {"annotations": {"a": "b"}}}))
        .await
        .refused(403, &["Not so."]);
    let added = json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": "Mine", "status": "True"}}]);
    server
        .json_patch(&format!("{db}/status"), added)
        .await
        .refused(403, &["Not so."]);
}

#[tokio::test]
async fn what_already_breaks_a_rule_can_be_paused_retried_labelled_and_deleted_but_not_changed() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let db = path::instance("db");
    developer
        .provision("db", json!({"class": "kv", "plan": "large"}))
        .await;
    require(
        &server,
        "ServiceInstance",
        "plan.spec.free && object.metadata.labels.team == 'a'",
    )
    .await;

    for allowed in [
        json!({"metadata": {"annotations": {"sutler/paused": "true"}}}),
        json!({"metadata": {"annotations": {"sutler/paused": null}}}),
        json!({"spec": {"updateRequests": 1}}),
        labels(json!({"note": "x"})),
        json!({"metadata": {"finalizers": ["sutler/cleanup", "example.com/hold"]}}),
    ] {
        developer.patch(&db, allowed).await.expect(200);
    }
    for refused in [
        json!({"spec": {"parameters": {"size": 1}}}),
        json!({"spec": {"updateRequests": 2, "parameters": {"size": 1}}}),
        labels(json!({"team": "b"})),
    ] {
        developer
            .patch(&db, refused)
            .await
            .refused(403, &["Not so."]);
    }
    developer.delete(&db).await.expect(202);
    let held = server
        .until(&db, |it| {
            it["metadata"]["finalizers"] == json!(["example.com/hold"])
        })
        .await;
    assert!(
        message(&held, "Ready").contains("example.com/hold"),
        "{held}"
    );
    developer
        .patch(&db, json!({"metadata": {"finalizers": []}}))
        .await
        .expect(200);
    server.gone(&db).await;
}

#[tokio::test]
async fn a_rule_about_who_may_write_holds_for_retries_and_labels() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server.provision("db", small()).await;
    require(&server, "ServiceInstance", "account.name == 'admin'").await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    for patch in [
        json!({"spec": {"updateRequests": 1}}),
        labels(json!({"a": "b"})),
    ] {
        developer
            .patch(&path::instance("db"), patch)
            .await
            .refused(403, &["Not so."]);
    }
}

#[tokio::test]
async fn rollbacks_and_adoptions_are_checked() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .provision("db", json!({"class": "kv", "plan": "large"}))
        .await;
    server.edit(&path::instance("db"), small()).await;
    require(&server, "ServiceInstance", "plan.spec.free").await;
    let rollback = format!("{}/rollback", path::instance("db"));
    server
        .post(&rollback, json!({"generation": 1}))
        .await
        .refused(403, &["Not so."]);
    let adopted = json!({"spec": {"class": "kv", "plan": "large", "externalID": "old"}});
    server
        .put(&path::instance("old"), adopted)
        .await
        .refused(403, &["Not so."]);
}

#[tokio::test]
async fn values_from_a_secret_are_checked_when_it_is_named_edited_or_made_anew() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let (secret, db) = (path::secret("in"), path::instance("db"));
    let put = |size: Value| server.put(&secret, json!({"values": {"size": size}}));
    put(json!(99)).await.expect(201);
    server.provision("host", small()).await;
    let binding = json!({"instanceRef": {"name": "host"}});
    for (kind, path, spec) in [
        ("ServiceInstance", db, small()),
        ("ServiceBinding", path::binding("app"), binding),
    ] {
        require(&server, kind, IS_SMALL).await;
        put(json!(99)).await.expect(200);
        let object = json!({"spec": from_secret(spec, "in")});
        server
            .put(&path, object.clone())
            .await
            .refused(403, &["Not so."]);
        put(json!(1)).await.expect(200);
        server.put(&path, object).wait().await.expect(201);

        put(json!(99)).await.refused(403, &["Not so.", kind]);
        let failed = put(json!("top-secret")).await;
        failed.refused(403, &["whose rule failed"]);
        assert!(!failed.text.contains("top-secret"));
        server.remove(&secret).await;
        put(json!(99)).await.refused(403, &["Not so."]);
        put(json!(2)).await.expect(201);
    }
    assert!(
        broker
            .log()
            .iter()
            .all(|call| call.body["parameters"]["size"] != 99)
    );
}

#[tokio::test]
async fn a_secret_of_what_already_breaks_a_rule_can_change_in_what_the_rule_does_not_name() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let secret = path::secret("in");
    server
        .put(&secret, json!({"values": {"size": 50, "password": "a"}}))
        .await
        .expect(201);
    server.provision("db", from_secret(small(), "in")).await;
    require(&server, "ServiceInstance", IS_SMALL).await;
    server
        .patch(&secret, json!({"values": {"password": "b"}}))
        .await
        .expect(200);
    server
        .patch(&secret, json!({"values": {"size": 500}}))
        .await
        .refused(403, &["Not so."]);

    require(
        &server,
        "ServiceInstance",
        "object.spec.parameters.all(key, key in secretParameters)",
    )
    .await;
    server.provision("other", from_secret(small(), "in")).await;
    server
        .patch(
            &path::instance("other"),
            json!({"spec": {"parameters": {"key": "x"}}}),
        )
        .await
        .refused(403, &["Not so."]);
}

#[tokio::test]
async fn a_bindings_transform_cannot_bring_a_value_in_and_its_status_says_why_it_is_held() {
    let (mut server, broker) = Server::builder().start_with_broker().await;
    require(&server, "ServiceInstance", IS_SMALL).await;
    server.provision("host", small()).await;
    server.bind("app", "host").await;
    server.provision("db", from_secret(small(), "app")).await;

    let app = path::binding("app");
    let adding = |size| json!({"secretTransforms": [{"addKey": {"key": "size", "value": size}}]});
    server.edit(&app, adding(99)).await;
    let held = server.until(&app, |it| is_true(it, "ReconcileError")).await;
    assert!(
        message(&held, "ReconcileError").contains("Not so."),
        "{held}"
    );
    assert!(server.get(&path::credentials("app")).await.expect(200)["size"].is_null());

    server.restart().await;
    server.edit(&app, adding(5)).await;
    let cured = server
        .until(&app, |it| condition(it, "ReconcileError").is_null())
        .await;
    assert!(is_true(&cured, "UpToDate"));
    assert_eq!(
        server.get(&path::credentials("app")).await.expect(200)["size"],
        5
    );
    assert_eq!(broker.calls(Kind::Bind).len(), 1);
}

#[tokio::test]
async fn a_change_of_plan_cannot_take_a_binding_where_it_is_not_allowed() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    require(&server, "ServiceBinding", "plan == null || plan.spec.free").await;
    server
        .create(
            &path::binding("app"),
            json!({"instanceRef": {"name": "db"}}),
        )
        .await;
    let (db, large) = (
        path::instance("db"),
        json!({"spec": {"class": "kv", "plan": "large"}}),
    );
    server
        .put(&db, large.clone())
        .await
        .refused(403, &["app", "Not so."]);
    server.provision("db", small()).await;
    server
        .put(&db, large.clone())
        .await
        .refused(403, &["app", "Not so."]);
    server.remove(&path::binding("app")).await;
    server.put(&db, large).await.expect(200);
}

#[tokio::test]
async fn a_secret_that_a_finalizer_holds_is_still_checked() {
    let server = Server::start().await;
    require(&server, "Secret", "!has(object.values.root)").await;
    let secret = path::secret("held");
    server
        .put(
            &secret,
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        )
        .await
        .expect(201);
    server.delete(&secret).await.expect(202);
    server
        .patch(&secret, json!({"values": {"root": 1}}))
        .await
        .refused(403, &["Not so."]);
}

#[tokio::test]
async fn rules_judge_the_secret_values_that_the_broker_has_or_will_get() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let set_size = async |size: u32| {
        let reply = server
            .put(&path::secret("s"), json!({"values": {"size": size}}))
            .await;
        assert!(reply.status < 300, "{reply}");
    };
    let (db, app) = (path::instance("db"), path::binding("app"));
    let refused = async |path: &str, spec: Value| {
        server
            .patch(path, json!({"spec": spec}))
            .await
            .refused(403, &["Not so."]);
    };
    set_size(1).await;
    server.provision("db", from_secret(small(), "s")).await;
    server
        .create(
            &app,
            from_secret(json!({"instanceRef": {"name": "db"}}), "s"),
        )
        .await;
    server.ready(&app).await;

    // A value that was never sent is not yet a breach that may go on.
    set_size(50).await;
    for (kind, path, counter) in [
        ("ServiceInstance", &db, "updateRequests"),
        ("ServiceBinding", &app, "rotationRequests"),
    ] {
        require(&server, kind, IS_SMALL).await;
        refused(path, json!({counter: 1})).await;
        server
            .patch(path, labels(json!({"team": "a"})))
            .await
            .expect(200);
    }

    // Nor does an edit of the Secret, which sends nothing, mend what the broker has.
    server.remove(&app).await;
    server.edit(&db, json!({"updateRequests": 1})).await;
    server.until_true(&db, "UpToDate").await;
    set_size(1).await;
    require(
        &server,
        "ServiceInstance",
        &format!("plan.spec.externalName == 'small' || {IS_SMALL}"),
    )
    .await;
    refused(&db, json!({"plan": "large"})).await;
    server
        .edit(&db, json!({"plan": "large", "updateRequests": 2}))
        .await;
}
