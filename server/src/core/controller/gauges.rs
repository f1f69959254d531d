//! The reconcilers' gauges. Each is read when it is scraped, and only the replica that reconciles has samples.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::MetricType,
};

use super::{
    object_counts::{CONDITIONS, ObjectCounts},
    queue::Queue,
    slots::Slots,
};
use crate::support::{clock::Clock, metrics::Metrics};

type Sample = (Vec<(&'static str, &'static str)>, i64);

#[derive(Clone)]
struct Reading(Arc<dyn Fn() -> Vec<Sample> + Send + Sync>);

impl fmt::Debug for Reading {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Reading")
    }
}

impl EncodeMetric for Reading {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        (self.0)()
            .iter()
            .try_for_each(|(labels, value)| match labels.is_empty() {
                true => encoder.encode_gauge(value),
                false => encoder.encode_family(labels)?.encode_gauge(value),
            })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

#[derive(Default)]
struct Work {
    queues: Vec<(&'static str, Arc<Queue>)>,
    slots: Option<Slots>,
}

#[derive(Clone, Default)]
pub(super) struct Gauges {
    work: Arc<Mutex<Work>>,
    object_counts: ObjectCounts,
}

impl Gauges {
    pub fn register(metrics: &Metrics, clock: Clock) -> Self {
        let gauges = Self::default();
        let add = |name, help, read: fn(&Self, Clock) -> Vec<Sample>| {
            let gauges = gauges.clone();
            metrics.register(name, help, Reading(Arc::new(move || read(&gauges, clock))));
        };
        add(
            "queue_depth",
            "Objects that are ready for a pass, in one, or waiting for a time",
            |it, _| it.depths(),
        );
        add(
            "queue_parked",
            "Objects that wait for a broker to have room for a call, or for their account's turn",
            |it, _| it.parked(),
        );
        add("objects", "Objects of each reconciled kind", |it, _| {
            it.objects()
        });
        add(
            "objects_by_condition",
            "Objects for which a condition is true",
            |it, _| it.conditions(),
        );
        add(
            "oldest_operation_age_seconds",
            "Age of the oldest operation at a broker; 0 if there is none",
            Self::oldest_operation,
        );
        gauges
    }

    pub fn object_counts(&self) -> ObjectCounts {
        self.object_counts.clone()
    }

    pub fn show_queue(&self, name: &'static str, queue: Arc<Queue>) {
        self.work.lock().queues.push((name, queue));
    }

    pub fn show_slots(&self, slots: Slots) {
        self.work.lock().slots = Some(slots);
    }

    /// Drops every sample, when this replica stops reconciling.
    pub fn forget(&self) {
        *self.work.lock() = Work::default();
        self.object_counts.0.lock().clear();
    }

    fn depths(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (kind, queue) in &self.work.lock().queues {
            let depth = queue.depth();
            for (state, count) in [
                ("ready", depth.ready),
                ("running", depth.running),
                ("waiting", depth.waiting),
            ] {
                samples.push((vec![("kind", *kind), ("state", state)], count as i64));
            }
        }
        samples
    }

    fn parked(&self) -> Vec<Sample> {
        let work = self.work.lock();
        work.slots
            .iter()
            .map(|slots| (Vec::new(), slots.parked() as i64))
            .collect()
    }

    fn objects(&self) -> Vec<Sample> {
        let kinds = self.object_counts.0.lock();
        kinds
            .iter()
            .map(|(kind, counts)| (vec![("kind", *kind)], counts.objects))
            .collect()
    }

    fn conditions(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (kind, counts) in self.object_counts.0.lock().iter() {
            for (condition, count) in CONDITIONS.into_iter().zip(counts.holding) {
                samples.push((vec![("kind", *kind), ("condition", condition)], count));
            }
        }
        samples
    }

    fn oldest_operation(&self, clock: Clock) -> Vec<Sample> {
        let now = clock.now().as_second();
        let kinds = self.object_counts.0.lock();
        let ages = kinds.values().map(|counts| {
            let oldest = counts.operations.keys().next();
            oldest.map_or(0, |started| (now - started).max(0))
        });
        ages.max()
            .map(|age| (Vec::new(), age))
            .into_iter()
            .collect()
    }
}
