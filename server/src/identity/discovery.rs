//! Fetches an issuer's discovery document and keys. Only `spec.issuer` and that document name an address.

use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use reqwest::{Method, header::HeaderMap};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use sutler_api::{IdentityProviderReason as Reason, IdentityProviderSpec, protected_url};

use crate::osb::{Outcome, Request, Transport};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 1 << 20;
const MOST_KEYS: usize = 100;
const LONGEST_QUOTE: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovered {
    pub metadata: Metadata,
    /// Public signing keys, in the order of their ids.
    pub keys: Vec<Jwk>,
}

/// The part of a discovery document that is used. A CI system's issuer has only the first two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

fn unusable(message: String) -> Failure {
    Failure {
        reason: Reason::DiscoveryUnusable,
        message,
    }
}

pub async fn discover(
    transport: &dyn Transport,
    spec: &IdentityProviderSpec,
) -> Result<Discovered, Failure> {
    let base = spec.issuer.trim_end_matches('/');
    let url = format!("{base}/.well-known/openid-configuration");
    let metadata: Metadata = fetch(transport, spec, &url, "an issuer and a jwks_uri").await?;
    if metadata.issuer != spec.issuer {
        return Err(unusable(format!(
            "the issuer calls itself {}; spec.issuer must be exactly that",
            quote(&metadata.issuer)
        )));
    }
    check_endpoint(spec, "jwks_uri", &metadata.jwks_uri).map_err(unusable)?;
    let set: KeySet = fetch(transport, spec, &metadata.jwks_uri, "a list of keys").await?;
    // A key of an unknown type must not spoil the others.
    let keys = (set.keys.into_iter()).filter_map(|key| serde_json::from_value(key).ok());
    let mut keys: Vec<_> = keys.filter(is_for_signatures).take(MOST_KEYS).collect();
    keys.sort_by(|left, right| left.common.key_id.cmp(&right.common.key_id));
    Ok(Discovered { metadata, keys })
}

/// Plain http is for an issuer that is itself on loopback.
pub fn check_endpoint(spec: &IdentityProviderSpec, name: &str, url: &str) -> Result<(), String> {
    let is_local = protected_url(&spec.issuer).is_some_and(|issuer| issuer.scheme() == "http");
    match protected_url(url) {
        Some(url) if is_local || url.scheme() == "https" => Ok(()),
        _ => Err(format!("the issuer's {name} is not an https URL")),
    }
}

/// The issuer's words, short and on one line.
pub fn quote(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(LONGEST_QUOTE)])
}

pub fn request(spec: &IdentityProviderSpec, method: Method, url: &str) -> Request {
    Request {
        method,
        url: url.to_owned(),
        headers: HeaderMap::new(),
        body: None,
        timeout: TIMEOUT,
        reply_limit: LARGEST_REPLY,
        ca_bundle: spec.ca_bundle.clone(),
    }
}

fn is_for_signatures(key: &Jwk) -> bool {
    use AlgorithmParameters::{EllipticCurve, OctetKeyPair, RSA};
    matches!(key.algorithm, RSA(_) | EllipticCurve(_) | OctetKeyPair(_))
        && matches!(
            key.common.public_key_use,
            None | Some(PublicKeyUse::Signature)
        )
}

async fn fetch<T: DeserializeOwned>(
    transport: &dyn Transport,
    spec: &IdentityProviderSpec,
    url: &str,
    wanted: &str,
) -> Result<T, Failure> {
    let place = quote(url);
    let answer = match transport.send(request(spec, Method::GET, url)).await {
        Outcome::Answer(answer) => answer,
        Outcome::NotReached(why) | Outcome::NoAnswer(why) => {
            return Err(Failure {
                reason: Reason::IssuerUnreachable,
                message: format!("cannot fetch {place}: {why}"),
            });
        }
    };
    if answer.status != 200 {
        return Err(unusable(format!("{place} answered {}", answer.status)));
    }
    (answer.object())
        .and_then(|object| serde_json::from_value(object.into()).ok())
        .ok_or_else(|| unusable(format!("{place} did not give JSON with {wanted}")))
}
