//! Finding and revoking all that one person made, and limiting how long tokens live.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

fn origins(reply: &Reply) -> Vec<Value> {
    let origin = |token: &Value| json!([token["owner"], token["createdBy"], token["descendsFrom"]]);
    reply.items().iter().map(origin).collect()
}

#[tokio::test]
async fn a_leavers_tokens_are_found_under_every_owner_with_those_that_they_made() {
    let (mut server, _broker) = Server::builder().start_with_broker().await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server.bind("app", "db").await;
    let leaver = server.account("leaver", "admin", &[]).await;
    let own_ci = server.account("ci", "admin", &[]).await;
    let (first, revokes_first) = leaver.token_under("accounts/ci", json!({})).await;
    let second = first.token_under("accounts/ci", json!({})).await.0;
    let third = second.token_under(&path::binding("app"), json!({})).await.0;
    let unrelated = own_ci.token_under(&path::binding("app"), json!({})).await.0;
    // Neither the link between them nor the Account is needed to find the rest.
    server.delete(&revokes_first).await.expect(200);
    server.delete("accounts/leaver").await.expect(200);
    server.restart().await;

    let theirs = [
        json!(["ci", "ci", ["leaver", "admin"]]),
        json!(["binding:shop/app", "ci", ["leaver", "admin"]]),
    ];
    assert_eq!(
        origins(&server.get("tokens?createdBy=leaver").await),
        theirs
    );
    assert_eq!(server.get("tokens").await.items().len(), 4);
    assert!(server.get("tokens?createdBy=lea").await.items().is_empty());
    for path in ["tokens", "tokens?createdBy="] {
        server.delete(path).await.refused(400, &["createdBy"]);
    }
    assert_eq!(
        origins(&server.delete("tokens?createdBy=leaver&dryRun=All").await),
        theirs
    );
    assert_eq!(
        origins(&server.delete("tokens?createdBy=leaver").await),
        theirs
    );
    for (holder, status) in [(second, 401), (third, 401), (own_ci, 200), (unrelated, 200)] {
        server
            .with_token(holder.token())
            .get("whoami")
            .await
            .expect(status);
    }
}

#[tokio::test]
async fn no_token_that_is_made_during_the_revocation_survives_it() {
    let server = Server::start().await;
    let leaver = server.account("leaver", "admin", &[]).await;
    server.account("ci", "admin", &[]).await;
    let mut chains = tokio::task::JoinSet::new();
    for _ in 0..4 {
        let mut holder = leaver.token_under("accounts/ci", json!({})).await.0;
        chains.spawn(async move {
            for _ in 0..200 {
                let reply = holder.post("accounts/ci/tokens", json!({})).await;
                let Some(token) = reply.body["token"].as_str() else {
                    break;
                };
                holder = holder.with_token(token);
            }
        });
    }
    server
        .until("tokens?createdBy=leaver", |list| {
            list["items"][12].is_object()
        })
        .await;
    server.delete("tokens?createdBy=leaver").await.expect(200);
    chains.join_all().await;
    assert_eq!(server.get("accounts/ci/tokens").await.items().len(), 1);
}

#[tokio::test]
async fn the_longest_ttl_is_the_default_and_leaves_earlier_tokens_alone() {
    let mut server = Server::start().await;
    let earlier = server.account("ci", "viewer", &["*"]).await;
    server
        .restart_with(|it| it.flag("--max-token-ttl", "24h"))
        .await;
    for (request, hours) in [
        (json!({}), 24),
        (json!({"ttl": "24h"}), 24),
        (json!({"ttl": "1h"}), 1),
    ] {
        let token = server.post("accounts/ci/tokens", request).await.expect(201);
        let time = |field: &str| token[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        let life = time("expiresAt").duration_since(time("createdAt"));
        assert_eq!((life.as_secs_f64() / 3600.0).round(), f64::from(hours));
    }
    let too_long = server.post("accounts/ci/tokens", json!({"ttl": "25h"}));
    too_long.await.refused(422, &["ttl", "--max-token-ttl"]);
    server
        .with_token(earlier.token())
        .get("whoami")
        .await
        .expect(200);
}
