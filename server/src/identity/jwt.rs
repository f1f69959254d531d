//! The checks of one JWT. A header's `jku`, `x5u`, `jwk` and `x5c` are never used.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation, dangerous, errors::ErrorKind, jwk::Jwk,
};
use serde::Deserialize;
use serde_json::Value;
use sutler_api::{JsonObject, Timestamp};

use super::{record::Provider, signatures};
use crate::support::error::{Error, Refused};

const LONGEST_TOKEN: usize = 16 << 10;
/// How far the issuer's clock may be ahead of ours. Expiry has no such grace.
const CLOCK_SKEW_SECONDS: u64 = 60;

/// The check that a token failed. None quotes a token, or tells what a provider expects.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error(
        "the token's size is over the limit of {LONGEST_TOKEN} bytes; have the issuer put fewer claims in it"
    )]
    Size,
    #[error("the token is not a well-formed JWT")]
    Form,
    #[error(
        "the token's algorithm is not accepted; it must be signed with RSA, ES256, ES384 or EdDSA"
    )]
    Algorithm,
    #[error("the token's issuer is not that of any IdentityProvider")]
    Issuer,
    #[error("the token's audience is not among its IdentityProvider's audiences")]
    Audience,
    #[error(
        "the issuer's keys have not been fetched; an admin can read why in the IdentityProvider's status"
    )]
    NoKeys,
    #[error("the token's key id is not among its issuer's keys")]
    KeyId,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired; sign in again")]
    Expired,
    #[error("the token is not valid yet; check the clocks")]
    Early,
    #[error("the token's {0} claim is missing or has the wrong form")]
    Claim(String),
    #[error("the token gives no username: {0}")]
    Username(String),
    #[error("the token's email address is not verified")]
    UnverifiedEmail,
}

impl Rejection {
    /// Whether keys that the issuer has published since the last fetch might let it pass.
    pub fn may_be_for_stale_keys(&self) -> bool {
        matches!(self, Self::NoKeys | Self::KeyId | Self::Signature)
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::refused(Refused::Unauthorized, rejection.to_string())
    }
}

/// Whether a token has the three parts of a JWT. Sutler's own have no dot.
pub fn has_jwt_form(token: &str) -> bool {
    memchr::memchr_iter(b'.', token.as_bytes()).count() == 2
}

/// A token that has been read, and of which nothing is believed yet.
pub struct Unverified<'a> {
    token: &'a str,
    algorithm: Algorithm,
    key_id: Option<String>,
    claims: JsonObject,
}

pub struct Verified {
    pub claims: Value,
    pub expires_at: Timestamp,
}

/// Read apart from `jsonwebtoken`'s header, for which an algorithm such as `none` is only bad JSON.
#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
}

impl<'a> Unverified<'a> {
    pub fn read(token: &'a str) -> Result<Self, Rejection> {
        if token.len() > LONGEST_TOKEN {
            return Err(Rejection::Size);
        }
        let header: Header = (token.split_once('.'))
            .and_then(|(header, _)| URL_SAFE_NO_PAD.decode(header).ok())
            .and_then(|header| serde_json::from_slice(&header).ok())
            .ok_or(Rejection::Form)?;
        let algorithm = (header.alg.parse::<Algorithm>().ok())
            .filter(|algorithm| algorithm.family() != AlgorithmFamily::Hmac)
            .ok_or(Rejection::Algorithm)?;
        Ok(Self {
            token,
            algorithm,
            key_id: header.kid,
            claims: dangerous::insecure_decode_claims(token).map_err(|_| Rejection::Form)?,
        })
    }

    /// The first provider with its issuer and one of its audiences.
    pub fn provider<'p>(&self, all: &'p [Arc<Provider>]) -> Result<&'p Arc<Provider>, Rejection> {
        let issuer = self.claims.get("iss").and_then(Value::as_str);
        let mut of_issuer = (all.iter())
            .filter(|it| it.is_live() && Some(it.object.spec.issuer.as_str()) == issuer)
            .peekable();
        of_issuer.peek().ok_or(Rejection::Issuer)?;
        let audiences = match self.claims.get("aud") {
            Some(Value::Array(several)) => several.as_slice(),
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        let is_named = |wanted: &String| audiences.iter().any(|it| it.as_str() == Some(wanted));
        of_issuer
            .find(|it| it.object.spec.audiences.iter().any(is_named))
            .ok_or(Rejection::Audience)
    }

    pub fn verify(&self, provider: &Provider, now: Timestamp) -> Result<Verified, Rejection> {
        let keys = &provider.discovered().ok_or(Rejection::NoKeys)?.keys;
        let is_named = |key: &&Jwk| self.key_id.is_none() || key.common.key_id == self.key_id;
        let mut rejection = Rejection::KeyId;
        for key in keys.iter().filter(is_named) {
            match self.verify_with(key, provider) {
                Ok(claims) => return check_times(claims, now),
                Err(Rejection::Algorithm) if rejection == Rejection::Signature => {}
                Err(failed @ (Rejection::Algorithm | Rejection::Signature)) => rejection = failed,
                Err(failed) => return Err(failed),
            }
        }
        Err(rejection)
    }

    fn verify_with(&self, jwk: &Jwk, provider: &Provider) -> Result<Value, Rejection> {
        let is_meant = (jwk.common.key_algorithm).is_none_or(|it| it == self.algorithm.into());
        let key = DecodingKey::from_jwk(jwk).ok();
        let key = (key.filter(|key| is_meant && key.family() == self.algorithm.family()))
            .ok_or(Rejection::Algorithm)?;
        let mut validation = Validation::new(self.algorithm);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&provider.object.spec.issuer]);
        validation.set_audience(&provider.object.spec.audiences);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        signatures::install();
        let decoded = jsonwebtoken::decode(self.token, &key, &validation);
        decoded
            .map(|it| it.claims)
            .map_err(|error| match error.into_kind() {
                ErrorKind::InvalidSignature | ErrorKind::Base64(_) => Rejection::Signature,
                ErrorKind::ExpiredSignature => Rejection::Expired,
                ErrorKind::ImmatureSignature => Rejection::Early,
                ErrorKind::InvalidIssuer => Rejection::Issuer,
                ErrorKind::InvalidAudience => Rejection::Audience,
                ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
                    Rejection::Claim(name)
                }
                _ => Rejection::Form,
            })
    }
}

/// What `jsonwebtoken` leaves open: it gives expiry the same grace as `nbf`, and ignores `iat`.
fn check_times(claims: Value, now: Timestamp) -> Result<Verified, Rejection> {
    let time = |claim: &str| {
        let seconds = claims[claim].as_f64()? as i64;
        Some(Timestamp::from_second(seconds.max(0)).unwrap_or(Timestamp::MAX))
    };
    let expires_at = time("exp").ok_or_else(|| Rejection::Claim("exp".to_owned()))?;
    let latest_issue = now.as_second() + CLOCK_SKEW_SECONDS.cast_signed();
    if expires_at <= now {
        Err(Rejection::Expired)
    } else if time("iat").is_some_and(|issued| issued.as_second() > latest_issue) {
        Err(Rejection::Early)
    } else {
        Ok(Verified { claims, expires_at })
    }
}
