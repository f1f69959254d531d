//! Decides when a Broker's catalog is fetched, and reports how it went.

use std::time::Duration;

use async_trait::async_trait;
use sutler_api::{
    Broker, BrokerReason, EventType, Kind, ObjectKey, SYSTEM_NAMESPACE, Secret, Timestamp,
};

use super::{
    BrokerClient,
    fetch::{Fetched, fetch},
    mirror::mirror,
    record::{BrokerRecord, FetchFailure},
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{Backoff, Controller, Pass, Requeue, StatusSummary, Trigger, Wake, jitter},
        objects::Stored,
    },
    secrets::record::readers,
    support::{clock, error::Result},
};

/// A `relistInterval` below this would be a busy loop.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A stream of refusals brings one fetch in this many times `--retry-min`.
const RETRIES_BETWEEN_EARLY_FETCHES: u32 = 10;
const FETCHED: &str = "The catalog was fetched and stored.";

pub struct BrokerController;

#[async_trait]
impl Controller for BrokerController {
    type Kind = Broker;

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::on::<Secret>(|change| {
            let may_be_auth = change.key.namespace == SYSTEM_NAMESPACE;
            Vec::from_iter(may_be_auth.then(|| Wake::Indexed(readers(&change.key))))
        })]
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        // The catalog takes no slot: hanging instances must not keep a corrected Broker from settling.
        let client = pass.client_without_slot(&pass.key().name).await?;
        let Some(broker) = client.broker() else {
            return Ok(Requeue::OnChange);
        };
        let (Broker { metadata, spec, .. }, record) = (&broker.object, &broker.record);
        pass.leader()
            .slots
            .set_limit(&metadata.name, spec.max_concurrent_requests);
        report(pass, broker, None).await?;
        if metadata.is_deleting() {
            return Ok(Requeue::OnChange);
        }
        if record.generation == metadata.generation
            && record.access_version == client.access_version()
        {
            match record.next_fetch {
                Some(due) if due <= pass.now() => {}
                due => return Ok(due.map_or(Requeue::OnChange, Requeue::At)),
            }
        }
        pass.release_worker();
        tokio::select! {
            biased;
            () = pass.leader().shutdown.cancelled() => {}
            fetched = fetch(&client, &metadata.name, &spec.catalog_restrictions) => {
                report(pass, broker, Some((&fetched?, client.access_version()))).await?;
            }
            outdated = until_outdated(pass, &client) => outdated?,
        }
        Ok(Requeue::Now)
    }
}

/// Brings the next fetch forward, since the broker has said something that its stored catalog does not explain.
pub async fn relist_soon(writer: &Writer, broker: &str, retry: Backoff) -> Result<()> {
    let held = writer
        .get::<Broker>(&ObjectKey::server_wide(broker))
        .await?;
    // A fetch that failed is being retried already.
    let Some(held) = held.filter(|held| held.record.failure.is_none()) else {
        return Ok(());
    };
    let gap = retry.plain(0).saturating_mul(RETRIES_BETWEEN_EARLY_FETCHES);
    let due = held.record.fetched_at.map(|last| clock::after(last, gap));
    if due.is_none_or(|due| held.record.next_fetch.is_some_and(|next| next <= due)) {
        return Ok(());
    }
    let mut new = Stored::clone(&held);
    new.record.next_fetch = due;
    writer.save(new).await.map(drop)
}

/// The same for a driver that gave no answer, so that no more instances are placed on a server that is down.
pub async fn relist_driver_soon(writer: &Writer, broker: &str, retry: Backoff) -> Result<()> {
    let key = ObjectKey::server_wide(broker);
    match writer.get::<Broker>(&key).await? {
        Some(held) if held.object.spec.driver_scheme().is_some() => {
            relist_soon(writer, broker, retry).await
        }
        _ => Ok(()),
    }
}

/// Whether a catalog fetched for one version of a Broker is right for the other.
fn is_same_request(one: &Broker, other: &Broker) -> bool {
    let (one, other) = (&one.metadata, &other.metadata);
    (&one.uid, one.generation, one.is_deleting())
        == (&other.uid, other.generation, other.is_deleting())
}

/// Returns when the Broker or its Secret changes, so that a cure need not wait for a timeout.
async fn until_outdated(pass: &Pass, client: &BrokerClient) -> Result<()> {
    loop {
        pass.woken().await;
        let fresh = pass.client_without_slot(&pass.key().name).await?;
        let both = fresh.broker().zip(client.broker());
        if fresh.access_version() != client.access_version()
            || !both.is_some_and(|(fresh, used)| is_same_request(&fresh.object, &used.object))
        {
            return Ok(());
        }
    }
}

