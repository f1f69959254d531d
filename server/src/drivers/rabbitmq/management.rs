//! Calls to the management API, and what its errors mean.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue, IF_MATCH, IF_NONE_MATCH},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::config::Address;
use crate::drivers::{
    credentials::admin_login,
    driver::{Config, Failure, Result},
    http::{Api, Effect, Patience, Reply, json_headers},
};

const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 412;

pub struct Management {
    api: Api,
    admin: String,
    headers: HeaderMap,
}

impl Management {
    pub fn new(address: &Address, config: &Config<'_>) -> Result<Self> {
        let (admin, password) = admin_login(config, &address.url)?;
        let login = STANDARD.encode(format!("{admin}:{password}"));
        Ok(Self {
            api: Api::new("RabbitMQ", &address.management, config),
            headers: json_headers(&format!("Basic {login}"))?,
            admin,
        })
    }

    /// `None` if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let reply = self.unless(NOT_FOUND, self.read(path).await?)?;
        reply.map(|reply| reply.json()).transpose()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.checked(self.read(path).await?)?.json()
    }

    /// Whatever its status.
    pub async fn read(&self, path: &str) -> Result<Reply> {
        self.send(Method::GET, path, None, None).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<()> {
        let reply = self.send(Method::PUT, path, Some(body), None).await?;
        self.checked(reply).map(drop)
    }

    /// False if it exists, and is left as it is.
    pub async fn create(&self, path: &str, body: &Value) -> Result<bool> {
        self.put_if(IF_NONE_MATCH, path, body).await
    }

    /// False if it does not exist, so that a late call brings nothing back.
    pub async fn replace(&self, path: &str, body: &Value) -> Result<bool> {
        self.put_if(IF_MATCH, path, body).await
    }

    /// False if it was gone.
    pub async fn delete(&self, path: &str) -> Result<bool> {
        let reply = self.send(Method::DELETE, path, None, None).await?;
        Ok(self.unless(NOT_FOUND, reply)?.is_some())
    }

    pub fn patience(&self) -> Patience {
        self.api.patience()
    }

    pub fn lacks_tag(&self) -> String {
        let admin = shlex::try_quote(&self.admin).unwrap_or_default();
        format!("the admin lacks a tag; run rabbitmqctl set_user_tags {admin} administrator")
    }

    async fn put_if(&self, condition: HeaderName, path: &str, body: &Value) -> Result<bool> {
        let reply = self.send(Method::PUT, path, Some(body), Some(condition));
        Ok(self.unless(PRECONDITION_FAILED, reply.await?)?.is_some())
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        condition: Option<HeaderName>,
    ) -> Result<Reply> {
        let effect = Effect::of(&method);
        let mut request = self.api.request(method, path, body.map(Value::to_string));
        request.headers = self.headers.clone();
        (request.headers).extend(condition.map(|name| (name, HeaderValue::from_static("*"))));
        self.api.send(request, effect).await
    }

    fn unless(&self, status: u16, reply: Reply) -> Result<Option<Reply>> {
        (reply.status != status)
            .then(|| self.checked(reply))
            .transpose()
    }

    fn checked(&self, reply: Reply) -> Result<Reply> {
        if reply.is_success() {
            return Ok(reply);
        }
        let body: Value = reply.json().unwrap_or_default();
        let said = body["reason"].as_str();
        let failure = reply.failure(said);
        Err(match (&failure, said) {
            // Such as "Not administrator user". A failed login is "Not_Authorized".
            (Failure::Denied(_), Some(said)) if said.to_lowercase().contains("user") => {
                failure.with_cure(&self.lacks_tag())
            }
            (Failure::Denied(_), _) => {
                failure.with_cure("check the username and password in the Broker's Secret")
            }
            _ => failure,
        })
    }
}
