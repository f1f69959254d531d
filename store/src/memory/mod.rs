//! What the store knows without asking its backend.
//!
//! A backend shows only the newest values, and sled shows them before they are durable. The
//! history knows what each recent change replaced, so it turns such reads into snapshot reads.
//! One lock covers all of it, and is never held across I/O.

mod history;
mod pins;
mod resident;
mod watch;

use std::{convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};

pub(crate) use self::pins::{Pin, Purpose};
pub use self::watch::Watch;
use self::{history::History, pins::Pins, resident::Resident, watch::Watchers};
use crate::{
    entry::{Change, Entry, OVERHEAD, Page, Revision, Span},
    error::{Error, Result},
    options::Options,
};

pub(crate) struct Memory {
    resident_prefixes: Vec<String>,
    pub history_bytes: usize,
    snapshot_bytes: usize,
    state: Mutex<State>,
}

struct State {
    history: History,
    pins: Pins,
    watchers: Watchers,
    /// The newest value, or absence, of keys that are not in the history.
    cache: Cache<Arc<str>, Option<Entry>, ByWeight>,
    resident: Resident,
    /// Rises when changes leave the history other than by age.
    generation: u64,
    closed: bool,
}

/// Taken before a backend read, to tell afterwards whether the history covers all of that time.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    head: Revision,
    generation: u64,
}

pub(crate) enum Recall<T> {
    Known(T),
    /// Read the backend, and bring the result back with this ticket.
    Ask(Ticket),
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Arc<str>, Option<Entry>> for ByWeight {
    fn weight(&self, key: &Arc<str>, entry: &Option<Entry>) -> u64 {
        entry.as_ref().map_or(OVERHEAD + key.len(), Entry::weight) as u64
    }
}

impl Memory {
    pub fn new(options: &Options) -> Self {
        let state = State {
            history: History::starting_at(0),
            pins: Pins::default(),
            watchers: Watchers::default(),
            cache: Cache::with_weighter(options.cache_bytes as u64, ByWeight),
            resident: Resident::default(),
            generation: 0,
            closed: false,
        };
        Self {
            resident_prefixes: options.resident_prefixes.clone(),
            history_bytes: options.history_bytes,
            snapshot_bytes: options.snapshot_bytes,
            state: Mutex::new(state),
        }
    }

    pub fn resident_spans(&self) -> impl Iterator<Item = Span> {
        self.resident_prefixes
            .iter()
            .map(|prefix| Span::whole(prefix.as_str()))
    }

    /// Starts afresh at `head`, given the resident entries as of then and the changes that led
    /// there. Open snapshots and watches end.
    pub fn reset(&self, head: Revision, resident: Vec<Entry>, recent: &[Arc<Change>]) {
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
        state.pins = Pins::default();
        state.watchers.end_all(&Error::TooOld);
        state.cache.clear();
        state.resident = Resident::new(&self.resident_prefixes, head, resident);
        state.generation += 1;
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.watchers.end_all(&Error::closed());
    }

    pub fn head(&self) -> Revision {
        self.state.lock().history.head()
    }

