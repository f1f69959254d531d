//! When a server first ran on a restored store. What was due by then may have been called off after the backup.

use serde::{Deserialize, Serialize};
use sutler_api::Timestamp;
use sutler_store::backup::RESTORE_LEAP;

use crate::{
    core::{
        access::Actor,
        objects::{Txn, keys},
        registry::Registry,
    },
    support::error::{Error, Result},
};

const FACT: &str = "restored";

#[derive(Serialize, Deserialize)]
struct Restored {
    revision: u64,
    at: Timestamp,
}

async fn last_restore(txn: &Txn) -> Result<Option<Restored>> {
    let key = keys::server_fact(FACT);
    let entry = txn.raw().get(&key).await?;
    (entry.map(|it| serde_json::from_slice(&it.value).map_err(Error::internal))).transpose()
}

/// None if the store has never been restored.
pub async fn restored_at(txn: &Txn) -> Result<Option<Timestamp>> {
    Ok(last_restore(txn).await?.map(|it| it.at))
}

/// Records the time, if the store has been restored since this last ran. It must come before any pass.
pub(super) async fn note_restore(registry: &Registry) -> Result<()> {
    let revision = registry.store().snapshot().await?.revision();
    if revision < RESTORE_LEAP {
        return Ok(());
    }
    let key = &keys::server_fact(FACT);
    registry
        .transact(&Actor::server(), |writer| async move {
            let last = last_restore(&writer).await?;
            if last.is_none_or(|it| revision.saturating_sub(it.revision) >= RESTORE_LEAP) {
                let at = writer.now();
                let value =
                    serde_json::to_vec(&Restored { revision, at }).map_err(Error::internal)?;
                writer.raw().put(key.as_str(), value.into());
            }
            Ok(())
        })
        .await
}
