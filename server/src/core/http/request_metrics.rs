//! The request series. They are labelled by operation, which names no namespace or object.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family, histogram::Histogram},
};

use crate::support::metrics::{self, Metrics};

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Answered {
    operation: Arc<str>,
    code: u16,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Timed {
    operation: Arc<str>,
}

pub(super) struct RequestMetrics {
    requests: Family<Answered, Counter>,
    seconds: Family<Timed, Histogram>,
}

impl RequestMetrics {
    pub fn new(metrics: &Metrics) -> Self {
        let seconds = Family::new_with_constructor(metrics::seconds as fn() -> Histogram);
        Self {
            requests: metrics.register("http_requests", "API requests answered", Family::default()),
            seconds: metrics.register(
                "http_request_seconds",
                "Time to the first byte of a reply",
                seconds,
            ),
        }
    }

    pub fn record(&self, operation: &Arc<str>, status: StatusCode, elapsed: Duration) {
        self.requests
            .get_or_create(&Answered {
                operation: operation.clone(),
                code: status.as_u16(),
            })
            .inc();
        self.seconds
            .get_or_create(&Timed {
                operation: operation.clone(),
            })
            .observe(elapsed.as_secs_f64());
    }
}
