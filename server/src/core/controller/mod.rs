//! The reconcilers, and the one runtime that they all run on.

mod failure;
mod gate;
mod gauges;
mod leader;
mod object_counts;
mod organization;
mod outages;
mod pass;
mod queue;
pub mod restored;
mod runtime;
mod settings;
mod slots;
mod summary;
mod trigger;
mod turns;

use std::sync::Arc;

pub use gate::Gate;
pub use organization::organization_guid;
pub use pass::{Controller, Pass, Requeue};
pub use runtime::{AnyController, erase, retry_forever};
pub use settings::{Backoff, Settings, jitter};
pub use slots::Slot;
pub use summary::{Activity, StatusSummary, held_by_finalizers};
use tokio_util::sync::CancellationToken;
pub use trigger::{Trigger, Wake};

use crate::{
    core::registry::Registry,
    osb::{CallMetrics, Transport},
    support::metrics::Metrics,
};

/// Reconciles whenever this replica holds the lease.
/// Returns within 8 seconds of `shutdown`, with the lease released.
pub async fn run(
    registry: Registry,
    settings: Settings,
    transport: Arc<dyn Transport>,
    metrics: Metrics,
    shutdown: CancellationToken,
) {
    let leader = leader::Leader {
        controllers: registry.features().controllers().map(Arc::new).collect(),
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
