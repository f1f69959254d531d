//! Multi-version concurrency control (MVCC): recent changes, open snapshots, watches and the read cache.
//!
//! A backend shows only the newest values, and sled shows them before they are durable. The
//! history knows what each recent change replaced, so it turns such reads into snapshot reads.
//! One lock covers all of it, and is never held across I/O.

mod history;
mod preloaded;
mod snapshots;
mod watch;

use std::{convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};

pub(crate) use self::snapshots::{ReaderKind, SnapshotRef};
pub use self::watch::Watch;
use self::{history::History, preloaded::Preloaded, snapshots::OpenSnapshots, watch::Watchers};
use crate::{
    entry::{Change, Entry, KeyRange, OVERHEAD, Page, Revision},
    error::{Error, Result},
    options::Options,
};

pub(crate) struct Mvcc {
    resident_prefixes: Vec<String>,
    pub history_bytes: usize,
    snapshot_bytes: usize,
    state: Mutex<State>,
}

struct State {
    history: History,
    snapshots: OpenSnapshots,
    watchers: Watchers,
    /// The newest value, or absence, of keys that are not in the history.
    cache: Cache<Arc<str>, Option<Entry>, ByWeight>,
    preloaded: Preloaded,
    /// Rises when changes leave the history other than by age.
    reset_count: u64,
    closed: bool,
}

/// Taken before a backend read, to tell afterwards whether the history covers all of that time.
#[derive(Clone, Copy)]
pub(crate) struct ReadStart {
    head: Revision,
    reset_count: u64,
}

pub(crate) enum Lookup<T> {
    Hit(T),
    /// Read the backend, and bring the result back with this marker.
    Miss(ReadStart),
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Arc<str>, Option<Entry>> for ByWeight {
    fn weight(&self, key: &Arc<str>, entry: &Option<Entry>) -> u64 {
        entry.as_ref().map_or(OVERHEAD + key.len(), Entry::weight) as u64
    }
}

impl Mvcc {
    pub fn new(options: &Options) -> Self {
        let state = State {
            history: History::starting_at(0),
            snapshots: OpenSnapshots::default(),
            watchers: Watchers::default(),
            cache: Cache::with_weighter(options.cache_bytes as u64, ByWeight),
            preloaded: Preloaded::default(),
            reset_count: 0,
            closed: false,
        };
        Self {
            resident_prefixes: options.resident_prefixes.clone(),
            history_bytes: options.history_bytes,
            snapshot_bytes: options.snapshot_bytes,
            state: Mutex::new(state),
        }
    }

    pub fn preloaded_ranges(&self) -> impl Iterator<Item = KeyRange> {
        self.resident_prefixes
            .iter()
            .map(|prefix| KeyRange::whole(prefix.as_str()))
    }

    /// Starts afresh at `head`, given the preloaded entries as of then and the changes that led
    /// there. Open snapshots and watches end.
    pub fn reset(&self, head: Revision, preloaded: Vec<Entry>, recent: &[Arc<Change>]) {
        let mut state = self.state.lock();
        state.history = History::starting_at(
            recent
                .first()
                .map_or(head, |first| first.revision.saturating_sub(1)),
        );
        recent
            .iter()
            .for_each(|change| state.history.stage(change.clone()));
        state.history.mark_durable();
        state.snapshots = OpenSnapshots::default();
        state.watchers.end_all(&Error::TooOld);
        state.cache.clear();
        state.preloaded = Preloaded::new(&self.resident_prefixes, head, preloaded);
        state.reset_count += 1;
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.watchers.end_all(&Error::closed());
    }

    pub fn head(&self) -> Revision {
        self.state.lock().history.head()
    }

