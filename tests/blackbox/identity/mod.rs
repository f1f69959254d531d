//! Signing in, against an issuer that the tests control. The `oidc` lane uses a real one.

mod claims;
mod issuer;
mod keys;
mod login;
mod rejections;
mod sessions;

use issuer::Issuer;
use serde_json::{Value, json};

use crate::support::*;

const PROVIDER: &str = "identityproviders/corp";

/// A server with the provider `corp`, whose spec has `more` merged in. It makes a developer of each `team`.
async fn with_provider(more: Value) -> (Server, Issuer) {
    let (server, issuer) = (Server::start().await, Issuer::start().await);
    register(&server, &issuer, more).await;
    (server, issuer)
}

async fn register(server: &Server, issuer: &Issuer, more: Value) {
    let mut spec = json!({
        "issuer": issuer.url,
        "audiences": ["sutler"],
        "grants": [
            {"when": r#""platform" in claims.groups"#, "role": "admin"},
            {"when": "has(claims.team)", "role": "developer", "namespaces": ["${claims.team}", "${claims.team}-*"]},
        ],
    });
    json_patch::merge(&mut spec, &more);
    server.create(PROVIDER, spec).await;
    server.ready(PROVIDER).await;
}

fn now() -> i64 {
    sutler_api::Timestamp::now().as_second()
}