/// Stores the result of a fetch, if there is one, and makes status mirror the record.
async fn report(
    pass: &Pass,
    seen: &Stored<Broker>,
    attempt: Option<(&Fetched, u64)>,
) -> Result<()> {
    let work = |writer: Writer| async move {
        let held = writer.get::<Broker>(pass.key()).await?;
        let Some(held) = held.filter(|held| is_same_request(&held.object, &seen.object)) else {
            return Ok(());
        };
        let mut new = Stored::clone(&held);
        if let Some((fetched, access_version)) = attempt {
            if let Ok(catalog) = fetched {
                mirror(&writer, &pass.key().name, catalog).await?;
            }
            new.record = recorded(
                &held,
                fetched,
                access_version,
                pass.settings().retry,
                writer.now(),
            );
            announce(&writer, &held, &new.record).await?;
        }
        let generation = new.object.metadata().generation;
        summary(&new).apply(&mut new.object.status, generation, writer.now());
        new.object.status.last_catalog_retrieval_time = new.record.fetched_at;
        new.object.status.warnings.clone_from(&new.record.warnings);
        writer.save(new).await.map(drop)
    };
    pass.registry().transact(&Actor::server(), work).await
}

fn recorded(
    held: &Stored<Broker>,
    fetched: &Fetched,
    access_version: u64,
    retry: Backoff,
    now: Timestamp,
) -> BrokerRecord {
    let (old, generation) = (&held.record, held.object.metadata.generation);
    let interval = Some(held.object.spec.relist_interval.get())
        .filter(|interval| !interval.is_zero())
        .map(|interval| jitter(interval.max(SHORTEST_INTERVAL)));
    match fetched {
        Ok(catalog) => BrokerRecord {
            generation,
            access_version,
            failure: None,
            next_fetch: interval.map(|interval| clock::after(now, interval)),
            fetched_at: Some(now),
            warnings: catalog.warnings.clone(),
        },
        Err((reason, message)) => {
            let is_repeat = (old.generation, old.access_version) == (generation, access_version);
            let before = old.failure.as_ref().filter(|_| is_repeat);
            let earlier = before.map_or(0, |failure| failure.earlier.saturating_add(1));
            let delay = retry.delay(earlier).min(interval.unwrap_or(Duration::MAX));
            BrokerRecord {
                generation,
                access_version,
                failure: Some(FetchFailure {
                    reason: *reason,
                    message: format!("Cannot fetch the catalog: {message}"),
                    earlier,
                }),
                next_fetch: Some(clock::after(now, delay)),
                ..old.clone()
            }
        }
    }
}

/// Records an Event when fetching starts to work, starts to fail, or fails in another way.
async fn announce(writer: &Writer, held: &Stored<Broker>, new: &BrokerRecord) -> Result<()> {
    let (broker, old) = (&held.object, &held.record);
    match (&old.failure, &new.failure) {
        (None, None) if old.fetched_at.is_some() => Ok(()),
        (Some(old), Some(new)) if old.reason == new.reason => Ok(()),
        (_, None) => {
            writer
                .record_event(
                    broker,
                    EventType::Normal,
                    BrokerReason::CatalogFetched,
                    FETCHED,
                )
                .await
        }
        (_, Some(failure)) => {
            writer
                .record_event(broker, EventType::Warning, failure.reason, &failure.message)
                .await
        }
    }
}

fn summary(broker: &Stored<Broker>) -> StatusSummary {
    let (metadata, record) = (&broker.object.metadata, &broker.record);
    let has_catalog = record.fetched_at.is_some();
    let working = match &record.failure {
        _ if metadata.is_deleting() => {
            let message = "The catalog is gone, and the Broker goes with its last finalizer.";
            return StatusSummary::reconciling(false, BrokerReason::Deleting, message);
        }
        _ if record.generation != metadata.generation => StatusSummary::reconciling(
            has_catalog,
            BrokerReason::FetchingCatalog,
            "Fetching the catalog.",
        ),
        Some(failure) => StatusSummary::reconciling(has_catalog, failure.reason, &failure.message),
        None => return StatusSummary::current(BrokerReason::CatalogFetched, FETCHED),
    };
    if has_catalog {
        working.ready_because(
            BrokerReason::CatalogFetched,
            "The last catalog is still offered.",
        )
    } else {
        working
    }
}