    /// The first of `keys` and `prefixes` that has changed since a transaction's snapshot. If the snapshot
    /// has expired, all count as changed.
    pub fn first_changed<'a>(
        &self,
        at: &SnapshotRef,
        keys: impl Iterator<Item = &'a Arc<str>>,
        prefixes: impl Iterator<Item = &'a Arc<str>>,
    ) -> Option<&'a Arc<str>> {
        let state = self.state.lock();
        let Some(open) = state.snapshots.find(at) else {
            return keys.chain(prefixes).next();
        };
        let (history, since) = (&state.history, at.revision());
        let may_have_changed = |key: &&Arc<str>| !state.preloaded.is_unchanged_since(key, since);
        keys.filter(may_have_changed)
            .find(|key| open.touched.contains_key(*key) || history.key_changed(key, since))
            .or_else(|| {
                prefixes.filter(may_have_changed).find(|prefix| {
                    let range = KeyRange::whole(Arc::clone(prefix));
                    range.of(&open.touched).next().is_some() || history.range_changed(&range, since)
                })
            })
    }

    /// Records changes that the backend is about to apply, which hides them from readers.
    pub fn stage(&self, changes: &[Arc<Change>]) {
        self.stage_in(&mut self.state.lock(), changes);
    }

    /// Shows the staged changes, which are now durable, to readers and watches.
    pub fn publish(&self) {
        self.publish_in(&mut self.state.lock());
    }

    /// Publishes changes that are already durable, and returns the head. Those already known are
    /// skipped, and so are all of them if they would leave a gap.
    pub fn append(&self, changes: &[Arc<Change>]) -> Revision {
        let mut state = self.state.lock();
        let next = state.history.head() + 1;
        if let Ok(start) = changes.binary_search_by_key(&next, |change| change.revision) {
            self.stage_in(&mut state, &changes[start..]);
            self.publish_in(&mut state);
        }
        state.history.head()
    }

    fn stage_in(&self, state: &mut State, changes: &[Arc<Change>]) {
        // Making room first keeps even an oversized group until the next one comes.
        state.snapshots.trim(self.snapshot_bytes);
        while let Some(evicted) = state.history.evict(self.history_bytes) {
            state.snapshots.save_replaced(&evicted);
            state.watchers.end_slow_watches(&evicted);
        }
        for change in changes {
            state.cache.remove(&change.key);
            state.preloaded.stage(change);
            state.history.stage(change.clone());
        }
    }

    fn publish_in(&self, state: &mut State) {
        let head = state.history.head();
        state.history.mark_durable();
        for change in state.history.durable_after(head) {
            state.preloaded.publish(change);
            state.watchers.deliver(change);
        }
    }

    pub fn open_snapshot(&self, kind: ReaderKind) -> Result<SnapshotRef> {
        let state = &mut *self.state.lock();
        if state.closed {
            return Err(Error::closed());
        }
        Ok(state.snapshots.open_snapshot(state.history.head(), kind))
    }

    pub fn open_snapshot_at(&self, revision: Revision) -> Result<SnapshotRef> {
        let state = &mut *self.state.lock();
        state.require_history_after(revision)?;
        Ok(state
            .snapshots
            .open_snapshot(revision, ReaderKind::Snapshot))
    }

    pub fn watch(&self, prefix: &str, after: Revision) -> Result<Watch> {
        let state = &mut *self.state.lock();
        state.require_history_after(after)?;
        Ok(state
            .watchers
            .add(prefix, state.history.durable_after(after)))
    }

    /// The preloaded prefix that `key` lies under and its last change, unless that came after the snapshot.
    pub fn stamp(&self, at: &SnapshotRef, key: &str) -> Option<(Arc<str>, Revision)> {
        let state = self.state.lock();
        (state.preloaded.prefix_of(key))
            .filter(|(_, changed)| *changed <= at.revision())
            .cloned()
    }

    pub fn get(&self, at: &SnapshotRef, key: &str) -> Result<Lookup<Option<Entry>>> {
        let state = self.state.lock();
        state.get(at, key, || {
            if state.preloaded.holds(key) {
                Some(state.preloaded.entries.get(key).cloned())
            } else {
                state.cache.get(key).cloned()
            }
        })
    }

    /// Turns what the backend gave for `key` into its value at the snapshot.
    pub fn resolve_get(
        &self,
        at: &SnapshotRef,
        start: ReadStart,
        key: &Arc<str>,
        stored: Option<Entry>,
    ) -> Result<Lookup<Option<Entry>>> {
        let mut state = self.state.lock();
        if start.reset_count != state.reset_count {
            return Ok(Lookup::Miss(state.start()));
        }
        if state.history.oldest_revision() <= start.head && !state.history.contains(key) {
            state.cache.insert(key.clone(), stored.clone());
        }
        state.get(at, key, || Some(stored))
    }

    pub fn scan(
        &self,
        at: &SnapshotRef,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Lookup<SnapshotPage>> {
        let state = self.state.lock();
        if !state.preloaded.holds(&range.prefix) {
            return Ok(Lookup::Miss(state.start()));
        }
        let entries = range
            .of(&state.preloaded.entries)
            .map(|(_, entry)| Ok::<_, Infallible>(entry.clone()));
        let Ok(page) = Page::collect(entries, limit);
        state.page_at(at, range, page).map(Lookup::Hit)
    }

    /// Turns a page from the backend into the same run of keys at the snapshot.
    pub fn resolve_scan(
        &self,
        at: &SnapshotRef,
        start: ReadStart,
        range: &KeyRange,
        page: Page,
    ) -> Result<Lookup<SnapshotPage>> {
        let state = self.state.lock();
        if start.reset_count != state.reset_count {
            return Ok(Lookup::Miss(state.start()));
        }
        state.page_at(at, range, page).map(Lookup::Hit)
    }
}

