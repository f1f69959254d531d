//! The audit log.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Server, eventually, path};

#[tokio::test]
async fn every_write_refusal_and_read_of_secret_values_is_one_line() {
    let log = NamedTempFile::new().unwrap();
    let (server, _broker) = Server::builder()
        .flag("--audit-log", log.path().display())
        .start_with_broker()
        .await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server.bind("app", "db").await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let before = std::fs::read_to_string(log.path()).unwrap().lines().count();

    developer
        .post(
            &path::collection("secrets"),
            json!({"metadata": {"name": "key"}}),
        )
        .await
        .expect(201);
    developer.get(&path::instance("db")).await.expect(200);
    developer.get(&path::secret("key")).await.expect(200);
    developer.get("secrets").await.expect(200);
    developer.get(&path::credentials("app")).await.expect(200);
    developer.get("brokers/acme").await.expect(403);
    developer
        .delete(&path::instance("db"))
        .query("dryRun", "All")
        .await
        .expect(409);
    server
        .anonymous()
        .delete(&path::secret("key"))
        .await
        .expect(401);

    let text = std::fs::read_to_string(log.path()).unwrap();
    let summary = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(line["time"].is_string() && line["requestID"].is_string());
        let fields = [
            "account",
            "operation",
            "namespace",
            "name",
            "outcome",
            "reason",
            "options",
        ];
        let given = fields.iter().filter_map(|field| line.get(field));
        given
            .map(|value| value.to_string().replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        text.lines()
            .skip(before)
            .filter(|line| !line.contains(r#""by":"server""#))
            .map(summary)
            .collect::<Vec<_>>(),
        [
            "dev createSecret shop key succeeded",
            "dev getSecret shop key succeeded",
            "dev listSecretsForAllNamespaces succeeded",
            "dev getServiceBindingCredentials shop app succeeded",
            "dev getBroker acme refused Forbidden",
            "dev deleteServiceInstance shop db refused InUse [dryRun]",
            " deleteSecret shop key refused Unauthorized",
        ]
    );
}

#[tokio::test]
async fn what_the_server_writes_for_a_user_is_in_their_name_under_their_requests_id() {
    let log = NamedTempFile::new().unwrap();
    let (server, _broker) = Server::builder()
        .flag("--audit-log", log.path().display())
        .start_with_broker()
        .await;
    let blueprint = json!({
        "family": "db", "version": "1.0.0",
        "resources": {"db": {"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small"}}},
        "tasks": {"db": {"apply": ["db"]}},
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "db", "tasks": ["db"]}]}]}},
    });
    server.create("blueprints/db", blueprint).await;
    server
        .create(
            "quotas/one",
            json!({"namespaces": ["shop"], "limits": [{"max": 1}]}),
        )
        .await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let stack = |name| {
        developer
            .put(&path::stack(name), json!({"spec": {"blueprint": "db"}}))
            .header("x-request-id", name)
            .wait()
    };
    stack("eu").await.expect(201);
    stack("us").await.expect(424);
    server.bind("app", "eu-db").await;
    let delete = || {
        developer
            .delete(&path::instance("eu-db"))
            .query("cascade", true)
            .header("x-request-id", "end")
    };
    delete().query("dryRun", "All").await.expect(202);
    delete().wait().await.expect(200);

    let mut lines = eventually("the last line is written", async || {
        let text = std::fs::read_to_string(log.path()).unwrap();
        let lines: Vec<_> = (text
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok()))
        .filter(|line| line["by"] == "server" && line["namespace"] == "shop")
        .map(|line| {
            ["requestID", "account", "operation", "name", "outcome"]
                .map(|field| line[field].as_str().unwrap())
                .join(" ")
        })
        .collect();
        (lines.len() >= 5).then_some(lines)
    })
    .await;
    lines.sort();
    assert_eq!(
        lines,
        [
            " system:sutler createSecret app succeeded",
            " system:sutler deleteSecret app succeeded",
            "end dev deleteServiceBinding app succeeded",
            "eu dev createServiceInstance eu-db succeeded",
            "us dev createServiceInstance us-db refused",
        ]
    );
}
