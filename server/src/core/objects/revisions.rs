//! Saved specs. The object lists its saved generations, so no scan is needed to read, prune or remove them.
//!
//! Most objects never leave their first generation. Until one does, it is its own first revision, and a
//! create writes its spec once and not twice.

use bytes::Bytes;
use sutler_api::Timestamp;

use super::{
    keys,
    persist::{Persist, Stored},
    txn::Txn,
};
use crate::support::error::Result;

const FIRST: u64 = 1;
const NEWEST_KEPT: usize = 10;

/// Called for each new generation of `new`, whose spec is saved if it `is_kept`.
pub(crate) fn advance<K: Persist>(
    txn: &Txn,
    old: Option<&Stored<K>>,
    new: &mut Stored<K>,
    is_kept: bool,
) {
    let Some(old) = old else {
        return new.revisions.push(FIRST);
    };
    let put = |stored: &Stored<K>, json| {
        let metadata = stored.object.metadata();
        txn.raw().put(
            keys::revision(K::INFO, &metadata.key(), metadata.generation),
            json,
        );
    };
    if let Some(first) = own_first(old) {
        put(old, first);
    }
    if is_kept {
        put(new, encode(new, txn.now()));
        new.revisions.push(new.object.metadata().generation);
    }
}

/// Drops all but the newest revisions and the one in force at `latestReadyGeneration`.
pub(crate) fn prune<K: Persist>(txn: &Txn, stored: &mut Stored<K>) {
    let Some(&oldest_kept) = stored.revisions.iter().nth_back(NEWEST_KEPT - 1) else {
        return;
    };
    let ready = stored
        .object
        .progress()
        .and_then(|progress| progress.latest_ready_generation);
    let in_force = ready.and_then(|ready| in_force_at(&stored.revisions, ready));
    let key = stored.object.key();
    for generation in stored
        .revisions
        .extract_if(.., |saved| *saved < oldest_kept && Some(*saved) != in_force)
    {
        txn.raw().delete(keys::revision(K::INFO, &key, generation));
    }
}

pub(crate) fn remove_all<K: Persist>(txn: &Txn, stored: &Stored<K>) {
    for generation in &stored.revisions {
        txn.raw()
            .delete(keys::revision(K::INFO, &stored.object.key(), *generation));
    }
}

/// The JSON of the `Revision` saved for `generation`.
pub async fn read<K: Persist>(
    txn: &Txn,
    stored: &Stored<K>,
    generation: u64,
) -> Result<Option<Bytes>> {
    if let Some(first) = own_first(stored) {
        return Ok((generation == FIRST).then_some(first));
    }
    Ok(txn
        .raw()
        .get(&keys::revision(K::INFO, &stored.object.key(), generation))
        .await?
        .map(|entry| entry.value))
}

fn own_first<K: Persist>(stored: &Stored<K>) -> Option<Bytes> {
    let metadata = stored.object.metadata();
    (metadata.generation == FIRST)
        .then(|| encode(stored, metadata.creation_timestamp.unwrap_or_default()))
}

fn encode<K: Persist>(stored: &Stored<K>, created_at: Timestamp) -> Bytes {
    let generation = stored.object.metadata().generation;
    let author = serde_json::Value::from(stored.authors.spec.name.as_str());
    let head = format!(
        r#"{{"generation":{generation},"author":{author},"createdAt":"{created_at:.0}","spec":"#
    );
    [head.as_bytes(), &stored.object.spec_json(), b"}"]
        .concat()
        .into()
}

/// A generation that only raised a counter has no revision of its own.
fn in_force_at(saved: &[u64], generation: u64) -> Option<u64> {
    saved.iter().copied().rfind(|saved| *saved <= generation)
}
