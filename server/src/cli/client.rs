//! Calls to the API. A refusal becomes a typed error, and a `Warning` header a line on standard error.

use std::{fmt, sync::Once, time::Duration};

use anyhow::{Context, Result, bail};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WARNING},
    redirect,
};
use serde_json::Value;
use sutler_api::{CauseReason, PAUSED_WARNING, Reason, Status};

use super::{
    connection::{Bearer, Connection, is_this_machine, read_token},
    login,
    output::{self, text},
};
use crate::support::trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server may be silent. A quiet watch gets bookmarks more often than this.
const READ_TIMEOUT: Duration = Duration::from_secs(90);
/// How long it goes on asking a server that says 429.
const LONGEST_BACKING_OFF: Duration = Duration::from_secs(30);
const PAGE_SIZE: &str = "500";

pub type Query<'a> = [(&'a str, String)];

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub connection: Connection,
    shows_warnings: bool,
}

/// The server's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
pub struct ApiError(Status);

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Status {
            message, details, ..
        } = &self.0;
        formatter.write_str(message)?;
        for cause in details
            .causes
            .iter()
            .filter(|it| !message.contains(&it.message))
        {
            write!(formatter, "\n{}: {}", cause.field, cause.message)?;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no answer from the server at {0}")]
pub struct NoAnswer(url::Url);

/// The HTTP status behind an error, if the server answered.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<ApiError>().map(|it| it.0.code)
}

pub fn has_cause(error: &anyhow::Error, reason: CauseReason) -> bool {
    let status = error.downcast_ref::<ApiError>();
    status.is_some_and(|it| {
        it.0.details
            .causes
            .iter()
            .any(|it| it.reason == reason.as_str())
    })
}

/// Whether the same request may succeed later, as across a restart of the server.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<reqwest::Error>() || matches!(status_code(error), Some(410 | 429 | 502..=504))
}

