//! A client for one broker.
//!
//! It is made afresh for each pass from the Broker and its Secret, so there is no cache that a changed
//! password could be missing from.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::{Value, json};
use sutler_api::{Broker, BrokerSpec, JsonObject, ObjectKey, Secret};
use tokio::time::Instant;
use uuid::Uuid;

use super::{outages, record};
use crate::{
    core::{
        controller::Gate,
        objects::{Stored, Txn},
    },
    osb::{Call, Outcome, Redactor, Request, class_of, secrets_among},
    support::{error::Result, ids::new_uuid},
};

const LARGEST_REPLY: usize = 1 << 20;
const LARGEST_CATALOG: usize = 32 << 20;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct BrokerClient {
    gate: Arc<Gate>,
    name: String,
    broker: Option<Arc<Stored<Broker>>>,
    /// The `Authorization` header, if one is wanted, or why there can be none.
    authorization: Result<Option<HeaderValue>, String>,
    redactor: Redactor,
    access_version: u64,
    _held: Option<Box<dyn Send + Sync>>,
}

impl BrokerClient {
    /// A missing Broker or Secret is no error here: each call then ends as not reached, and says why.
    pub async fn open(gate: Arc<Gate>, view: &Txn, name: &str) -> Result<Self> {
        let broker = view.get::<Broker>(&ObjectKey::server_wide(name)).await?;
        let mut redactor = Redactor::default();
        let mut authorization = Ok(None);
        let mut access = String::new();
        if let Some(Stored { object: broker, .. }) = broker.as_deref() {
            let spec = &broker.spec;
            access = format!("{} {} {:?}", spec.url, spec.osb_version, spec.ca_bundle);
            if let Some(key) = record::auth_secret(broker) {
                authorization = match view.get::<Secret>(&key).await?.as_deref() {
                    Some(Stored { object: secret, .. }) => {
                        access +=
                            &format!(" {} {}", secret.metadata.uid, secret.metadata.generation);
                        sign_in(&secret.values, &mut redactor).map(Some)
                    }
                    None => Err("does not exist; create it"),
                }
                .map_err(|why| format!("the Broker's auth Secret {key} {why}"));
            }
        }
        Ok(Self {
            gate,
            name: name.to_owned(),
            broker,
            authorization,
            redactor,
            access_version: Uuid::new_v5(&Uuid::nil(), access.as_bytes())
                .as_u64_pair()
                .1,
            _held: None,
        })
    }

    /// Keeps `guard` for as long as the client lives.
    pub fn holding(self, guard: impl Send + Sync + 'static) -> Self {
        Self {
            _held: Some(Box::new(guard)),
            ..self
        }
    }

    /// The Broker, as the client read it.
    pub fn broker(&self) -> Option<&Arc<Stored<Broker>>> {
        self.broker.as_ref()
    }

    /// Why the Broker's Secret cannot be used, if it cannot.
    pub fn auth_fault(&self) -> Option<&str> {
        self.authorization.as_ref().err().map(String::as_str)
    }

    /// Holds the values that this client signs in with.
    pub fn redactor(&self) -> Redactor {
        self.redactor.clone()
    }

    /// Changes when the broker's address or credentials do, and stays the same across restarts.
    pub fn access_version(&self) -> u64 {
        self.access_version
    }

    /// Fails only when the lease is lost. The successor takes the call as one that may still arrive.
    pub async fn call(&self, call: &Call) -> Result<Outcome> {
        let outcome = self.send(call, LARGEST_REPLY).await?;
        outages::log_call(&self.gate, &self.name, &outcome, &self.redactor);
        Ok(outcome)
    }

    pub async fn fetch_catalog(&self) -> Result<Outcome> {
        let call = Call {
            purpose: "catalog",
            method: Method::GET,
            path: "/v2/catalog".to_owned(),
            body: None,
            author: None,
        };
        self.send(&call, LARGEST_CATALOG).await
    }

    async fn send(&self, call: &Call, reply_limit: usize) -> Result<Outcome> {
        let request_id = (call.author.as_ref())
            .map(|author| author.request_id.clone())
            .filter(|id| !id.is_empty() && HeaderValue::from_str(id).is_ok())
            .unwrap_or_else(|| new_uuid().to_string());
        let request = self.request(call, &request_id, reply_limit);
        let started = Instant::now();
        let outcome = match request {
            Ok(request) => self.gate.send(request).await?,
            Err(why) => Outcome::NotReached(why),
        };
        self.gate.metrics.record(call, &outcome, started.elapsed());
        tracing::debug!(
            broker = self.name,
            purpose = call.purpose,
            request_id,
            outcome = class_of(&outcome),
            "called a broker"
        );
        Ok(outcome)
    }

    fn request(
        &self,
        call: &Call,
        request_id: &str,
        reply_limit: usize,
    ) -> Result<Request, String> {
        let Some(broker) = &self.broker else {
            return Err(format!(
                "the Broker {} does not exist; create it",
                self.name
            ));
        };
        let spec = &broker.object.spec;
        let mut headers = osb_headers(spec, call, request_id);
        if let Some(authorization) = self.authorization.clone()? {
            headers.insert(AUTHORIZATION, authorization);
        }
        Ok(Request {
            method: call.method.clone(),
            url: format!("{}{}", spec.url.trim_end_matches('/'), call.path),
            headers,
            body: call.body.as_ref().map(|body| body.to_string().into()),
            timeout: self.gate.timeout,
            reply_limit,
            ca_bundle: spec.ca_bundle.clone(),
        })
    }
}

fn osb_headers(spec: &BrokerSpec, call: &Call, request_id: &str) -> HeaderMap {
    let identity = call.author.as_ref().map(|author| {
        let user = json!({"username": author.name});
        format!("sutler {}", STANDARD.encode(user.to_string()))
    });
    let mut headers = HeaderMap::new();
    for (name, text) in [
        ("x-broker-api-version", Some(spec.osb_version.as_str())),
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
fn sign_in(values: &JsonObject, redactor: &mut Redactor) -> Result<HeaderValue, &'static str> {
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
