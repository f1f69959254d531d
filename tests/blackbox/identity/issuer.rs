//! An OpenID Connect issuer on loopback, which signs whatever a test asks it to.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Request, State},
    http::StatusCode,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::{Mutex, MutexGuard};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::now;

pub struct Key {
    pub id: String,
    pair: EcdsaKeyPair,
}

impl Key {
    pub fn new(id: &str) -> Arc<Self> {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Arc::new(Self {
            id: id.to_owned(),
            pair: EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap(),
        })
    }

    pub fn jwk(&self) -> Value {
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": encode(x), "y": encode(y)})
    }

    /// `header` is merged into the usual one.
    pub fn sign(&self, header: Value, claims: &Value) -> String {
        let mut whole = json!({"alg": "ES256", "kid": self.id});
        json_patch::merge(&mut whole, &header);
        let message = format!(
            "{}.{}",
            encode(whole.to_string()),
            encode(claims.to_string())
        );
        let signature = self.pair.sign(&SystemRandom::new(), message.as_bytes());
        format!("{message}.{}", encode(signature.unwrap()))
    }
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub type Form = HashMap<String, String>;

#[derive(Default)]
pub struct Behaviour {
    /// Those that it publishes. The last one signs.
    pub keys: Vec<Arc<Key>>,
    pub is_down: bool,
    /// Merged into its discovery document.
    pub metadata: Value,
    /// The next answers of its token endpoint. With none left, it refuses.
    pub token_replies: Vec<(u16, Value)>,
    /// The path and form of every request, with its `Authorization` header as a field.
    pub requests: Vec<(String, Form)>,
}

#[derive(Clone)]
pub struct Issuer {
    pub url: String,
    behaviour: Arc<Mutex<Behaviour>>,
}

impl Issuer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            behaviour: Arc::new(Mutex::new(Behaviour {
                keys: vec![Key::new("first")],
                metadata: json!({}),
                ..Behaviour::default()
            })),
        };
        let router = Router::new().fallback(answer).with_state(issuer.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        issuer
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock()
    }

    pub fn key(&self) -> Arc<Key> {
        self.behaviour().keys.last().unwrap().clone()
    }

    /// Alice's, with `more` merged in.
    pub fn claims(&self, more: Value) -> Value {
        let mut claims = json!({
            "iss": self.url, "aud": "sutler", "sub": "alice", "team": "shop", "exp": now() + 3600,
        });
        json_patch::merge(&mut claims, &more);
        claims
    }

    pub fn token(&self, more: Value) -> String {
        self.key().sign(json!({}), &self.claims(more))
    }

    pub fn requests_to(&self, path: &str) -> Vec<Form> {
        let requests = self.behaviour().requests.clone().into_iter();
        (requests.filter(|it| it.0 == path).map(|it| it.1)).collect()
    }
}

async fn answer(State(issuer): State<Issuer>, request: Request) -> (StatusCode, Json<Value>) {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let mut form: Form = url::form_urlencoded::parse(&body).into_owned().collect();
    if let Some(header) = parts.headers.get("authorization") {
        form.insert("authorization".into(), header.to_str().unwrap().into());
    }
    let (url, mut behaviour) = (&issuer.url, issuer.behaviour());
    behaviour.requests.push((parts.uri.path().into(), form));
    let (status, body) = match parts.uri.path() {
        _ if behaviour.is_down => (503, Value::Null),
        "/.well-known/openid-configuration" => {
            let mut metadata = json!({
                "issuer": url,
                "jwks_uri": format!("{url}/keys"),
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "device_authorization_endpoint": format!("{url}/device"),
                "revocation_endpoint": format!("{url}/revoke"),
                "scopes_supported": ["openid", "email", "phone"],
            });
            json_patch::merge(&mut metadata, &behaviour.metadata);
            (200, metadata)
        }
        "/keys" => {
            let unusable = [
                json!({"kty": "oct", "kid": "shared", "k": encode("secret")}),
                json!({"kty": "from-the-future"}),
            ];
            let keys = behaviour.keys.iter().map(|key| key.jwk()).chain(unusable);
            (200, json!({"keys": Vec::from_iter(keys)}))
        }
        "/device" => (
            200,
            json!({
                "device_code": "the-device-code", "user_code": "ABCD-EFGH",
                "verification_uri": format!("{url}/verify"), "expires_in": 600, "interval": 1,
            }),
        ),
        "/token" if behaviour.token_replies.is_empty() => (400, json!({"error": "invalid_grant"})),
        "/token" => behaviour.token_replies.remove(0),
        "/revoke" => (200, json!({})),
        _ => (404, Value::Null),
    };
    (StatusCode::from_u16(status).unwrap(), Json(body))
}
