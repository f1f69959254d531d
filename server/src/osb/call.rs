//! One call to a broker, apart from the broker's address and credentials, and how calls are counted.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use reqwest::Method;
use serde_json::Value;

use super::transport::Outcome;
use crate::support::{
    author::Author,
    metrics::{self, Metrics},
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Makes any text one segment of a path, or one value in a query.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Has no `Debug`, because the body may hold values from Secrets.
#[derive(Clone, PartialEq)]
pub struct Call {
    /// What metrics and logs call it, such as `provision` or `poll`.
    pub purpose: &'static str,
    pub method: Method,
    /// From `/v2` on, with the query. Its parts have been through [`encode`].
    pub path: String,
    pub body: Option<Value>,
    /// Whose write called for it.
    pub author: Option<Author>,
}

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub struct CallMetrics {
    calls: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

impl CallMetrics {
    pub fn register(metrics: &Metrics) -> Self {
        Self {
            calls: metrics.register("broker_calls", "Calls to brokers", Family::default()),
            seconds: metrics.register(
                "broker_call_seconds",
                "Time that a call to a broker took",
                Family::new_with_constructor(metrics::seconds as fn() -> Histogram),
            ),
        }
    }

    pub fn record(&self, call: &Call, outcome: &Outcome, elapsed: Duration) {
        let purpose = ("purpose", call.purpose);
        self.calls
            .get_or_create(&[purpose, ("outcome", class_of(outcome))])
            .inc();
        self.seconds
            .get_or_create(&[purpose])
            .observe(elapsed.as_secs_f64());
    }
}

pub fn class_of(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::NotReached(_) => "not_reached",
        Outcome::NoAnswer(_) => "no_answer",
        Outcome::Answer(answer) => match answer.status {
            ..300 => "2xx",
            300..400 => "3xx",
            400..500 => "4xx",
            500.. => "5xx",
        },
    }
}
