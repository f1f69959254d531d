//! Lets a snapshot outlive the history, as a slow list or a backup does.
//!
//! When a change is forgotten, the value that it replaced is saved for the open snapshots that
//! can see it. So a snapshot costs at most one value for each key overwritten during its life,
//! and nothing for keys created since.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::entry::{Change, Entry, Revision};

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

pub(super) type Saved = BTreeMap<Arc<str>, Entry>;

struct Pinned {
    pin: Pin,
    saved: Saved,
    weight: usize,
}

#[derive(Default)]
pub(super) struct Pins {
    /// In revision order.
    pinned: VecDeque<Pinned>,
}

impl Pins {
    pub fn pin(&mut self, head: Revision) -> Pin {
        if let Some(newest) = self
            .pinned
            .back()
            .filter(|newest| newest.pin.revision() == head)
        {
            return newest.pin.clone();
        }
        let pin = Pin(Arc::new(head));
        self.pinned.push_back(Pinned {
            pin: pin.clone(),
            saved: Saved::new(),
            weight: 0,
        });
        pin
    }

    /// `None` once the pin has expired.
    pub fn saved_for(&self, pin: &Pin) -> Option<&Saved> {
        let position = self
            .pinned
            .partition_point(|pinned| pinned.pin.revision() < pin.revision());
        let pinned = self.pinned.get(position)?;
        Arc::ptr_eq(&pinned.pin.0, &pin.0).then_some(&pinned.saved)
    }

    pub fn save_previous(&mut self, forgotten: &Change) {
        let Some(previous) = &forgotten.previous else {
            return;
        };
        let older = self
            .pinned
            .iter_mut()
            .take_while(|pinned| pinned.pin.revision() < forgotten.revision);
        for pinned in older.filter(|pinned| previous.revision <= pinned.pin.revision()) {
            pinned.weight += previous.weight();
            pinned.saved.insert(previous.key.clone(), previous.clone());
        }
    }

    /// Drops unused pins, then expires the oldest until the saved values fit in `limit`.
    pub fn trim(&mut self, limit: usize) {
        self.pinned.retain(|pinned| pinned.pin.in_use());
        let mut weight: usize = self.pinned.iter().map(|pinned| pinned.weight).sum();
        while let Some(expired) = self.pinned.pop_front_if(|_| weight > limit) {
            weight -= expired.weight;
        }
    }
}
