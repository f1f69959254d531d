//! Optimistic transactions: whatever one read is a precondition of its commit.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{
    entry::{Entry, KeyRange, LONGEST_KEY, LONGEST_VALUE, Revision},
    error::{Error, Result},
    group::{Committed, PendingCommit},
    index::{Owners, Term},
    lease::Lease,
    mvcc::Lookup,
    snapshot::Snapshot,
};

/// Reads see the transaction's own writes, which have revision 0 until they commit.
pub struct Transaction {
    snapshot: Snapshot,
    pending: Mutex<PendingCommit>,
}

impl Transaction {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        let pending = Mutex::new(PendingCommit::new(snapshot.at.clone(), None));
        Self { snapshot, pending }
    }

    pub(crate) fn for_index_build(self) -> Self {
        self.pending.lock().builds_index = true;
        self
    }

    /// Another transaction that starts from what this one sees now. Neither sees the other's later writes.
    /// It is for trying a write out, since it lacks this one's preconditions.
    pub fn fork(&self) -> Self {
        let fork = Self::new(self.snapshot.clone());
        fork.pending.lock().writes = self.pending.lock().writes.clone();
        fork
    }

    /// For reads that are not preconditions. They do not see this transaction's writes.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub async fn get(&self, key: &str) -> Result<Option<Entry>> {
        {
            let pending = self.pending.lock();
            if let Some((key, value)) = pending.writes.get_key_value(key) {
                return Ok(uncommitted(key, value));
            }
            if let Some(entry) = pending.read_keys.get(key) {
                return Ok(entry.clone());
            }
        }
        let entry = self.snapshot.get(key).await?;
        let key = entry
            .as_ref()
            .map_or_else(|| key.into(), |entry| entry.key.clone());
        self.pending.lock().read_keys.insert(key, entry.clone());
        Ok(entry)
    }

    /// Like `get`, for a key that is most likely absent. Unless it is cached, that is presumed, and
    /// checked with the commit or by `confirm`: if it is there after all, they fail with `Conflict`.
    pub async fn get_presuming_absence(&self, key: &str) -> Result<Option<Entry>> {
        let lookup = self.snapshot.mvcc.get(&self.snapshot.at, key)?;
        {
            let mut pending = self.pending.lock();
            let is_new = !pending.writes.contains_key(key) && !pending.read_keys.contains_key(key);
            if is_new && matches!(lookup, Lookup::Miss(_)) {
                let key = Arc::<str>::from(key);
                pending.read_keys.insert(key.clone(), None);
                pending.presumed.push(key);
            }
        }
        self.get(key).await
    }

    /// Checks what was presumed, for a transaction that will not be committed.
    pub async fn confirm(&self) -> Result<()> {
        let presumed = std::mem::take(&mut self.pending.lock().presumed);
        for key in presumed {
            if self.snapshot.get(&key).await?.is_some() {
                return Err(Error::Conflict { on: key });
            }
        }
        Ok(())
    }

    /// Names what lies under a preloaded prefix, so that what was derived from it can be used again while
    /// the name stays the same. Any later change under the prefix fails the commit. `None` if there is no
    /// such name just now, and the keys must be read.
    pub fn stamp(&self, prefix: &str) -> Option<Revision> {
        let (prefix, stamp) = self.snapshot.mvcc.stamp(&self.snapshot.at, prefix)?;
        let mut pending = self.pending.lock();
        let range = KeyRange::whole(prefix.clone());
        if range.of(&pending.writes).next().is_some() {
            return None;
        }
        pending.read_prefixes.insert(prefix);
        Some(stamp)
    }

    /// The first `limit` keys under `prefix`. Any later change under it fails the commit.
    pub async fn scan(&self, prefix: &str, limit: usize) -> Result<Vec<Entry>> {
        self.scan_range(KeyRange::whole(prefix), limit).await
    }

    /// The keys of up to `limit` owners that are indexed under `prefix`.
    pub async fn lookup(&self, prefix: &Term, limit: usize) -> Result<Vec<String>> {
        let mut owners = Owners::up_to(limit);
        let mut range = KeyRange::whole(prefix.as_str());
        loop {
            let asked = owners.missing();
            let entries = self.scan_range(range.clone(), asked).await?;
            owners.extend(&entries);
            if entries.len() < asked || owners.missing() == 0 {
                return Ok(owners.found);
            }
            range.after = entries.last().map(|entry| entry.key.clone());
        }
    }

    async fn scan_range(&self, mut range: KeyRange, limit: usize) -> Result<Vec<Entry>> {
        let own: BTreeMap<_, _> = {
            let mut pending = self.pending.lock();
            pending.read_prefixes.insert(range.prefix.clone());
            range
                .of(&pending.writes)
                .map(|(key, value)| (key.clone(), uncommitted(key, value)))
                .collect()
        };
        let mut entries = Vec::new();
        loop {
            let page = self
                .snapshot
                .page(range.clone(), limit - entries.len())
                .await?;
            range.after = page.entries.last().map(|entry| entry.key.clone());
            entries.extend(
                page.entries
                    .into_iter()
                    .filter(|entry| !own.contains_key(&entry.key)),
            );
            if !page.more {
                break;
            }
        }
        entries.extend(own.into_values().flatten());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.truncate(limit);
        Ok(entries)
    }

    pub(crate) fn writes_under(&self, prefix: &Arc<str>) -> Vec<(Arc<str>, Option<Bytes>)> {
        let (range, pending) = (KeyRange::whole(prefix.clone()), self.pending.lock());
        let writes = range.of(&pending.writes);
        writes
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Once the store is past `revision`, any change under `prefix` since the snapshot fails the commit.
    pub(crate) fn depend_after(&self, revision: Revision, prefix: Arc<str>) {
        self.pending.lock().late_prefixes.push((revision, prefix));
    }

    pub fn put(&self, key: impl Into<Arc<str>>, value: Bytes) {
        self.pending.lock().writes.insert(key.into(), Some(value));
    }

    pub fn delete(&self, key: impl Into<Arc<str>>) {
        self.pending.lock().writes.insert(key.into(), None);
    }

    /// Moves `owner` from the `old` terms to the `new`. A term in both is not written.
    pub fn reindex(&self, owner: &str, old: &[Term], new: &[Term]) {
        for term in old.iter().filter(|term| !new.contains(term)) {
            self.delete(term.key_for(owner));
        }
        for term in new.iter().filter(|term| !old.contains(term)) {
            self.put(term.key_for(owner), Bytes::new());
        }
    }

    /// Sets `Change::is_echo` on this transaction's write of `key`.
    pub fn mark_echo(&self, key: impl Into<Arc<str>>) {
        self.pending.lock().echo = Some(key.into());
    }

    /// Lets it commit on a disk that is nearly full, as one that only deletes always may.
    pub fn mark_as_deletion(&self) {
        self.pending.lock().leads_to_deletion = true;
    }

    /// Makes the commit fail with `Fenced` unless the lease still holds.
    pub fn fence(&self, lease: &Lease) {
        self.pending.lock().lease = Some(lease.clone());
    }

    /// About how many bytes it would write.
    pub fn weight(&self) -> usize {
        self.pending.lock().weight()
    }

    /// Returns once the writes are durable. Once polled, it goes ahead even if it is dropped.
    /// With nothing to write it checks only what was presumed. It leaves the transaction empty.
    pub async fn commit(&self) -> Result<Committed> {
        if self.pending.lock().writes.is_empty() {
            self.confirm().await?;
        }
        let pending = {
            let mut pending = self.pending.lock();
            let empty = PendingCommit::new(pending.base.clone(), pending.lease.clone());
            std::mem::replace(&mut *pending, empty)
        };
        if pending.writes.is_empty() {
            return Ok(Committed::default());
        }
        // Checked here, so that one bad write cannot fail its whole group.
        let oversized = |(key, value): (&Arc<str>, &Option<Bytes>)| {
            key.len() > LONGEST_KEY
                || value
                    .as_ref()
                    .is_some_and(|value| value.len() > LONGEST_VALUE)
        };
        if pending.writes.iter().any(oversized) {
            return Err(Error::Unavailable(format!(
                "it takes no key over {LONGEST_KEY} bytes and no value over {LONGEST_VALUE}"
            )));
        }
        self.snapshot.committer.commit(pending).await
    }
}

fn uncommitted(key: &Arc<str>, value: &Option<Bytes>) -> Option<Entry> {
    Some(Entry {
        key: key.clone(),
        value: value.clone()?,
        revision: 0,
    })
}
