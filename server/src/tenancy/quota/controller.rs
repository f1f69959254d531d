//! Keeps `status.used` of each Quota. Admission counts for itself, and never trusts this figure.

use std::time::Duration;

use async_trait::async_trait;
use sutler_api::{Quota, QuotaReason, ServicePlan};
use tokio::time::Instant;

use super::footprint::{self, Count};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Pass, Requeue, StatusSummary, Trigger, Wake, held_by_finalizers},
        objects::Stored,
    },
    support::error::Result,
    tenancy::record::every_quota,
};

/// A pass rests this many times as long as it counted, which caps what a large Quota costs under steady change.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(2);

pub struct QuotaController;

#[async_trait]
impl Controller for QuotaController {
    type Kind = Quota;

    fn triggers(&self) -> Vec<Trigger> {
        let all = || vec![Wake::Indexed(every_quota())];
        vec![
            Trigger {
                prefix: footprint::PREFIX.to_owned(),
                wakes: Box::new(move |_, _| all()),
            },
            Trigger::on::<ServicePlan>(move |_| all()),
        ]
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let started = Instant::now();
        pass.registry()
            .transact(&Actor::server(), |writer| count(writer, pass))
            .await?;
        pass.release_worker();
        tokio::time::sleep((started.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
        Ok(Requeue::OnChange)
    }
}

async fn count(writer: Writer, pass: &Pass) -> Result<()> {
    let Some(stored) = writer.get::<Quota>(pass.key()).await? else {
        return Ok(());
    };
    let mut quota = Stored::clone(&stored);
    let Quota {
        metadata,
        spec,
        status,
        ..
    } = &mut quota.object;
    status.used = footprint::used(&writer, spec, Count::Snapshot).await?;
    let mut message = "The limits are in force.".to_owned();
    // The rest of a warning could name what another team's Broker offers.
    for warning in super::unknown_names(&writer, spec).await? {
        message += &format!(
            " {}.",
            warning.split("; did you mean").next().unwrap_or_default()
        );
    }
    if let Some(finalizers) = held_by_finalizers(metadata) {
        message += &format!(" It is being deleted; {finalizers}.");
    }
    StatusSummary::current(QuotaReason::Counted, message).apply(
        status,
        metadata.generation,
        writer.now(),
    );
    writer.save(quota).await.map(drop)
}
