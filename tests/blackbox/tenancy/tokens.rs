//! The life of a token.

use serde_json::{Value, json};

use crate::support::{Server, Watch, eventually, path};

/// Reads a watch to its end, and gives the code of the error that ended it.
async fn ending(mut watch: Watch) -> Value {
    let last = watch.next().await;
    assert_eq!(last["type"], "ERROR", "{last}");
    assert_eq!(watch.next_or_end().await, None);
    last["object"]["code"].clone()
}

#[tokio::test]
async fn a_token_is_shown_once_and_revoking_it_ends_its_open_watch() {
    let server = Server::start().await;
    let kept = server.account("ci", "developer", &["shop"]).await;
    let (doomed, revocation) = server
        .token_under("accounts/ci", json!({"ttl": "1h"}))
        .await;
    let listed = server.get("accounts/ci/tokens").await;
    assert!(listed.items().len() == 2 && listed.items()[1]["expiresAt"].is_string());
    assert!(!listed.text.contains(doomed.token()));

    let watch = doomed.watch(&path::collection("secrets")).await;
    server.delete(&revocation).await.expect(200);
    server
        .put(&path::secret("later"), json!({}))
        .await
        .expect(201);
    assert_eq!(ending(watch).await, 401);
    doomed.get("whoami").await.refused(401, &["revoked"]);
    assert_eq!(kept.get("whoami").await.expect(200)["account"], "ci");
    let forged = format!("{}x", kept.token());
    server
        .with_token(&forged)
        .get("whoami")
        .await
        .refused(401, &[]);
}

#[tokio::test]
async fn expiry_ends_a_token_and_its_open_watch() {
    let server = Server::start().await;
    server.account("ci", "viewer", &["shop"]).await;
    server
        .post("accounts/ci/tokens", json!({"ttl": "0s"}))
        .await
        .refused(422, &["ttl"]);
    // On a busy machine a token may expire before its watch opens.
    let (brief, watch) = eventually("a watch opens in time", async || {
        let (brief, _) = server
            .token_under("accounts/ci", json!({"ttl": "1s"}))
            .await;
        let watch = brief.get("stacks?watch=true").stream().await;
        (watch.status() == 200).then_some((brief, watch))
    })
    .await;
    assert!(watch.text().await.unwrap().contains("expired"));
    brief.get("whoami").await.refused(401, &[]);
}

#[tokio::test]
async fn a_narrowed_grant_ends_the_watches_that_it_no_longer_covers() {
    let server = Server::start().await;
    let ci = server.account("ci", "developer", &["shop", "ops"]).await;
    let (lost, everywhere) = (
        ci.watch("namespaces/ops/secrets").await,
        ci.watch("secrets").await,
    );
    let mut kept = ci.watch(&path::collection("secrets")).await;
    server
        .edit(
            "accounts/ci",
            json!({"grants": [{"role": "developer", "namespaces": ["shop"]}]}),
        )
        .await;
    server
        .put("namespaces/ops/secrets/s", json!({}))
        .await
        .expect(201);
    server.put(&path::secret("s"), json!({})).await.expect(201);
    assert_eq!(
        (ending(lost).await, ending(everywhere).await),
        (json!(403), json!(403))
    );
    assert_eq!(kept.next().await["type"], "ADDED");
}

#[tokio::test]
async fn tokens_end_with_their_owner_and_do_not_return_with_its_name() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server.bind("app", "db").await;
    server.bind("neighbour", "db").await;
    let (application, _) = developer
        .token_under(&path::binding("app"), json!({}))
        .await;
    application.get(&path::credentials("app")).await.expect(200);
    application
        .get(&path::credentials("neighbour"))
        .await
        .refused(403, &[]);

    server.remove(&path::binding("app")).await;
    server.bind("app", "db").await;
    application
        .get(&path::credentials("app"))
        .await
        .refused(401, &[]);
    server.remove("accounts/dev").await;
    server.account("dev", "developer", &["shop"]).await;
    developer.get("whoami").await.refused(401, &[]);
}

#[tokio::test]
async fn whoami_names_the_binding_of_an_applications_token() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server.bind("app", "db").await;
    let (application, _) = server.token_under(&path::binding("app"), json!({})).await;
    assert_eq!(
        application.get("whoami").await.expect(200),
        json!({"account": "binding:shop/app", "grants": []})
    );
}
