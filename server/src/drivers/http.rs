//! What the drivers have in common whose servers are managed over HTTP.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{
    Method,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;

use super::driver::{Config, Failure, Result};
use crate::osb::{HttpTransport, Outcome, Request, Transport};

const REPLY_LIMIT: usize = 32 << 20;

/// What `rabbitmq+https://me@host/path?query` stands for: `https://host/path`.
pub fn without_driver(url: &Url) -> Option<Url> {
    let (_, scheme) = url.scheme().split_once('+')?;
    let port = url.port().map(|it| format!(":{it}")).unwrap_or_default();
    Url::parse(&format!(
        "{scheme}://{}{port}{}",
        url.host_str()?,
        url.path()
    ))
    .ok()
}

/// The headers of a call with a JSON body.
pub fn json_headers(authorization: &str) -> Result<HeaderMap> {
    let mut authorization = HeaderValue::from_str(authorization).map_err(|_| {
        Failure::Denied("the Broker's auth Secret has a character that no header can hold".into())
    })?;
    authorization.set_sensitive(true);
    Ok(HeaderMap::from_iter([
        (AUTHORIZATION, authorization),
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    ]))
}

/// A request that gets no answer leaves doubt only if it changes something.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Changes,
}

impl Effect {
    pub fn of(method: &Method) -> Self {
        match method.is_safe() {
            true => Self::Reads,
            false => Self::Changes,
        }
    }
}

/// One HTTP API. It connects on first use.
pub struct Api {
    /// Its name in messages.
    pub product: &'static str,
    base: String,
    ca_bundle: Option<String>,
    timeout: Duration,
    transport: HttpTransport,
}

impl Api {
    pub fn new(product: &'static str, base: &Url, config: &Config<'_>) -> Self {
        Self {
            product,
            base: base.as_str().trim_end_matches('/').to_owned(),
            ca_bundle: config.spec.ca_bundle.clone(),
            timeout: config.timeout,
            transport: HttpTransport::default(),
        }
    }

    /// `path` is already encoded, and may have a query.
    pub fn request(&self, method: Method, path: &str, body: Option<String>) -> Request {
        Request {
            method,
            url: format!("{}/{path}", self.base),
            headers: HeaderMap::new(),
            body: body.map(Bytes::from),
            timeout: self.timeout,
            reply_limit: REPLY_LIMIT,
            ca_bundle: self.ca_bundle.clone(),
        }
    }

    /// Fails only if there is no answer.
    pub async fn send(&self, request: Request, effect: Effect) -> Result<Reply> {
        let product = self.product;
        let lost = |why: String| match effect {
            Effect::Reads => Failure::Unreachable(format!("{product}: {why}")),
            Effect::Changes => Failure::Interrupted(format!("{product}: {why}")),
        };
        match self.transport.send(request).await {
            Outcome::NotReached(why) => Err(Failure::Unreachable(format!("{product}: {why}"))),
            Outcome::NoAnswer(why) => Err(lost(why)),
            Outcome::Answer(answer) => Ok(Reply {
                status: answer.status,
                body: answer.body.map_err(lost)?,
                product,
                effect,
            }),
        }
    }

    /// Half of a call's time, which leaves the rest for its other requests.
    pub fn patience(&self) -> Patience {
        Patience::of(self.timeout / 2)
    }
}

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    product: &'static str,
    effect: Effect,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| self.unreadable())
    }

    /// The parser's words are left out, since they may quote a secret in the reply.
    pub fn unreadable(&self) -> Failure {
        self.in_doubt(format!(
            "the reply (HTTP {}) is not one of {}'s; check the Broker's addresses",
            self.status, self.product
        ))
    }

    /// What the status means. `said` is the server's own explanation, if it gave one.
    pub fn failure(&self, said: Option<&str>) -> Failure {
        let words = match said {
            Some(said) => format!("{} says: {said}", self.product),
            None => format!("{} answers with HTTP {}", self.product, self.status),
        };
        match self.status {
            401 | 403 => Failure::Denied(words),
            408 | 429 => Failure::Busy(words),
            500.. => self.in_doubt(words),
            _ if said.is_none() => {
                Failure::Refused(format!("{words}; check the Broker's addresses"))
            }
            _ => Failure::Refused(words),
        }
    }

    fn in_doubt(&self, words: String) -> Failure {
        match self.effect {
            Effect::Reads => Failure::Busy(words),
            Effect::Changes => Failure::Interrupted(words),
        }
    }
}

/// Paces the wait for something that a server does in its own time.
pub struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Patience {
    pub fn of(length: Duration) -> Self {
        Self {
            deadline: Instant::now() + length,
            pause: Duration::from_millis(20),
        }
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Pauses, a little longer each time. False once the time is up.
    pub async fn again(&mut self) -> bool {
        if self.is_over() {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(Duration::from_secs(1));
        true
    }
}
