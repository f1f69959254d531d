//! What exists for Kubernetes' clients. `tests/interop/kubectl` runs the real ones.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_routes_for_kubectl_need_a_token_and_stay_out_of_the_openapi_document() {
    let server = Server::start().await;
    let document = server.get("/openapi.json").await.expect(200);
    for path in [
        "/api",
        "/api/v1",
        "/api/v1/events",
        "/api/v1/namespaces/never-used",
        "/api/v1/namespaces/never-used/events",
        "/apis",
        "/api/",
        "/api/v1/",
        "/apis/",
        "/apis/sutler",
        "/apis/sutler/",
        "/apis/sutler/v1",
        "/apis/sutler/v1/",
        "/openapi/v2",
        "/openapi/v3",
        "/openapi/v3/apis/sutler/v1",
    ] {
        server.get(path).await.expect(200);
        server.anonymous().get(path).await.refused(401, &[]);
        let template = path.replace("never-used", "{namespace}");
        assert!(document["paths"].get(&template).is_none(), "{path}");
    }
}

#[tokio::test]
async fn core_events_come_in_pages_and_only_to_those_who_may_read_them() {
    let (server, broker) = (Server::start().await, Broker::start());
    for name in ["one", "two"] {
        let spec = json!({"url": broker.url(), "auth": {"secretRef": {"name": name}}});
        server.create(&path::broker(name), spec).await;
    }
    let of_brokers = |api: &Api| {
        api.get("/api/v1/events")
            .query("fieldSelector", "involvedObject.namespace=")
    };
    let names = eventually("both Brokers have an Event", async || {
        Some(of_brokers(&server).await.names()).filter(|names| names.len() >= 2)
    })
    .await;

    let first = of_brokers(&server).query("limit", 1).await;
    assert_eq!(first.names(), names[..1]);
    assert_eq!(first.body["items"][0]["apiVersion"], "v1");
    let after = first.body["metadata"]["continue"].as_str().unwrap();
    assert_eq!(
        of_brokers(&server).query("continue", after).await.names(),
        names[1..]
    );

    let grants = json!({"grants": [{"role": "viewer", "namespaces": ["*"]}]});
    server.create("accounts/reader", grants).await;
    let token = server
        .post("accounts/reader/tokens", json!({}))
        .await
        .expect(201);
    let viewer = server.with_token(token["token"].as_str().unwrap());
    assert!(of_brokers(&viewer).await.items().is_empty());
    assert!(viewer.get("/api/v1/events").await.items().is_empty());
    viewer
        .get("/api/v1/namespaces/sutler-system/events")
        .await
        .refused(403, &[]);
}

#[tokio::test]
async fn a_delete_that_asks_to_spare_something_destroys_nothing() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let db = path::instance("db");
    let made = server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    let delete = |body: serde_json::Value| {
        server
            .delete(&db)
            .body("application/json", body.to_string())
    };
    for (body, code, words) in [
        (
            json!({"propagationPolicy": "Orphan"}),
            422,
            "managementPolicies",
        ),
        (
            json!({"orphanDependents": true}),
            422,
            "Orphan is not supported",
        ),
        (
            json!({"propagationPolicy": "orphan"}),
            400,
            "Background, Foreground or Orphan",
        ),
        (
            json!({"propagation_policy": "Orphan"}),
            400,
            "propagationPolicy",
        ),
        (json!({"dry_run": ["All"]}), 400, "dryRun"),
        (json!({"dryRun": "All"}), 400, "dryRun is a list"),
        (json!({"preconditions": {"uid": "another"}}), 409, "uid"),
        (json!({"preconditions": {"uid": ""}}), 400, "is empty"),
        (
            json!({"preconditions": {"resourceVersion": "1"}}),
            409,
            "resourceVersion",
        ),
        (
            json!({"preconditions": {"resource_version": "1"}}),
            400,
            "resourceVersion",
        ),
    ] {
        delete(body).await.refused(code, &[words]);
    }
    for (query, code) in [
        ("propagationPolicy=Orphan", 422),
        ("orphanDependents=True", 422),
        ("propagationPolicy=Keep", 400),
    ] {
        server
            .delete(&format!("{db}?{query}"))
            .await
            .refused(code, &["Orphan"]);
    }
    server
        .delete(&path::collection("serviceinstances"))
        .await
        .refused(405, &["one by one"]);
    delete(json!({"dryRun": ["All"]})).await.expect(202);

    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    server
        .patch(&db, finalizers(&["sutler/cleanup", "orphan"]))
        .await
        .expect(200);
    server.delete(&db).await.refused(409, &["finalizer orphan"]);
    let spared = server
        .patch(&db, finalizers(&["sutler/cleanup"]))
        .await
        .expect(200);
    assert!(spared["metadata"]["deletionTimestamp"].is_null() && !broker.is_empty());

    let options = json!({
        "apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0, "propagationPolicy": "Foreground",
        "preconditions": {"uid": made["metadata"]["uid"], "resourceVersion": null},
    });
    delete(options).wait().await.expect(200);
    assert!(broker.is_empty());

    server
        .put(&path::secret("alone"), json!({}))
        .await
        .expect(201);
    server
        .delete(&path::secret("alone"))
        .query("propagationPolicy", "Orphan")
        .await
        .expect(200);
}

#[tokio::test]
async fn server_side_apply_is_refused_by_its_name() {
    let server = Server::start().await;
    let apply = server
        .request("PATCH", &path::secret("a"))
        .query("force", false);
    let reply = apply.body("application/apply-patch+yaml", "{}").await;
    reply.refused(415, &["server-side apply"]);
}

#[tokio::test]
async fn each_format_of_the_metrics_declares_a_counter_in_its_own_way() {
    let server = Server::start().await;
    server.put(&path::secret("a"), json!({})).await.expect(201);
    for (accept, declared) in [
        ("text/plain", "# TYPE sutler_store_commits_total counter\n"),
        (
            "application/openmetrics-text",
            "# TYPE sutler_store_commits counter\n",
        ),
    ] {
        let reply = server.get("/metrics").header("Accept", accept).await;
        assert!(reply.header("Content-Type").unwrap().starts_with(accept));
        assert!(reply.text.contains(declared), "{}", reply.text);
    }
}

#[tokio::test]
async fn a_request_as_another_user_is_refused_and_destroys_nothing() {
    let (server, secret) = (Server::start().await, path::secret("kept"));
    server.put(&secret, json!({"values": {}})).await.expect(201);
    for header in ["Impersonate-User", "Impersonate-Group"] {
        let reply = server.delete(&secret).header(header, "nobody").await;
        reply.refused(403, &["--as", "own token"]);
    }
    server.get(&secret).await.expect(200);
}
