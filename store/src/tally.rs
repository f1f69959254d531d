//! Counts of keys that cost nothing to read, and that a commit can depend on without conflicts.
//!
//! A stored counter would make all who change it conflict. A tally is kept in memory instead: one scan, and a watch
//! from there on. Each written key takes a revision, so a count can have grown by no more than the revisions since.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use tokio::sync::Mutex;

use crate::{
    entry::Revision,
    error::{Error, Result},
    mvcc::Watch,
    snapshot::Snapshot,
    transaction::Transaction,
};

/// Counts the keys under some prefixes by their values, which should be few.
pub struct Tally {
    prefixes: Vec<Arc<str>>,
    is_counted: Box<dyn Fn(&str) -> bool + Send + Sync>,
    following: Mutex<Option<Following>>,
}

struct Following {
    watches: Vec<Watch>,
    /// A count can be negative while the first scan is under way.
    counts: Counts,
}

#[derive(Clone, Default)]
struct Counts(HashMap<Bytes, i64>);

impl Counts {
    fn add(&mut self, value: &[u8], by: i64) {
        match self.0.get_mut(value) {
            Some(count) if *count + by != 0 => *count += by,
            Some(_) => drop(self.0.remove(value)),
            None => drop(self.0.insert(Bytes::copy_from_slice(value), by)),
        }
    }

    fn replace(&mut self, old: Option<&Bytes>, new: Option<&Bytes>) {
        old.into_iter().for_each(|value| self.add(value, -1));
        new.into_iter().for_each(|value| self.add(value, 1));
    }
}

/// A tally at one moment.
pub struct Counted {
    /// Each value, and how many keys have it.
    pub by_value: Vec<(Bytes, u64)>,
    /// It holds every change up to here.
    revision: Revision,
}

impl Tally {
    /// Of the keys under `prefixes`, it counts those that `is_counted` accepts.
    pub fn new(
        mut prefixes: Vec<String>,
        is_counted: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        prefixes.sort_unstable();
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
        Self {
            prefixes: prefixes.into_iter().map(Arc::from).collect(),
            is_counted: Box::new(is_counted),
            following: Mutex::default(),
        }
    }

    /// With the transaction's own writes, and no older than its snapshot. It is no precondition by itself.
    pub async fn count(&self, transaction: &Transaction) -> Result<Counted> {
        let snapshot = transaction.snapshot();
        let (mut counts, revision) = self.committed(snapshot).await?;
        for prefix in &self.prefixes {
            for (key, value) in transaction.writes_under(prefix) {
                if (self.is_counted)(&key) {
                    let old = snapshot.get(&key).await?;
                    counts.replace(old.as_ref().map(|it| &it.value), value.as_ref());
                }
            }
        }
        let by_value = counts.0.into_iter();
        let by_value = by_value.filter_map(|(value, count)| Some((value, count.try_into().ok()?)));
        Ok(Counted {
            by_value: by_value.collect(),
            revision,
        })
    }

    /// Fails the commit if others may by then have written more than `room` of these keys since they were counted.
    pub fn require_room(&self, transaction: &Transaction, counted: &Counted, room: u64) {
        for prefix in &self.prefixes {
            transaction.depend_after(counted.revision.saturating_add(room), prefix.clone());
        }
    }

    async fn committed(&self, snapshot: &Snapshot) -> Result<(Counts, Revision)> {
        let mut held = self.following.lock().await;
        // Read first: every change up to here is then in a watch's queue.
        let revision = snapshot.mvcc.head();
        let mut kept = held.take();
        if let Some(following) = &mut kept {
            match self.catch_up(following) {
                Err(Error::TooOld) => kept = None,
                caught_up => caught_up?,
            }
        }
        let following = match kept {
            Some(following) => following,
            None => self.scan(snapshot).await?,
        };
        Ok((held.insert(following).counts.clone(), revision))
    }

    async fn scan(&self, snapshot: &Snapshot) -> Result<Following> {
        let watch = |prefix: &Arc<str>| snapshot.mvcc.watch(prefix, snapshot.revision());
        let mut following = Following {
            watches: self.prefixes.iter().map(watch).collect::<Result<_>>()?,
            counts: Counts::default(),
        };
        for prefix in &self.prefixes {
            let mut pages = snapshot.pages(prefix, None);
            while let Some(page) = pages.next().await? {
                for entry in page.iter().filter(|it| (self.is_counted)(&it.key)) {
                    following.counts.add(&entry.value, 1);
                }
                self.catch_up(&mut following)?;
            }
        }
        self.catch_up(&mut following)?;
        Ok(following)
    }

    fn catch_up(&self, following: &mut Following) -> Result<()> {
        for watch in &mut following.watches {
            while !watch.is_idle() {
                for change in watch.try_next()? {
                    if (self.is_counted)(&change.key) {
                        let old = change.previous.as_ref().map(|it| &it.value);
                        following.counts.replace(old, change.value.as_ref());
                    }
                }
            }
        }
        Ok(())
    }
}
