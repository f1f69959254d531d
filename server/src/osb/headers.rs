//! The headers of a call.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use sutler_api::JsonObject;

use super::{Call, Redactor, secrets_among};

const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// All but `Authorization`.
pub fn headers_of(version: &str, call: &Call, request_id: &str) -> HeaderMap {
    let identity = call.author.as_ref().map(|author| {
        let user = json!({"username": author.name});
        format!("sutler {}", STANDARD.encode(user.to_string()))
    });
    let mut headers = HeaderMap::new();
    for (name, text) in [
        ("x-broker-api-version", Some(version)),
        ("x-broker-api-request-identity", Some(request_id)),
        ("x-broker-api-originating-identity", identity.as_deref()),
    ] {
        if let Some(Ok(value)) = text.map(HeaderValue::from_str) {
            headers.insert(name, value);
        }
    }
    headers.insert(ACCEPT, JSON);
    if call.body.is_some() {
        headers.insert(CONTENT_TYPE, JSON);
    }
    headers
}

/// The `Authorization` header that a Secret's values make. `redactor` learns the secret ones, and the header.
pub fn sign_in(values: &JsonObject, redactor: &mut Redactor) -> Result<HeaderValue, &'static str> {
    secrets_among(values).for_each(|value| redactor.add(value));
    // YAML reads a password of digits as a number.
    let text = |key| match values.get(key)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let (scheme, credentials) = match (text("username"), text("password"), text("token")) {
        (Some(username), Some(password), _) => {
            ("Basic", STANDARD.encode(format!("{username}:{password}")))
        }
        (_, _, Some(token)) => ("Bearer", token.trim().to_owned()),
        _ => return Err("must hold `username` and `password`, or `token`"),
    };
    redactor.add_text(&credentials);
    let mut header = HeaderValue::from_str(&format!("{scheme} {credentials}"))
        .map_err(|_| "has a `token` that a header cannot carry; remove its line breaks")?;
    header.set_sensitive(true);
    Ok(header)
}
