//! What claims grant, and whom the server takes the caller for.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

async fn grants(server: &Server, issuer: &Issuer, claims: Value) -> Value {
    let caller = server.with_token(&issuer.token(claims));
    caller.get("whoami").await.expect(200)["grants"].clone()
}

#[tokio::test]
async fn hostile_claims_gain_nothing() {
    let (server, issuer) = with_provider(json!({})).await;
    assert_eq!(
        grants(&server, &issuer, json!({"groups": ["platform"]})).await,
        json!([{"role": "admin"}, {"role": "developer", "namespaces": ["shop", "shop-*"]}])
    );
    for team in [
        json!("*"),
        json!("sh*"),
        json!(""),
        json!("?"),
        json!("shop,billing"),
        json!("../billing"),
        json!("${\"*\"}"),
        json!(["*"]),
        json!({"name": "shop"}),
        json!(true),
    ] {
        let granted = grants(&server, &issuer, json!({"team": team})).await;
        assert_eq!(granted, json!([]), "{team}");
    }
    for groups in [
        json!("not-platform"),
        json!(["platform "]),
        json!([["platform"]]),
        json!(1),
    ] {
        let claims =
            json!({"groups": groups, "team": null, "role": "admin", "grants": [{"role": "admin"}]});
        assert_eq!(
            grants(&server, &issuer, claims).await,
            json!([]),
            "{groups}"
        );
    }
    for claims in [
        json!({"team": "sutler-system"}),
        json!({"team": "sutler"}),
        json!({"sub": "admin"}),
    ] {
        let caller = server.with_token(&issuer.token(claims));
        let secrets = caller.get("namespaces/sutler-system/secrets").await;
        secrets.refused(403, &["corp:"]);
    }
}

#[tokio::test]
async fn a_list_of_claims_gives_a_namespace_each_and_an_empty_claim_widens_no_pattern() {
    let (server, issuer) = with_provider(json!({"grants": [
        {"when": "true", "role": "viewer", "namespaces": ["${claims.groups}", "${claims.team}*"]},
    ]}))
    .await;
    let claims =
        json!({"team": "", "groups": ["shop", "*", "Domain Users", "sutler-system", "bi"]});
    assert_eq!(
        grants(&server, &issuer, claims).await,
        json!([{"role": "viewer", "namespaces": ["shop", "bi"]}])
    );
}

#[tokio::test]
async fn an_email_address_that_is_not_verified_is_no_name() {
    let (server, issuer) = with_provider(json!({"username": "claims.email"})).await;
    let whoami = |verified| {
        let token = issuer.token(json!({"email": "a@example.com", "email_verified": verified}));
        server.with_token(&token).get("whoami")
    };
    for verified in [json!(false), json!("false"), json!(0)] {
        whoami(verified).await.refused(401, &["not verified"]);
    }
    for verified in [json!(true), json!("true"), Value::Null] {
        let identity = whoami(verified).await.expect(200);
        assert_eq!(identity["account"], "corp:a@example.com");
    }
}

#[tokio::test]
async fn the_caller_is_named_in_the_audit_log_revisions_policies_and_to_the_broker() {
    let folder = tempfile::tempdir().unwrap();
    let audit_log = folder.path().join("audit.log");
    let builder = Server::builder().flag("--audit-log", audit_log.display());
    let ((server, broker), issuer) = (builder.start_with_broker().await, Issuer::start().await);
    register(&server, &issuer, json!({})).await;
    let rule = json!({"expression": r#"account.name == "corp:alice""#, "message": "Only Alice."});
    let policy = json!({"match": {"kinds": ["ServiceInstance"]}, "rules": [rule]});
    server.create("policies/alice", policy).await;

    let small = json!({"class": "kv", "plan": "small"});
    let bob = server.with_token(&issuer.token(json!({"sub": "bob"})));
    let order = bob.put(&path::instance("db"), json!({"spec": small}));
    order.await.refused(403, &["Only Alice."]);
    let alice = server.with_token(&issuer.token(json!({})));
    alice.provision("db", small).await;

    let revisions = alice.get(&(path::instance("db") + "/revisions")).await;
    assert!(revisions.text.contains(r#""corp:alice""#), "{revisions}");
    assert_eq!(
        broker.calls(Kind::Provision)[0].headers["x-broker-api-originating-identity"],
        format!("sutler {}", STANDARD.encode(r#"{"username":"corp:alice"}"#))
    );
    let audited = std::fs::read_to_string(audit_log).unwrap();
    assert!(audited.contains(r#""account":"corp:bob""#), "{audited}");
}

#[tokio::test]
async fn a_consumers_bindings_come_from_claims_as_text() {
    let grant = json!({"when": "true", "role": "consumer", "namespaces": ["shop"], "bindings": ["${claims.sub}"]});
    let (server, issuer) = with_provider(json!({"grants": [grant]})).await;
    assert_eq!(
        grants(&server, &issuer, json!({"sub": "web.eu"})).await,
        json!([{"role": "consumer", "namespaces": ["shop"], "bindings": ["web.eu"]}])
    );
    assert_eq!(
        grants(&server, &issuer, json!({"sub": "*"})).await,
        json!([])
    );
}

#[tokio::test]
async fn an_email_address_that_is_not_verified_earns_no_grant() {
    let by_address = json!({"when": r#"claims.email.endsWith("@example.com")"#, "role": "admin"});
    let (server, issuer) = with_provider(json!({"grants": [by_address]})).await;
    for (verified, status) in [(true, 200), (false, 403)] {
        let token = issuer.token(json!({"email": "a@example.com", "email_verified": verified}));
        server
            .with_token(&token)
            .get("accounts")
            .await
            .expect(status);
    }
}

#[tokio::test]
async fn a_token_that_matches_no_grant_learns_only_who_it_is() {
    let (server, issuer) = with_provider(json!({"grants": []})).await;
    let stranger = server.with_token(&issuer.token(json!({})));
    stranger.get("whoami").await.expect(200);
    for path in ["/metrics", "usage", "serviceinstances", "events?watch=true"] {
        stranger
            .get(path)
            .await
            .refused(403, &["ask an admin for a grant"]);
    }
}