/// A run of keys as of a snapshot. It can be empty though the range goes on.
pub(crate) struct SnapshotPage {
    pub entries: Vec<Entry>,
    /// Where the run ends, unless it reaches the end of the range.
    pub last: Option<Arc<str>>,
}

impl State {
    fn require_history_after(&self, revision: Revision) -> Result<()> {
        if self.closed {
            Err(Error::closed())
        } else if revision < self.history.oldest_revision() {
            Err(Error::TooOld)
        } else if revision > self.history.head() {
            Err(Error::TooNew)
        } else {
            Ok(())
        }
    }

    fn start(&self) -> ReadStart {
        ReadStart {
            head: self.history.head(),
            reset_count: self.reset_count,
        }
    }

    fn get(
        &self,
        at: &SnapshotRef,
        key: &str,
        newest: impl FnOnce() -> Option<Option<Entry>>,
    ) -> Result<Lookup<Option<Entry>>> {
        if let Some(saved) = self.snapshots.find(at).ok_or(Error::TooOld)?.saved.get(key) {
            return Ok(Lookup::Hit(Some(saved.clone())));
        }
        Ok(
            match self.history.value_at(key, at.revision()).or_else(newest) {
                // Had a newer value replaced one that the snapshot can see, that one would have been saved.
                Some(entry) => Lookup::Hit(entry.filter(|entry| entry.revision <= at.revision())),
                None => Lookup::Miss(self.start()),
            },
        )
    }

    fn page_at(&self, at: &SnapshotRef, range: &KeyRange, page: Page) -> Result<SnapshotPage> {
        let saved = &self.snapshots.find(at).ok_or(Error::TooOld)?.saved;
        let last = page
            .entries
            .last()
            .filter(|_| page.more)
            .map(|entry| entry.key.clone());
        let mut entries = page.entries;
        entries.extend(
            self.history
                .replaced(range, last.as_deref(), at.revision())
                .cloned(),
        );
        let saved = range
            .of(saved)
            .take_while(|(key, _)| last.as_ref().is_none_or(|last| *key <= last));
        entries.extend(saved.map(|(_, entry)| entry.clone()));
        entries.retain(|entry| entry.revision <= at.revision());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.dedup_by(|a, b| a.key == b.key);
        Ok(SnapshotPage { entries, last })
    }
}
