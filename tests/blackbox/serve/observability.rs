//! Health, logs and metrics.

use serde_json::{Value, json};

use crate::support::{Kind, Server, eventually, path};

#[tokio::test]
async fn health_and_version_need_no_token() {
    let server = Server::start().await;
    for path in ["/healthz", "/readyz"] {
        server.anonymous().get(path).await.expect(200);
    }
    assert_eq!(
        server.anonymous().get("/version").await.expect(200)["version"],
        env!("CARGO_PKG_VERSION")
    );
}

#[tokio::test]
async fn a_request_id_is_in_the_reply_the_json_log_and_the_brokers_call() {
    let (server, broker) = Server::builder()
        .flag("--log-format", "json")
        .start_with_broker()
        .await;
    let create = server.put(
        &path::instance("db"),
        json!({"spec": {"class": "kv", "plan": "small"}}),
    );
    let reply = create.header("x-request-id", "trace-me-42").wait().await;
    assert_eq!(reply.header("x-request-id"), Some("trace-me-42"));
    assert_eq!(
        broker.calls(Kind::Provision)[0].headers["x-broker-api-request-identity"],
        "trace-me-42"
    );
    eventually("the request is logged", async || {
        let logs = server.logs();
        let mut lines = logs
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["request_id"] == "trace-me-42" && line["code"] == 201)
    })
    .await;

    let odd = server
        .get("brokers")
        .header("x-request-id", "a \"quoted\" id")
        .await;
    assert_eq!(
        odd.header("x-request-id").unwrap().len(),
        36,
        "an unfit id is replaced"
    );
}

#[tokio::test]
async fn metrics_count_the_work_and_name_no_namespace_or_object() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .provision("orders", json!({"class": "kv", "plan": "small"}))
        .await;
    let viewer = server.account("prometheus", "viewer", &["elsewhere"]).await;
    let text = viewer.get("/metrics").await.text;
    for series in [
        r#"sutler_http_requests_total{operation="replaceServiceInstance",code="201"} 1"#,
        "sutler_store_commits_total",
        "sutler_queue_depth",
        "sutler_broker_calls_total",
        "sutler_objects_by_condition{",
        "sutler_oldest_operation_age_seconds",
    ] {
        assert!(text.contains(series), "{series} is not in\n{text}");
    }
    for name in ["shop", "orders", "acme"] {
        assert!(!text.contains(name), "{name} is in\n{text}");
    }
}

#[tokio::test]
async fn plain_http_off_loopback_earns_a_warning() {
    let server = Server::builder()
        .flag("--listen", "0.0.0.0:0")
        .start()
        .await;
    eventually("the warning is logged", async || {
        server.logs().contains("--tls-cert").then_some(())
    })
    .await;
}
