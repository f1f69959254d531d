//! Optimistic transactions: whatever one read is a precondition of its commit.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{
    entry::{Entry, LONGEST_KEY, LONGEST_VALUE, Revision, Span},
    error::{Error, Result},
    group::{Committed, Proposal},
    index::{Owners, Term},
    lease::Lease,
    memory::Recall,
    snapshot::Snapshot,
};

/// Reads see the transaction's own writes, which have revision 0 until they commit.
pub struct Transaction {
    snapshot: Snapshot,
    proposal: Mutex<Proposal>,
}

impl Transaction {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        let proposal = Mutex::new(Proposal::new(snapshot.pin.clone(), None));
        Self { snapshot, proposal }
    }

    /// For reads that are not preconditions. They do not see this transaction's writes.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub async fn get(&self, key: &str) -> Result<Option<Entry>> {
        {
            let proposal = self.proposal.lock();
            if let Some((key, value)) = proposal.writes.get_key_value(key) {
                return Ok(uncommitted(key, value));
            }
            if let Some(entry) = proposal.read_keys.get(key) {
                return Ok(entry.clone());
            }
        }
        let entry = self.snapshot.get(key).await?;
        let key = entry
            .as_ref()
            .map_or_else(|| key.into(), |entry| entry.key.clone());
        self.proposal.lock().read_keys.insert(key, entry.clone());
        Ok(entry)
    }

    /// Like `get`, for a key that is most likely absent. Unless memory knows it, that is presumed, and
    /// checked with the commit or by `confirm`: if it is there after all, they fail with `Conflict`.
    pub async fn get_presuming_absence(&self, key: &str) -> Result<Option<Entry>> {
        let recall = self.snapshot.memory.get(&self.snapshot.pin, key)?;
        {
            let mut proposal = self.proposal.lock();
            let is_new =
                !proposal.writes.contains_key(key) && !proposal.read_keys.contains_key(key);
            if is_new && matches!(recall, Recall::Ask(_)) {
                let key = Arc::<str>::from(key);
                proposal.read_keys.insert(key.clone(), None);
                proposal.presumed.push(key);
            }
        }
        self.get(key).await
    }

    /// Checks what was presumed, for a transaction that will not be committed.
    pub async fn confirm(&self) -> Result<()> {
        let presumed = std::mem::take(&mut self.proposal.lock().presumed);
        for key in presumed {
            if self.snapshot.get(&key).await?.is_some() {
                return Err(Error::Conflict { on: key });
            }
        }
        Ok(())
    }

    /// Names what lies under a resident prefix, so that what was derived from it can be used again while
    /// the name stays the same. Any later change under the prefix fails the commit. `None` if there is no
    /// such name just now, and the keys must be read.
    pub fn stamp(&self, prefix: &str) -> Option<Revision> {
        let (prefix, stamp) = self.snapshot.memory.stamp(&self.snapshot.pin, prefix)?;
        let mut proposal = self.proposal.lock();
        let span = Span::whole(prefix.clone());
        if span.of(&proposal.writes).next().is_some() {
            return None;
        }
        proposal.read_prefixes.insert(prefix);
        Some(stamp)
    }

    /// The first `limit` keys under `prefix`. Any later change under it fails the commit.
    pub async fn scan(&self, prefix: &str, limit: usize) -> Result<Vec<Entry>> {
        self.scan_span(Span::whole(prefix), limit).await
    }

    /// The keys of up to `limit` owners that are indexed under `prefix`.
    pub async fn lookup(&self, prefix: &Term, limit: usize) -> Result<Vec<String>> {
        let mut owners = Owners::up_to(limit);
        let mut span = Span::whole(prefix.as_str());
        loop {
            let asked = owners.missing();
            let entries = self.scan_span(span.clone(), asked).await?;
            owners.extend(&entries);
            if entries.len() < asked || owners.missing() == 0 {
                return Ok(owners.found);
            }
            span.after = entries.last().map(|entry| entry.key.clone());
        }
    }

    async fn scan_span(&self, mut span: Span, limit: usize) -> Result<Vec<Entry>> {
        let own: BTreeMap<_, _> = {
            let mut proposal = self.proposal.lock();
            proposal.read_prefixes.insert(span.prefix.clone());
            span.of(&proposal.writes)
                .map(|(key, value)| (key.clone(), uncommitted(key, value)))
                .collect()
        };
        let mut entries = Vec::new();
        loop {
            let page = self
                .snapshot
                .page(span.clone(), limit - entries.len())
                .await?;
            span.after = page.entries.last().map(|entry| entry.key.clone());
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

    pub fn put(&self, key: impl Into<Arc<str>>, value: Bytes) {
        self.proposal.lock().writes.insert(key.into(), Some(value));
    }

    pub fn delete(&self, key: impl Into<Arc<str>>) {
        self.proposal.lock().writes.insert(key.into(), None);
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
        self.proposal.lock().echo = Some(key.into());
    }

    /// Makes the commit fail with `Fenced` unless the lease still holds.
    pub fn fence(&self, lease: &Lease) {
        self.proposal.lock().lease = Some(lease.clone());
    }

    /// Returns once the writes are durable. Once polled, it goes ahead even if it is dropped.
    /// With nothing to write it checks only what was presumed. It leaves the transaction empty.
    pub async fn commit(&self) -> Result<Committed> {
        if self.proposal.lock().writes.is_empty() {
            self.confirm().await?;
        }
        let proposal = {
            let mut proposal = self.proposal.lock();
            let empty = Proposal::new(proposal.base.clone(), proposal.lease.clone());
            std::mem::replace(&mut *proposal, empty)
        };
        if proposal.writes.is_empty() {
            return Ok(Committed::default());
        }
        // Checked here, so that one bad write cannot fail its whole group.
        let oversized = |(key, value): (&Arc<str>, &Option<Bytes>)| {
            key.len() > LONGEST_KEY
                || value
                    .as_ref()
                    .is_some_and(|value| value.len() > LONGEST_VALUE)
        };
        if proposal.writes.iter().any(oversized) {
            return Err(Error::Unavailable(format!(
                "it takes no key over {LONGEST_KEY} bytes and no value over {LONGEST_VALUE}"
            )));
        }
        self.snapshot.committer.commit(proposal).await
    }
}

fn uncommitted(key: &Arc<str>, value: &Option<Bytes>) -> Option<Entry> {
    Some(Entry {
        key: key.clone(),
        value: value.clone()?,
        revision: 0,
    })
}
