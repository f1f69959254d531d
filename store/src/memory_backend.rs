//! A backend that keeps nothing on disk and uses no thread, so that a simulation is quick and repeatable.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    backend::Backend,
    entry::{Entry, KeyRange, Page},
    error::Result,
    group::{Group, GroupOutcome},
    lease::{Lease, Validity},
    mvcc::Mvcc,
};

pub(crate) struct MemoryBackend {
    mvcc: Arc<Mvcc>,
    entries: Mutex<BTreeMap<Arc<str>, Entry>>,
}

impl MemoryBackend {
    pub fn new(mvcc: Arc<Mvcc>) -> Self {
        mvcc.reset(1, Vec::new(), &[]);
        Self {
            mvcc,
            entries: Mutex::default(),
        }
    }
}

#[async_trait]
impl Backend for MemoryBackend {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>> {
        Ok(self.entries.lock().get(&key).cloned())
    }

    async fn scan(&self, range: KeyRange, limit: usize) -> Result<Page> {
        let entries = self.entries.lock();
        Page::collect(range.of(&entries).map(|(_, it)| Ok(it.clone())), limit)
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    async fn write(&self, group: Group) -> Result<GroupOutcome> {
        let mut entries = self.entries.lock();
        let stored = (group.unread_keys())
            .filter_map(|key| Some((key.clone(), entries.get(key)?.clone())))
            .collect();
        let outcome = group.validate(&self.mvcc, &stored, None);
        if !outcome.changes.is_empty() {
            self.mvcc.append(&outcome.changes);
        }
        for change in &outcome.changes {
            match change.entry() {
                Some(entry) => entries.insert(change.key.clone(), entry),
                None => entries.remove(&change.key),
            };
        }
        Ok(outcome)
    }

    fn health(&self) -> Result<()> {
        Ok(())
    }

    async fn write_check_due(&self) {
        std::future::pending().await
    }

    async fn check_writes(&self) {}

    async fn purge_replaced_values(&self) -> Result<()> {
        Ok(())
    }

    async fn lead(&self) -> Result<Lease> {
        Ok(Lease::new(0, Validity::Unlimited))
    }

    async fn close(&self) {}
}
