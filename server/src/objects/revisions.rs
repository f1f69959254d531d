//! Saved specs. The object lists its saved generations, so no scan is needed to read, prune or remove them.

use bytes::Bytes;
use sutler_api::Kind;

use super::{
    keys,
    persist::{Persist, Stored},
    txn::Txn,
};
use crate::error::{Error, Result};

const NEWEST_KEPT: usize = 10;

/// Saves the spec of the object's present generation, as the JSON of a `Revision`.
pub(crate) fn save<K: Persist>(txn: &Txn, stored: &mut Stored<K>) -> Result<()> {
    let metadata = stored.object.metadata();
    let author = serde_json::to_string(&stored.authors.spec.name).map_err(Error::internal)?;
    let head = format!(
        r#"{{"generation":{},"author":{author},"createdAt":"{:.3}","spec":"#,
        metadata.generation,
        txn.now()
    );
    let json = [head.as_bytes(), &stored.object.spec_json(), b"}"].concat();
    txn.raw().put(
        keys::revision(K::INFO, &metadata.key(), metadata.generation),
        json.into(),
    );
    stored.revisions.push(metadata.generation);
    Ok(())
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
pub async fn read<K: Kind>(txn: &Txn, object: &K, generation: u64) -> Result<Option<Bytes>> {
    Ok(txn
        .raw()
        .get(&keys::revision(K::INFO, &object.key(), generation))
        .await?
        .map(|entry| entry.value))
}

/// A generation that only raised a counter has no revision of its own.
fn in_force_at(saved: &[u64], generation: u64) -> Option<u64> {
    saved.iter().copied().rfind(|saved| *saved <= generation)
}
