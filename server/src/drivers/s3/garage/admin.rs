//! Calls to Garage's admin API, and what its errors mean.

use reqwest::{Method, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::PRODUCT;
use crate::drivers::{
    credentials::secret_text,
    driver::{Config, Failure},
    http::{Api, Effect, json_headers},
    s3::{
        config::Address,
        signed::{Error, Result},
    },
};

/// The endpoints that the driver calls, beside the one that every token may.
const SCOPE: [&str; 12] = [
    "ListKeys",
    "GetKeyInfo",
    "ImportKey",
    "UpdateKey",
    "DeleteKey",
    "ListBuckets",
    "GetBucketInfo",
    "CreateBucket",
    "UpdateBucket",
    "DeleteBucket",
    "AddBucketAlias",
    "AllowBucketKey",
];

#[derive(Deserialize)]
struct Token {
    id: Option<String>,
    scope: Vec<String>,
}

pub struct Admin {
    api: Api,
    headers: HeaderMap,
}

impl Admin {
    pub fn new(address: &Address, config: &Config<'_>) -> Result<Self, Failure> {
        let token = secret_text(config.secret, "token").ok_or_else(|| {
            let words = "the Broker's auth Secret must hold Garage's admin `token`; `sutler broker add` takes it from --bearer-token-file";
            Failure::Denied(words.to_owned())
        })?;
        Ok(Self {
            api: Api::new(PRODUCT, &address.admin, config),
            headers: json_headers(&format!("Bearer {}", token.trim()))?,
        })
    }

    /// `call` is an endpoint's name, and its query.
    pub async fn get<T: DeserializeOwned>(&self, call: &str) -> Result<T> {
        self.explained(self.send(Method::GET, call, None).await)
            .await
    }

    pub async fn post<T: DeserializeOwned>(&self, call: &str, body: Value) -> Result<T> {
        let body = Some(body.to_string());
        self.explained(self.send(Method::POST, call, body).await)
            .await
    }

    /// For a call whose reply is of no use.
    pub async fn run(&self, call: &str, body: Value) -> Result<()> {
        self.post::<Value>(call, body).await.map(drop)
    }

    pub async fn require_scope(&self) -> Result<(), Failure> {
        let token = self
            .send(Method::GET, "GetCurrentAdminTokenInfo", None)
            .await;
        let Token { id, scope } = token.map_err(|error| match error.failure {
            denied @ Failure::Denied(_) => denied
                .with_cure("check the token in the Broker's Secret, and that it has not expired"),
            refused @ Failure::Refused(_) => {
                refused.with_cure("adminURL must be the admin API of Garage 2.2 or later")
            }
            failure => failure,
        })?;
        let has = |name: &str| scope.iter().any(|it| it == name || it == "*");
        let lacking: Vec<_> = SCOPE.into_iter().filter(|name| !has(name)).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        Err(Failure::Denied(format!(
            "the admin token's scope is too narrow; run garage admin-token set --scope=+{} {}",
            lacking.join(","),
            id.unwrap_or_default()
        )))
    }

    /// Garage says the same of a wrong token and of one whose scope is too narrow.
    async fn explained<T>(&self, ended: Result<T>) -> Result<T> {
        if let Err(Error {
            failure: Failure::Denied(_),
            ..
        }) = &ended
        {
            self.require_scope().await?;
        }
        ended
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        call: &str,
        body: Option<String>,
    ) -> Result<T> {
        let effect = Effect::of(&method);
        let mut request = self.api.request(method, &format!("v2/{call}"), body);
        request.headers = self.headers.clone();
        let reply = self.api.send(request, effect).await?;
        if reply.is_success() {
            return Ok(reply.json()?);
        }
        let said: Value = reply.json().unwrap_or_default();
        let code = said["code"].as_str().unwrap_or_default().to_owned();
        let failure = match reply.failure(said["message"].as_str()) {
            failure if code == "BucketNotEmpty" => Failure::Busy(failure.to_string()),
            failure => failure,
        };
        Err(Error { failure, code })
    }
}