/// Turns "not found" into `None`.
pub fn optional<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// A 429 means that nothing was done, so any request can be sent again after it.
async fn send_patiently(request: RequestBuilder) -> reqwest::Result<Response> {
    let mut patience = LONGEST_BACKING_OFF;
    while let Some(attempt) = request.try_clone() {
        let response = attempt.send().await?;
        let seconds = (response.headers().get(RETRY_AFTER))
            .filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS)
            .and_then(|seconds| seconds.to_str().ok()?.parse::<u64>().ok());
        let pause = seconds.map(|seconds| Duration::from_secs(seconds.max(1)));
        let Some(pause) = pause.filter(|pause| *pause <= patience) else {
            return Ok(response);
        };
        drop(response);
        if patience == LONGEST_BACKING_OFF {
            output::warn("the server asks this account to slow down; trying again");
        }
        patience -= pause;
        tokio::time::sleep(pause).await;
    }
    request.send().await
}

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        let provider = trust::provider();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("sutler/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if is_this_machine(&connection.server) {
            builder = builder.no_proxy();
        }
        if let Some(pem) = &connection.trusted_pem {
            let tls = trust::config(pem, provider).map_err(anyhow::Error::msg)?;
            builder = builder.tls_backend_preconfigured(tls);
        } else if connection.server.scheme() == "http" {
            // Loading the system's roots is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().context("cannot set up TLS")?;
        Ok(Self {
            http,
            connection,
            shows_warnings: true,
        })
    }

    /// The same client, which shows the server's warnings or keeps them back.
    pub fn showing_warnings(&self, shows_warnings: bool) -> Self {
        Self {
            shows_warnings,
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let base = self.connection.server.as_str().trim_end_matches('/');
        self.http.request(method, format!("{base}{path}"))
    }

    /// Sends a request with the caller's token. The reply is a success or a 304.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let login = match &self.connection.bearer {
            Bearer::Nobody => return self.send_as_it_is(request).await,
            Bearer::Token(token) => return self.send_as_it_is(request.bearer_auth(token)).await,
            Bearer::File(file) => {
                return (self.send_as_it_is(request.bearer_auth(read_token(file)?))).await;
            }
            Bearer::Login => login::current(self, None).await?,
        };
        let spare = request.try_clone();
        let outcome = self.send_as_it_is(request.bearer_auth(&login.token)).await;
        match (outcome, spare) {
            // It ran out while the request was held, or the issuer has changed its keys.
            (Err(error), Some(spare)) if status_code(&error) == Some(401) => {
                let login = login::current(self, Some(&login.token)).await?;
                self.send_as_it_is(spare.bearer_auth(login.token)).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Sends a request with no token added.
    pub async fn send_as_it_is(&self, request: RequestBuilder) -> Result<Response> {
        let server = &self.connection.server;
        let response = (send_patiently(request).await)
            .map_err(reqwest::Error::without_url)
            .with_context(|| NoAnswer(server.clone()))?;
        for warning in response.headers().get_all(WARNING) {
            static SAID_PAUSED: Once = Once::new();
            match warning_text(&String::from_utf8_lossy(warning.as_bytes())) {
                words if words == PAUSED_WARNING => SAID_PAUSED.call_once(|| output::warn(words)),
                words if self.shows_warnings => output::warn(words),
                _ => {}
            }
        }
        let code = response.status();
        if code.is_success() || code == StatusCode::NOT_MODIFIED {
            return Ok(response);
        }
        match response.json::<Status>().await {
            Ok(status) if status.kind == "Status" => Err(ApiError(status).into()),
            // A proxy's 404 must not be taken to mean that an object is gone.
            _ if !code.is_server_error() => {
                bail!("{server} answered {code}, but not as Sutler does; check --server")
            }
            _ => Err(ApiError(Status {
                code: code.as_u16(),
                message: format!("{server} answered {code}"),
                ..Status::default()
            })
            .into()),
        }
    }

    pub async fn json(&self, request: RequestBuilder) -> Result<Value> {
        let body = self.send(request).await?.bytes().await?;
        let server = &self.connection.server;
        serde_json::from_slice(&body)
            .ok()
            .filter(Value::is_object)
            .with_context(|| format!("{server} did not answer with a JSON object; is it Sutler?"))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.json(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, query: &Query<'_>, body: &Value) -> Result<Value> {
        self.json(self.request(Method::POST, path).query(query).json(body))
            .await
    }

    pub async fn json_patch(&self, path: &str, query: &Query<'_>, patch: &Value) -> Result<Value> {
        let request = self.request(Method::PATCH, path).query(query);
        let request = request.header(CONTENT_TYPE, "application/json-patch+json");
        self.json(request.body(patch.to_string())).await
    }

    /// All pages of a list, as one.
    pub async fn list(&self, path: &str, query: &Query<'_>) -> Result<Value> {
        let page = || {
            self.request(Method::GET, path)
                .query(query)
                .query(&[("limit", PAGE_SIZE)])
        };
        let mut list = self.json(page()).await?;
        let mut next = take_continue(&mut list);
        while let Some(token) = next {
            let mut more = match self.json(page().query(&[("continue", token)])).await {
                // The first page's version has expired. A list in one piece cannot.
                Err(error) if status_code(&error) == Some(410) => {
                    return self
                        .json(self.request(Method::GET, path).query(query))
                        .await;
                }
                more => more?,
            };
            next = take_continue(&mut more);
            if let (Some(items), Some(more)) =
                (list["items"].as_array_mut(), more["items"].as_array_mut())
            {
                items.append(more);
            }
        }
        Ok(list)
    }

    /// The changes that follow a list which was made with the same path and query.
    pub async fn watch(&self, path: &str, query: &Query<'_>, after: &str) -> Result<Watch> {
        let request = self.request(Method::GET, path).query(query);
        let request = request.query(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", after),
        ]);
        Ok(Watch {
            response: self.send(request).await?,
            buffer: Vec::new(),
            version: after.to_owned(),
        })
    }
}

fn take_continue(list: &mut Value) -> Option<String> {
    let token = list
        .get_mut("metadata")?
        .as_object_mut()?
        .remove("continue")?;
    Some(text(&token)).filter(|token| !token.is_empty())
}

/// The words of a header such as `299 - "words"`.
fn warning_text(header: &str) -> String {
    let quoted = header.splitn(3, ' ').nth(2);
    quoted
        .and_then(|quoted| serde_json::from_str(quoted).ok())
        .unwrap_or_else(|| header.to_owned())
}

pub struct Watch {
    response: Response,
    buffer: Vec<u8>,
    /// Where a new watch should start.
    pub version: String,
}

impl Watch {
    /// The next `{type, object}`, or `None` once the stream has ended, however it did.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer) {
                let line: Vec<u8> = self.buffer.drain(..=end).collect();
                let event: Value = serde_json::from_slice(&line).unwrap_or_default();
                if let Some(version) = event["object"]["metadata"]["resourceVersion"].as_str() {
                    version.clone_into(&mut self.version);
                }
                match event["type"].as_str() {
                    Some("ADDED" | "MODIFIED" | "DELETED") => return Some(event),
                    Some("ERROR") => return None,
                    _ => continue,
                }
            }
            self.buffer.extend(self.response.chunk().await.ok()??);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::properties::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_quoted_warning_gives_its_words_and_one_that_is_cut_short_is_shown_whole(
            words in "[ \"\\\\nu,é😀-]{0,10}", kept in any::<prop::sample::Index>(),
        ) {
            let header = format!("299 - \"{}\"", words.replace('\\', r"\\").replace('"', "\\\""));
            let cut = &header[..header.floor_char_boundary(kept.index(header.len()))];
            prop_assert_eq!(warning_text(&header), words);
            prop_assert_eq!(warning_text(cut), cut);
        }
    }
}
