//! The seam between the server and the network: the only part that a simulation replaces.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, header::HeaderMap};
use sutler_api::{JsonObject, Timestamp};

use crate::support::clock;

use crate::support::document::Size;

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// Sends one HTTP request, once, and follows no redirect.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: Request) -> Outcome;
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// For the whole call, from connecting to the last byte of the reply.
    pub timeout: Duration,
    /// The most bytes of a reply to read.
    pub reply_limit: usize,
    /// PEM certificates to trust in place of the system's.
    pub ca_bundle: Option<String>,
}

/// What came of a request. Whether clean-up is owed rests on telling the first two apart.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Surely nothing was sent.
    NotReached(String),
    /// The request may have arrived, and may yet.
    NoAnswer(String),
    Answer(Answer),
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    /// The body, or why it was not read.
    pub body: Result<Bytes, String>,
    pub retry_after: Option<RetryAfter>,
    /// The `Location` header.
    pub location: Option<String>,
}

impl Answer {
    /// A fetch gives an object's parameters back, with those from Secrets and more beside them.
    pub const LIMIT: Size = Size::BODY;

    /// Whether parsing the body would take too much memory.
    pub fn has_too_many_values(&self) -> bool {
        (self.body.as_ref()).is_ok_and(|body| Size::of_json(body).values > Self::LIMIT.values)
    }

    /// The body, if it is a JSON object within the limit on values.
    pub fn object(&self) -> Option<JsonObject> {
        let body = self
            .body
            .as_ref()
            .ok()
            .filter(|_| !self.has_too_many_values())?;
        serde_json::from_slice(without_byte_order_mark(body)).ok()
    }

    /// How long the other side asks us to wait, up to an hour.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        let wait = match self.retry_after? {
            RetryAfter::Delay(delay) => delay,
            RetryAfter::Time(time) => clock::between(now, time),
        };
        Some(wait.min(LONGEST_RETRY_AFTER))
    }
}

pub(super) fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// The value of a `Retry-After` header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryAfter {
    Delay(Duration),
    Time(Timestamp),
}

impl RetryAfter {
    pub fn parse(header: &str) -> Option<Self> {
        let header = header.trim();
        if !header.is_empty() && header.bytes().all(|byte| byte.is_ascii_digit()) {
            let seconds = header.parse().unwrap_or(u64::MAX);
            return Some(Self::Delay(Duration::from_secs(seconds)));
        }
        let time = httpdate::parse_http_date(header).ok()?;
        Some(Self::Time(time.try_into().unwrap_or(Timestamp::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms_and_bounded() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        for (header, seconds, reason) in [
            ("7", Some(7), "a delay"),
            ("Tue, 01 Jan 2030 00:01:00 GMT", Some(60), "a date"),
            ("Mon, 31 Dec 2029 00:00:00 GMT", Some(0), "a past date"),
            ("99999999999999999999999", Some(3600), "a huge delay"),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(3600), "a far date"),
            ("-1", None, "a negative delay"),
            ("soon", None, "neither form"),
        ] {
            let answer = Answer {
                status: 429,
                body: Ok(Bytes::new()),
                retry_after: RetryAfter::parse(header),
                location: None,
            };
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(answer.retry_after(now), expected, "{reason}");
        }
    }
}
