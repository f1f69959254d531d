//! Deletes old Events. It sleeps until the oldest is due, which an index finds without a scan.

use std::time::Duration;

use sutler_api::{Event, Timestamp};

use super::record;
use crate::{
    core::{
        access::Actor,
        admission::{DeleteOptions, Writer},
        controller::retry_forever,
        objects::ObjectRef,
        registry::Registry,
    },
    support::{clock, error::Result},
};

const EVENT_LIFE: Duration = Duration::from_hours(7 * 24);
/// The index orders Events only by the hour. Waiting one more finds all of that hour's due together.
const GRACE: Duration = Duration::from_hours(1);
const BATCH: usize = 256;

pub async fn run(registry: Registry) {
    let server = Actor::server();
    loop {
        let due = retry_forever("expiring Events", || {
            registry.transact(&server, expire_batch)
        })
        .await;
        registry.clock().sleep_until(due).await;
    }
}

/// Deletes some of the Events that are due, and says when to look again.
async fn expire_batch(writer: Writer) -> Result<Timestamp> {
    // Not a precondition: a new Event is no reason to start again.
    let oldest = writer
        .raw()
        .snapshot()
        .lookup(&record::oldest_first(), BATCH)
        .await?;
    if oldest.is_empty() {
        return Ok(clock::after(writer.now(), EVENT_LIFE));
    }
    for ObjectRef { key, .. } in oldest.iter().filter_map(|owner| ObjectRef::parse(owner)) {
        let last = writer.require::<Event>(&key).await?.object.last_timestamp;
        let due = clock::after(last.unwrap_or(Timestamp::UNIX_EPOCH), EVENT_LIFE);
        if due > writer.now() {
            return Ok(clock::after(due, GRACE));
        }
        writer
            .delete::<Event>(&key, DeleteOptions::default())
            .await?;
    }
    Ok(writer.now())
}
