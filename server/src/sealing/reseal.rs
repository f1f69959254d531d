//! Seals again whatever an old key sealed, in every key space. It keeps no position: a value names its key,
//! so after a crash the scan just passes over those that are done.

use std::sync::Arc;

use sutler_store::{
    Entry,
    seal::{KeyId, KeyState, key_id},
};

use super::key_state;
use crate::{
    core::{
        access::Actor, admission::Writer, controller::retry_forever, objects::Codec,
        registry::Registry,
    },
    support::error::{Error, Result},
};

/// Few enough that a commit seldom meets another writer, or holds others up.
const VALUES_PER_COMMIT: usize = 32;

pub async fn run(registry: Registry) {
    loop {
        retry_forever("changing the sealing key", || finish_or_wait(&registry)).await;
    }
}

async fn finish_or_wait(registry: &Registry) -> Result<()> {
    let view = registry.view().await?;
    let (state, seen_at) = (&key_state(&view).await?, view.raw().snapshot().revision());
    drop(view);
    if state.old.is_empty() {
        let mut changes = registry.store().watch(KeyState::KEY, seen_at).await?;
        _ = changes.next().await;
        return Ok(());
    }
    // Nothing can be committed under an old key any more, so one scan finds all.
    let (mut left, mut damage) = (OldValues::new(registry, state), None);
    while let Some(entries) = left.next().await? {
        for batch in entries.chunks(VALUES_PER_COMMIT) {
            let work = |writer| reseal(writer, batch);
            damage = damage.or(registry.transact(&Actor::server(), work).await?);
        }
    }
    if let Some(error) = damage {
        return Err(error);
    }
    registry.store().purge_replaced_values().await?;
    let retire = |writer: Writer| async move {
        if key_state(&writer).await? == *state {
            let settled = KeyState::of(None, &state.sealing)?;
            writer.raw().put(KeyState::KEY, settled.to_value());
            writer.log_on_commit(|| tracing::info!("all is resealed; the old key can go"));
        }
        Ok(())
    };
    registry.transact(&Actor::server(), retire).await
}

/// Gives the error of a value that does not open. That one is left as it is, and the others go on.
async fn reseal(writer: Writer, batch: &[Entry]) -> Result<Option<Error>> {
    let (codec, mut damage) = (writer.codec(), None);
    let sealing = Some(codec.keys().sealing().id());
    for scanned in batch {
        let entry = writer.raw().get(&scanned.key).await?;
        if let Some(entry) = entry.filter(|entry| Codec::key_of(entry) != sealing) {
            match codec.reseal(&entry) {
                Ok(value) => writer.raw().put(entry.key, value),
                Err(error) => damage = Some(error),
            }
        }
    }
    Ok(damage)
}

/// The values that name an old key. Each page has its own snapshot, so a long scan pins no history.
pub(super) struct OldValues<'a> {
    registry: &'a Registry,
    old: Vec<KeyId>,
    after: Option<Arc<str>>,
}

impl<'a> OldValues<'a> {
    pub fn new(registry: &'a Registry, state: &KeyState) -> Self {
        let held = registry.codec().keys().keys().map(|key| key.id());
        let is_old = |id: &KeyId| state.old.iter().any(|old| key_id(old) == id.to_string());
        Self {
            registry,
            old: held.filter(is_old).collect(),
            after: None,
        }
    }

    /// Those of the next page, which may be none.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let snapshot = self.registry.store().snapshot().await?;
        let Some(mut page) = snapshot.pages("", self.after.clone()).next().await? else {
            return Ok(None);
        };
        self.after = page.last().map(|entry| entry.key.clone());
        page.retain(|entry| Codec::key_of(entry).is_some_and(|id| self.old.contains(&id)));
        Ok(Some(page))
    }
}