    /// The first of `keys` and `prefixes` that has changed since a transaction's pin. If the pin
    /// has expired, all count as changed.
    pub fn first_changed<'a>(
        &self,
        pin: &Pin,
        keys: impl Iterator<Item = &'a Arc<str>>,
        prefixes: impl Iterator<Item = &'a Arc<str>>,
    ) -> Option<&'a Arc<str>> {
        let state = self.state.lock();
        let Some(pinned) = state.pins.find(pin) else {
            return keys.chain(prefixes).next();
        };
        let (history, since) = (&state.history, pin.revision());
        let may_have_changed = |key: &&Arc<str>| !state.resident.is_as_at(key, since);
        keys.filter(may_have_changed)
            .find(|key| pinned.touched.contains_key(*key) || history.key_changed(key, since))
            .or_else(|| {
                prefixes.filter(may_have_changed).find(|prefix| {
                    let span = Span::whole(Arc::clone(prefix));
                    span.of(&pinned.touched).next().is_some() || history.span_changed(&span, since)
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

    /// Forgets the staged changes, which the backend no longer shows.
    pub fn discard_staged(&self) {
        let mut state = self.state.lock();
        state.history.discard_staged();
        state.generation += 1;
    }

    fn stage_in(&self, state: &mut State, changes: &[Arc<Change>]) {
        // Making room first keeps even an oversized group until the next one comes.
        state.pins.trim(self.snapshot_bytes);
        while let Some(forgotten) = state.history.evict(self.history_bytes) {
            state.pins.remember(&forgotten);
            state.watchers.cut_off_laggards(&forgotten);
        }
        for change in changes {
            state.cache.remove(&change.key);
            state.resident.stage(change);
            state.history.stage(change.clone());
        }
    }

    fn publish_in(&self, state: &mut State) {
        let head = state.history.head();
        state.history.mark_durable();
        for change in state.history.durable_after(head) {
            state.resident.publish(change);
            state.watchers.deliver(change);
        }
    }

    pub fn pin(&self, purpose: Purpose) -> Result<Pin> {
        let state = &mut *self.state.lock();
        if state.closed {
            return Err(Error::closed());
        }
        Ok(state.pins.pin(state.history.head(), purpose))
    }

    pub fn watch(&self, prefix: &str, after: Revision) -> Result<Watch> {
        let state = &mut *self.state.lock();
        if state.closed {
            Err(Error::closed())
        } else if after < state.history.floor() {
            Err(Error::TooOld)
        } else if after > state.history.head() {
            Err(Error::TooNew)
        } else {
            Ok(state
                .watchers
                .add(prefix, state.history.durable_after(after)))
        }
    }

    /// The resident prefix that `key` lies under and its last change, unless that came after the pin.
    pub fn stamp(&self, pin: &Pin, key: &str) -> Option<(Arc<str>, Revision)> {
        let state = self.state.lock();
        let space = state.resident.space_of(key);
        space
            .filter(|(_, changed)| *changed <= pin.revision())
            .cloned()
    }

    pub fn get(&self, pin: &Pin, key: &str) -> Result<Recall<Option<Entry>>> {
        let state = self.state.lock();
        state.get(pin, key, || {
            if state.resident.holds(key) {
                Some(state.resident.entries.get(key).cloned())
            } else {
                state.cache.get(key).cloned()
            }
        })
    }

    /// Turns what the backend gave for `key` into its value at the pin.
    pub fn resolve_get(
        &self,
        pin: &Pin,
        ticket: Ticket,
        key: &Arc<str>,
        stored: Option<Entry>,
    ) -> Result<Recall<Option<Entry>>> {
        let mut state = self.state.lock();
        if ticket.generation != state.generation {
            return Ok(Recall::Ask(state.ticket()));
        }
        if state.history.floor() <= ticket.head && !state.history.knows(key) {
            state.cache.insert(key.clone(), stored.clone());
        }
        state.get(pin, key, || Some(stored))
    }

    pub fn scan(&self, pin: &Pin, span: &Span, limit: usize) -> Result<Recall<Rewound>> {
        let state = self.state.lock();
        if !state.resident.holds(&span.prefix) {
            return Ok(Recall::Ask(state.ticket()));
        }
        let entries = span
            .of(&state.resident.entries)
            .map(|(_, entry)| Ok::<_, Infallible>(entry.clone()));
        let Ok(page) = Page::collect(entries, limit);
        state.rewind(pin, span, page).map(Recall::Known)
    }

    /// Turns a page from the backend into the same stretch of keys at the pin.
    pub fn resolve_scan(
        &self,
        pin: &Pin,
        ticket: Ticket,
        span: &Span,
        page: Page,
    ) -> Result<Recall<Rewound>> {
        let state = self.state.lock();
        if ticket.generation != state.generation {
            return Ok(Recall::Ask(state.ticket()));
        }
        state.rewind(pin, span, page).map(Recall::Known)
    }
}

/// A stretch of keys as of a snapshot. It can be empty though the span goes on.
pub(crate) struct Rewound {
    pub entries: Vec<Entry>,
    /// Where the stretch ends, unless it reaches the end of the span.
    pub last: Option<Arc<str>>,
}

impl State {
    fn ticket(&self) -> Ticket {
        Ticket {
            head: self.history.head(),
            generation: self.generation,
        }
    }

    fn get(
        &self,
        pin: &Pin,
        key: &str,
        newest: impl FnOnce() -> Option<Option<Entry>>,
    ) -> Result<Recall<Option<Entry>>> {
        if let Some(saved) = self.pins.find(pin).ok_or(Error::TooOld)?.saved.get(key) {
            return Ok(Recall::Known(Some(saved.clone())));
        }
        Ok(
            match self.history.value_at(key, pin.revision()).or_else(newest) {
                // Had a newer value replaced one that the pin can see, that one would have been saved.
                Some(entry) => {
                    Recall::Known(entry.filter(|entry| entry.revision <= pin.revision()))
                }
                None => Recall::Ask(self.ticket()),
            },
        )
    }

    fn rewind(&self, pin: &Pin, span: &Span, page: Page) -> Result<Rewound> {
        let saved = &self.pins.find(pin).ok_or(Error::TooOld)?.saved;
        let last = page
            .entries
            .last()
            .filter(|_| page.more)
            .map(|entry| entry.key.clone());
        let mut entries = page.entries;
        entries.extend(
            self.history
                .replaced(span, last.as_deref(), pin.revision())
                .cloned(),
        );
        let saved = span
            .of(saved)
            .take_while(|(key, _)| last.as_ref().is_none_or(|last| *key <= last));
        entries.extend(saved.map(|(_, entry)| entry.clone()));
        entries.retain(|entry| entry.revision <= pin.revision());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.dedup_by(|a, b| a.key == b.key);
        Ok(Rewound { entries, last })
    }
}
