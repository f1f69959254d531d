//! Who may see what on the routes that exist for kubectl. `tests/interop/kubectl` runs the real one.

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
        "/apis/sutler/v1",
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
