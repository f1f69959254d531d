//! The audit log.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Server, path};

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
        text.lines().skip(before).map(summary).collect::<Vec<_>>(),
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
