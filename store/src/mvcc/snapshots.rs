//! Lets a snapshot outlive the history, as a slow list or a backup does.
//!
//! When a change is evicted, the value that it replaced is saved for the open snapshots that
//! can see it. So a snapshot costs at most one value for each key overwritten during its life,
//! and nothing for keys created since. For open transactions, the keys of evicted changes are
//! kept too, so that a slow one is not starved by writes that it has nothing to do with.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::entry::{Change, Entry, OVERHEAD, Revision};

/// Keeps one revision readable for as long as a clone lives.
#[derive(Clone)]
pub(crate) struct SnapshotRef(Arc<Revision>);

impl SnapshotRef {
    pub fn revision(&self) -> Revision {
        *self.0
    }

    fn in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

pub(super) struct OpenSnapshot {
    readers: SnapshotRef,
    /// A second count of users, for those that are transactions.
    transactions: SnapshotRef,
    /// The values at the snapshot that the history has evicted.
    pub saved: BTreeMap<Arc<str>, Entry>,
    /// The keys that evicted changes touched after the snapshot, while a transaction was open.
    pub touched: BTreeMap<Arc<str>, ()>,
    weight: usize,
}

#[derive(Default)]
pub(super) struct OpenSnapshots {
    by_revision: VecDeque<OpenSnapshot>,
}

#[derive(Clone, Copy)]
pub(crate) enum ReaderKind {
    Snapshot,
    Transaction,
}

impl OpenSnapshot {
    fn new(head: Revision) -> Self {
        Self {
            readers: SnapshotRef(Arc::new(head)),
            transactions: SnapshotRef(Arc::new(head)),
            saved: BTreeMap::new(),
            touched: BTreeMap::new(),
            weight: 0,
        }
    }

    fn share(&self, kind: ReaderKind) -> SnapshotRef {
        match kind {
            ReaderKind::Snapshot => self.readers.clone(),
            ReaderKind::Transaction => self.transactions.clone(),
        }
    }

    fn save_replaced(&mut self, evicted: &Change) {
        if let Some(previous) = evicted
            .previous
            .as_ref()
            .filter(|previous| previous.revision <= self.readers.revision())
        {
            self.weight += previous.weight();
            self.saved.insert(previous.key.clone(), previous.clone());
        }
        if self.transactions.in_use() && self.touched.insert(evicted.key.clone(), ()).is_none() {
            self.weight += OVERHEAD + evicted.key.len();
        }
    }
}

impl OpenSnapshots {
    /// The history must still hold every change after `revision`.
    pub fn open_snapshot(&mut self, revision: Revision, kind: ReaderKind) -> SnapshotRef {
        let found =
            (self.by_revision).binary_search_by_key(&revision, |open| open.readers.revision());
        let position = found.unwrap_or_else(|position| {
            self.by_revision
                .insert(position, OpenSnapshot::new(revision));
            position
        });
        self.by_revision[position].share(kind)
    }

    /// `None` once the snapshot has expired.
    pub fn find(&self, at: &SnapshotRef) -> Option<&OpenSnapshot> {
        let position = self
            .by_revision
            .partition_point(|open| open.readers.revision() < at.revision());
        self.by_revision.get(position).filter(|open| {
            Arc::ptr_eq(&open.readers.0, &at.0) || Arc::ptr_eq(&open.transactions.0, &at.0)
        })
    }

    pub fn save_replaced(&mut self, evicted: &Change) {
        let older = self
            .by_revision
            .iter_mut()
            .take_while(|open| open.readers.revision() < evicted.revision);
        older.for_each(|open| open.save_replaced(evicted));
    }

    /// Drops unused snapshots, then expires the oldest until the saved values fit in `limit`.
    pub fn trim(&mut self, limit: usize) {
        self.by_revision
            .retain(|open| open.readers.in_use() || open.transactions.in_use());
        let mut weight: usize = self.by_revision.iter().map(|open| open.weight).sum();
        while let Some(expired) = self.by_revision.pop_front_if(|_| weight > limit) {
            weight -= expired.weight;
        }
    }
}
