//! The reconcilers, and the one runtime that they all run on.

mod binding;
mod broker;
mod census;
mod controller;
mod expiry;
mod gauges;
mod instance;
mod leader;
pub mod operation;
mod orphan;
mod queue;
mod quota;
mod runtime;
mod settings;
mod slots;
mod trigger;
mod verdict;

use std::sync::Arc;

pub use controller::{Controller, Next, Pass};
pub use runtime::{AnyController, erase};
pub use settings::{Backoff, Settings, jitter};
use tokio_util::sync::CancellationToken;
pub use trigger::{Trigger, Wake};
pub use verdict::{Activity, Verdict};

use crate::{
    metrics::Metrics,
    osb::{CallMetrics, Transport},
    registry::Registry,
};

fn controllers() -> Vec<AnyController> {
    vec![
        erase(quota::QuotaController),
        erase(broker::BrokerController),
        erase(broker::WithdrawnPlanController),
        erase(operation::Executor::<sutler_api::ServiceInstance>::default()),
        erase(operation::Executor::<sutler_api::ServiceBinding>::default()),
        erase(operation::Executor::<sutler_api::Orphan>::default()),
    ]
}

/// Reconciles whenever this replica holds the lease, with `others` beside this module's controllers.
/// Returns within 8 seconds of `shutdown`, with the lease released.
pub async fn run(
    registry: Registry,
    settings: Settings,
    transport: Arc<dyn Transport>,
    metrics: Metrics,
    shutdown: CancellationToken,
    others: Vec<AnyController>,
) {
    let leader = leader::Leader {
        controllers: controllers()
            .into_iter()
            .chain(others)
            .map(Arc::new)
            .collect(),
        call_metrics: CallMetrics::register(&metrics),
        gauges: gauges::Gauges::register(&metrics, registry.clock()),
        registry,
        settings,
        transport,
        shutdown,
    };
    leader.run().await;
}

#[cfg(test)]
mod tests;
