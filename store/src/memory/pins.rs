//! Lets a snapshot outlive the history, as a slow list or a backup does.
//!
//! When a change is forgotten, the value that it replaced is saved for the open snapshots that
//! can see it. So a snapshot costs at most one value for each key overwritten during its life,
//! and nothing for keys created since. For open transactions, the keys of forgotten changes are
//! kept too, so that a slow one is not starved by writes that it has nothing to do with.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::entry::{Change, Entry, OVERHEAD, Revision};

/// Keeps one revision readable for as long as a clone lives.
#[derive(Clone)]
pub(crate) struct Pin(Arc<Revision>);

impl Pin {
    pub fn revision(&self) -> Revision {
        *self.0
    }

    fn in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

pub(super) struct Pinned {
    pin: Pin,
    /// A second count of users, for those that are transactions.
    transactions: Pin,
    /// The values at the pin that the history has forgotten.
    pub saved: BTreeMap<Arc<str>, Entry>,
    /// The keys that forgotten changes touched after the pin, while a transaction was open.
    pub touched: BTreeMap<Arc<str>, ()>,
    weight: usize,
}

#[derive(Default)]
pub(super) struct Pins {
    /// In revision order.
    pinned: VecDeque<Pinned>,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Snapshot,
    Transaction,
}

impl Pinned {
    fn new(head: Revision) -> Self {
        Self {
            pin: Pin(Arc::new(head)),
            transactions: Pin(Arc::new(head)),
            saved: BTreeMap::new(),
            touched: BTreeMap::new(),
            weight: 0,
        }
    }

    fn share(&self, purpose: Purpose) -> Pin {
        match purpose {
            Purpose::Snapshot => self.pin.clone(),
            Purpose::Transaction => self.transactions.clone(),
        }
    }

    fn remember(&mut self, forgotten: &Change) {
        if let Some(previous) = forgotten
            .previous
            .as_ref()
            .filter(|previous| previous.revision <= self.pin.revision())
        {
            self.weight += previous.weight();
            self.saved.insert(previous.key.clone(), previous.clone());
        }
        if self.transactions.in_use() && self.touched.insert(forgotten.key.clone(), ()).is_none() {
            self.weight += OVERHEAD + forgotten.key.len();
        }
    }
}

impl Pins {
    pub fn pin(&mut self, head: Revision, purpose: Purpose) -> Pin {
        let newest = self
            .pinned
            .pop_back_if(|newest| newest.pin.revision() == head)
            .unwrap_or_else(|| Pinned::new(head));
        let pin = newest.share(purpose);
        self.pinned.push_back(newest);
        pin
    }

    /// `None` once the pin has expired.
    pub fn find(&self, pin: &Pin) -> Option<&Pinned> {
        let position = self
            .pinned
            .partition_point(|pinned| pinned.pin.revision() < pin.revision());
        self.pinned.get(position).filter(|pinned| {
            Arc::ptr_eq(&pinned.pin.0, &pin.0) || Arc::ptr_eq(&pinned.transactions.0, &pin.0)
        })
    }

    pub fn remember(&mut self, forgotten: &Change) {
        let older = self
            .pinned
            .iter_mut()
            .take_while(|pinned| pinned.pin.revision() < forgotten.revision);
        older.for_each(|pinned| pinned.remember(forgotten));
    }

    /// Drops unused pins, then expires the oldest until the saved values fit in `limit`.
    pub fn trim(&mut self, limit: usize) {
        self.pinned
            .retain(|pinned| pinned.pin.in_use() || pinned.transactions.in_use());
        let mut weight: usize = self.pinned.iter().map(|pinned| pinned.weight).sum();
        while let Some(expired) = self.pinned.pop_front_if(|_| weight > limit) {
            weight -= expired.weight;
        }
    }
}
