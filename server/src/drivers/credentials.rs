//! What the credentials of all drivers have in common. The keys are those of servicebinding.io.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sutler_api::{BrokerSpec, DRIVER_PROVIDER, JsonObject};
use url::Url;

use super::driver::{Config, Failure, Result};

/// 192 random bits, in characters that need no escape anywhere.
pub fn new_password() -> Result<String> {
    random_hex::<24>()
}

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::Busy(format!("cannot make a password: {error}")))?;
    Ok(hex::encode(bytes))
}

/// A text in the Broker's Secret. YAML reads a password of digits as a number.
pub fn secret_text(secret: &JsonObject, key: &str) -> Option<String> {
    match secret.get(key)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The admin's username and password. The URL may name the user instead of the Secret.
pub fn admin_login(config: &Config<'_>, url: &Url) -> Result<(String, String)> {
    let in_url = percent_decode_str(url.username()).decode_utf8_lossy();
    let username = secret_text(config.secret, "username").unwrap_or_else(|| in_url.into());
    match secret_text(config.secret, "password") {
        Some(password) if !username.is_empty() => Ok((username, password)),
        _ => Err(Failure::Denied(
            "the Broker's auth Secret must hold `username` and `password`".to_owned(),
        )),
    }
}

/// Where applications find the server.
#[derive(Clone)]
pub struct Endpoint {
    /// As in a URL: an IPv6 address has brackets.
    host: String,
    port: u16,
    ca_bundle: Option<String>,
}

impl Endpoint {
    pub fn of(spec: &BrokerSpec, url: &Url, default_port: u16) -> Self {
        let public = spec.driver.as_ref().and_then(|it| it.public_address());
        let (host, port) =
            public.unwrap_or_else(|| (url.host_str().unwrap_or_default().to_owned(), None));
        Self {
            host,
            port: port.or(url.port()).unwrap_or(default_port),
            ca_bundle: spec.ca_bundle.clone(),
        }
    }

    pub fn at_port(&self, port: u16) -> Self {
        Self {
            port,
            ..self.clone()
        }
    }

    /// `host:port`, for a URL.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The common keys, and then `own`.
    pub fn credentials<const N: usize>(&self, type_: &str, own: [(&str, String); N]) -> JsonObject {
        let common = [
            ("type", json!(type_)),
            ("provider", json!(DRIVER_PROVIDER)),
            ("host", json!(self.host.trim_matches(['[', ']']))),
            ("port", json!(self.port)),
        ];
        (common.into_iter())
            .chain(self.ca_bundle.iter().map(|pem| ("ca.crt", json!(pem))))
            .chain(own.map(|(key, text)| (key, text.into())))
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}
