//! The most recent changes, by revision and by key.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::entry::{Change, Entry, KeyRange, Revision};

type Changes = VecDeque<Arc<Change>>;

/// Holds every change after `oldest_revision`. Those after `head` are staged: not yet durable.
pub(super) struct History {
    oldest_revision: Revision,
    head: Revision,
    log: Changes,
    by_key: BTreeMap<Arc<str>, Changes>,
    weight: usize,
}

impl History {
    pub fn starting_at(head: Revision) -> Self {
        Self {
            oldest_revision: head,
            head,
            log: Changes::new(),
            by_key: BTreeMap::new(),
            weight: 0,
        }
    }

    pub fn head(&self) -> Revision {
        self.head
    }

    pub fn oldest_revision(&self) -> Revision {
        self.oldest_revision
    }

    pub fn key_changed(&self, key: &str, since: Revision) -> bool {
        self.by_key
            .get(key)
            .is_some_and(|changes| any_after(changes, since))
    }

    pub fn range_changed(&self, range: &KeyRange, since: Revision) -> bool {
        range
            .of(&self.by_key)
            .any(|(_, changes)| any_after(changes, since))
    }

    pub fn contains(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    /// The oldest value of `key` that was still there at `revision` or came later.
    /// The outer `None` means that the history does not know the key.
    pub fn value_at(&self, key: &str, revision: Revision) -> Option<Option<Entry>> {
        let changes = self.by_key.get(key)?;
        match first_after(changes, revision) {
            Some(change) => Some(change.previous.clone()),
            None => changes.back().map(|change| change.entry()),
        }
    }

    /// For each key of the range that changed after `revision`, what that change replaced.
    pub fn replaced<'a>(
        &'a self,
        range: &'a KeyRange,
        last: Option<&'a str>,
        revision: Revision,
    ) -> impl Iterator<Item = &'a Entry> {
        range
            .of(&self.by_key)
            .take_while(move |(key, _)| last.is_none_or(|last| &***key <= last))
            .filter_map(move |(_, changes)| first_after(changes, revision)?.previous.as_ref())
    }

    pub fn durable_after(&self, revision: Revision) -> impl Iterator<Item = &Arc<Change>> {
        let start = self
            .log
            .partition_point(|change| change.revision <= revision);
        self.log
            .range(start..)
            .take_while(|change| change.revision <= self.head)
    }

    pub fn stage(&mut self, change: Arc<Change>) {
        self.weight += change.weight();
        let changes = self.by_key.entry(change.key.clone()).or_default();
        changes.push_back(change.clone());
        self.log.push_back(change);
    }

    pub fn mark_durable(&mut self) {
        self.head = self.log.back().map_or(self.head, |change| change.revision);
    }

    /// Forgets the oldest durable change, if the history weighs more than `limit`.
    pub fn evict(&mut self, limit: usize) -> Option<Arc<Change>> {
        let change = self
            .log
            .pop_front_if(|change| self.weight > limit && change.revision <= self.head)?;
        self.oldest_revision = change.revision;
        self.unindex(&change);
        Some(change)
    }

    fn unindex(&mut self, change: &Change) {
        self.weight -= change.weight();
        if let Some(changes) = self.by_key.get_mut(&change.key) {
            changes.pop_front();
            if changes.is_empty() {
                self.by_key.remove(&change.key);
            }
        }
    }
}

fn any_after(changes: &Changes, revision: Revision) -> bool {
    changes
        .back()
        .is_some_and(|change| change.revision > revision)
}

fn first_after(changes: &Changes, revision: Revision) -> Option<&Arc<Change>> {
    changes.get(changes.partition_point(|change| change.revision <= revision))
}
