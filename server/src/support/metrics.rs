//! The Prometheus registry. Each part registers its own series, and none names a namespace or an object.

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::{
    encoding::{prometheus_text, text},
    metrics::{
        counter::Counter,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use sutler_store::CommitStats;

#[derive(Clone)]
pub struct Metrics(Arc<RwLock<Registry>>);

impl Default for Metrics {
    fn default() -> Self {
        Self(Arc::new(RwLock::new(Registry::with_prefix("sutler"))))
    }
}

impl Metrics {
    /// Adds a series and hands it back. A counter's name gets `_total` added.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.write().register(name, help, metric.clone());
        metric
    }

    /// Every series, in the OpenMetrics text format.
    pub fn render_open_metrics(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.0.read()).expect("writing to a String cannot fail");
        page
    }

    /// The same in Prometheus' own text format, which declares a counter with its `_total`.
    pub fn render(&self) -> String {
        let mut page = String::new();
        prometheus_text::encode(&mut page, &self.0.read())
            .expect("writing to a String cannot fail");
        page
    }

    /// What the store calls after each durable group of transactions.
    pub fn commit_recorder(&self) -> Arc<dyn Fn(CommitStats) + Send + Sync> {
        let commits: Counter = self.register(
            "store_commits",
            "Transactions committed",
            Counter::default(),
        );
        let syncs = self.register(
            "store_sync_seconds",
            "Time to make one group of commits durable",
            seconds(),
        );
        Arc::new(move |group| {
            commits.inc_by(group.transactions as u64);
            syncs.observe(group.elapsed.as_secs_f64());
        })
    }
}

/// A histogram of durations from a quarter of a millisecond to a minute.
pub fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.000_25, 4.0, 10))
}
