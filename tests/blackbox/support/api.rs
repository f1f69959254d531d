//! A terse HTTP client: `api.post("brokers", body).await.expect(201)`.
//!
//! A path without a leading slash is under `/apis/sutler/v1/`; a whole URL is taken as it is.

use std::fmt;

use futures_util::future::BoxFuture;
use reqwest::{Certificate, Client, Method, header::HeaderMap, redirect};
use serde_json::Value;

use super::wait::PATIENCE;

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    /// A client with no token.
    pub fn new(url: &str) -> Self {
        Self::trusting(url, None)
    }

    /// A client with no token that trusts this certificate alone.
    pub fn trusting(url: &str, pem: Option<&str>) -> Self {
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let provider = rustls::crypto::ring::default_provider();
        // It fails when another test has installed one first.
        let _ = provider.install_default();
        let roots = pem.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap());
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only(roots)
            .redirect(redirect::Policy::none())
            .read_timeout(PATIENCE * 2);
        Self {
            client: client.build().unwrap(),
            url: url.into(),
            token: None,
        }
    }

    /// Such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().expect("this client has a token")
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: Some(token.into()),
            ..self.clone()
        }
    }

    pub fn anonymous(&self) -> Self {
        Self {
            token: None,
            ..self.clone()
        }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let url = if path.starts_with("http://") || path.starts_with("https://") {
            path.to_owned()
        } else if path.starts_with('/') {
            format!("{}{path}", self.url)
        } else {
            format!("{}/apis/sutler/v1/{path}", self.url)
        };
        let mut builder = self
            .client
            .request(Method::from_bytes(method.as_bytes()).unwrap(), url);
        if let Some(token) = &self.token {
            builder = builder.bearer_auth(token);
        }
        Request {
            builder,
            label: format!("{method} {path}"),
        }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request("DELETE", path)
    }

    pub fn post(&self, path: &str, body: Value) -> Request {
        self.request("POST", path)
            .body("application/json", body.to_string())
    }

    pub fn put(&self, path: &str, body: Value) -> Request {
        self.request("PUT", path)
            .body("application/json", body.to_string())
    }

    /// A merge patch.
    pub fn patch(&self, path: &str, body: Value) -> Request {
        self.request("PATCH", path)
            .body("application/merge-patch+json", body.to_string())
    }

    pub fn json_patch(&self, path: &str, body: Value) -> Request {
        self.request("PATCH", path)
            .body("application/json-patch+json", body.to_string())
    }
}

/// Awaiting it sends it. It borrows nothing: `tokio::spawn(request.into_future())` works.
#[must_use = "a request is sent only when awaited"]
pub struct Request {
    builder: reqwest::RequestBuilder,
    label: String,
}

impl Request {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.builder = self.builder.header(name, value.as_bytes());
        self
    }

    /// Adds a query parameter, percent-encoded.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.builder = self.builder.query(&[(name, value.to_string())]);
        self
    }

    /// Holds the reply until the object has settled or is gone.
    pub fn wait(self) -> Self {
        self.query("wait", PATIENCE.as_secs())
    }

    pub fn body(mut self, content_type: &str, body: impl Into<reqwest::Body>) -> Self {
        self.builder = self.builder.header("content-type", content_type).body(body);
        self
    }

    /// For a request that may find the server dead.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.builder.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        let body = serde_json::from_str(&text).unwrap_or_default();
        Ok(Reply {
            status,
            headers,
            text,
            body,
            request: self.label,
        })
    }

    /// The response with its body still to be read, from a server that may be dead.
    pub(super) async fn try_stream(self) -> reqwest::Result<reqwest::Response> {
        self.builder.send().await
    }

    /// The response with its body still to be read.
    pub async fn stream(self) -> reqwest::Response {
        self.builder
            .send()
            .await
            .unwrap_or_else(|error| panic!("{}: {error:?}", self.label))
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let label = self.label.clone();
            self.try_send()
                .await
                .unwrap_or_else(|error| panic!("{label}: {error:?}"))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null when the text is not JSON.
    pub body: Value,
    request: String,
}

impl Reply {
    /// Checks the status and gives the body.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert!(self.status == status, "wanted {status}, but {self}");
        self.body.clone()
    }

    /// Checks for a `Status` error of that code whose text holds each of `words`.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &[&str]) -> Value {
        let body = self.expect(status);
        assert!(
            body["kind"] == "Status" && body["code"] == status,
            "not a Status: {self}"
        );
        for word in words {
            assert!(
                self.text.contains(word),
                "wanted {word:?} in the error, but {self}"
            );
        }
        body
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    /// The items of a list that was answered with 200.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.expect(200)["items"]
            .as_array()
            .expect("a list has items")
            .clone()
    }

    /// The names in a list, in the order given.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let name = |item: &Value| item["metadata"]["name"].as_str().unwrap().to_owned();
        self.items().iter().map(name).collect()
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} answered {}: {:.6000}",
            self.request, self.status, self.text
        )
    }
}
