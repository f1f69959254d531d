//! The small, hot key spaces that are held whole in memory.

use std::{collections::BTreeMap, sync::Arc};

use crate::entry::{Change, Entry, Revision};

#[derive(Default)]
pub(super) struct Preloaded {
    /// Every key under a preloaded prefix, as of the history's head.
    pub entries: BTreeMap<Arc<str>, Entry>,
    /// Each prefix, with a revision after which nothing under it has changed or been staged.
    prefixes: Vec<(Arc<str>, Revision)>,
}

impl Preloaded {
    pub fn new(prefixes: &[String], head: Revision, entries: Vec<Entry>) -> Self {
        Self {
            entries: (entries.into_iter())
                .map(|entry| (entry.key.clone(), entry))
                .collect(),
            prefixes: (prefixes.iter())
                .map(|prefix| (prefix.as_str().into(), head))
                .collect(),
        }
    }

    /// The prefix that `key` lies under, and its last change.
    pub fn prefix_of(&self, key: &str) -> Option<&(Arc<str>, Revision)> {
        self.prefixes
            .iter()
            .find(|(prefix, _)| key.starts_with(&**prefix))
    }

    pub fn holds(&self, key: &str) -> bool {
        self.prefix_of(key).is_some()
    }

    /// Whether `key` is preloaded and surely as it was at `revision`, so that the history need not be asked.
    pub fn is_unchanged_since(&self, key: &str, revision: Revision) -> bool {
        self.prefix_of(key)
            .is_some_and(|(_, changed)| *changed <= revision)
    }

    pub fn stage(&mut self, change: &Change) {
        for (prefix, changed) in &mut self.prefixes {
            if change.key.starts_with(&**prefix) {
                *changed = change.revision;
            }
        }
    }

    pub fn publish(&mut self, change: &Change) {
        if self.holds(&change.key) {
            match change.entry() {
                Some(entry) => self.entries.insert(change.key.clone(), entry),
                None => self.entries.remove(&change.key),
            };
        }
    }
}
