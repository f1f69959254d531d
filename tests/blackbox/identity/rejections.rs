//! Each way in which a token or a provider can be wrong.

use ring::hmac;

use super::{
    issuer::{Key, encode},
    *,
};

#[tokio::test]
async fn each_fault_of_a_token_gets_401_and_its_reason() {
    let (server, issuer) = with_provider(json!({})).await;
    let stranger = Issuer::start().await;
    let (key, claims) = (issuer.key(), issuer.claims(json!({})));
    let good = issuer.token(json!({}));
    let identity = server.with_token(&good).get("whoami").await.expect(200);
    assert_eq!(identity["account"], "corp:alice");

    let [header, payload, signature] = good.split('.').collect::<Vec<_>>()[..] else {
        unreachable!()
    };
    let unsigned = |header: Value| format!("{}.{payload}", encode(header.to_string()));
    let with_secret = |kid: &str, secret: &str| {
        let message = unsigned(json!({"alg": "HS256", "kid": kid}));
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        format!("{message}.{}", encode(hmac::sign(&key, message.as_bytes())))
    };
    let promoted = encode(issuer.claims(json!({"groups": ["platform"]})).to_string());
    let forger = stranger.key();
    let own_keys = json!({
        "jku": format!("{}/keys", stranger.url), "x5u": stranger.url, "jwk": forger.jwk(),
    });
    let cases = [
        (format!("{header}.{promoted}.{signature}"), "signature"),
        (format!("{header}.{payload}."), "signature"),
        (format!("{header}.{payload}.!"), "signature"),
        (forger.sign(json!({}), &claims), "signature"),
        (forger.sign(json!({"kid": null}), &claims), "signature"),
        (forger.sign(own_keys, &claims), "signature"),
        (unsigned(json!({"alg": "none"})) + ".", "algorithm"),
        (unsigned(json!({"alg": "NoNe"})) + ".", "algorithm"),
        (with_secret("shared", "secret"), "algorithm"),
        (with_secret("first", &key.jwk().to_string()), "algorithm"),
        (key.sign(json!({"alg": "RS256"}), &claims), "algorithm"),
        (key.sign(json!({"alg": "EdDSA"}), &claims), "algorithm"),
        (stranger.token(json!({})), "issuer"),
        (issuer.token(json!({"iss": null})), "issuer"),
        (issuer.token(json!({"iss": [issuer.url]})), "issuer"),
        (
            issuer.token(json!({"iss": format!("{}/", issuer.url)})),
            "issuer",
        ),
        (issuer.token(json!({"aud": "another"})), "audience"),
        (
            issuer.token(json!({"aud": ["another", "Sutler"]})),
            "audience",
        ),
        (issuer.token(json!({"aud": null})), "audience"),
        (issuer.token(json!({"exp": now() - 1})), "expired"),
        (issuer.token(json!({"exp": 0})), "expired"),
        (issuer.token(json!({"exp": null})), "exp claim"),
        (issuer.token(json!({"exp": "never"})), "exp claim"),
        (issuer.token(json!({"nbf": now() + 600})), "not valid yet"),
        (issuer.token(json!({"iat": now() + 600})), "not valid yet"),
        (issuer.token(json!({"nbf": "soon"})), "nbf claim"),
        (Key::new("unknown").sign(json!({}), &claims), "key id"),
        (key.sign(json!({"kid": "../../keys"}), &claims), "key id"),
        (issuer.token(json!({"padding": "x".repeat(13_000)})), "size"),
        (key.sign(json!({"crit": ["exp"]}), &claims), "well-formed"),
        (key.sign(json!({}), &json!([])), "well-formed"),
        ("a.b.c".to_owned(), "well-formed"),
        (issuer.token(json!({"sub": null})), "username"),
        (issuer.token(json!({"sub": ""})), "username"),
        (issuer.token(json!({"sub": ["alice"]})), "well-formed"),
        (issuer.token(json!({"sub": "a\nadmin"})), "username"),
        (issuer.token(json!({"sub": "\u{202E}nimda"})), "username"),
    ];
    for (token, reason) in cases {
        let reply = server.with_token(&token).get("whoami").await;
        reply.refused(401, &[reason]);
    }
    assert!(stranger.behaviour().requests.is_empty());
    assert!(!server.logs().contains(signature));

    for sound in [
        key.sign(json!({"kid": null}), &claims),
        issuer.token(json!({"aud": ["another", "sutler"]})),
        issuer.token(json!({"nbf": now() + 30, "iat": now() + 30})),
        issuer.token(json!({"exp": u64::MAX, "padding": "x".repeat(11_000)})),
    ] {
        server.with_token(&sound).get("whoami").await.expect(200);
    }
}

#[tokio::test]
async fn each_fault_of_a_provider_names_its_field() {
    let (server, issuer) = with_provider(json!({})).await;
    let grant = |grant: Value| json!({"grants": [grant]});
    let viewer =
        |pattern| grant(json!({"when": "true", "role": "viewer", "namespaces": [pattern]}));
    for (change, field) in [
        (json!({"issuer": "http://login.example.com"}), "spec.issuer"),
        (json!({"issuer": "https://a:b@example.com"}), "spec.issuer"),
        (json!({"issuer": null}), "spec.issuer"),
        (json!({"audiences": []}), "spec.audiences"),
        (json!({"audiences": ["sutler"]}), "IdentityProvider corp"),
        (json!({"username": "token.sub"}), "spec.username"),
        (json!({"caBundle": "none"}), "spec.caBundle"),
        (json!({"clientSecretRef": {"name": "a"}}), "spec.clientID"),
        (
            json!({"clientID": "a", "clientSecretRef": {"name": "a", "namespace": "shop"}}),
            "spec.clientSecretRef.namespace",
        ),
        (grant(json!({"role": "admin"})), "spec.grants[0].when"),
        (grant(json!({"when": "true"})), "spec.grants[0].role"),
        (
            grant(json!({"when": "true", "role": "admin", "namespaces": ["${claims.team}"]})),
            "spec.grants[0].namespaces",
        ),
        (viewer("${claims.team"), "spec.grants[0].namespaces[0]"),
        (viewer("${claims.team}/x"), "spec.grants[0].namespaces[0]"),
    ] {
        let mut spec = json!({"issuer": issuer.url, "audiences": ["other"]});
        json_patch::merge(&mut spec, &change);
        let request = server.put("identityproviders/other?dryRun=All", json!({"spec": spec}));
        request.await.refused(422, &[field]);
    }
    let spec = json!({"spec": {"issuer": issuer.url, "audiences": ["other"]}});
    let request = server.put("identityproviders/system", spec);
    request.await.refused(422, &["metadata.name"]);
}

#[tokio::test]
async fn an_admin_token_with_two_dots_still_works() {
    let builder = Server::builder().env("SUTLER_ADMIN_TOKEN", "one.two.three");
    builder.start().await.get("accounts").await.expect(200);
}
