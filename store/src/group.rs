//! Validates the transactions that share one sync: which commit, and with which revisions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use bytes::Bytes;

use crate::{
    entry::{Change, Entry, KeyRange, OVERHEAD, Revision},
    error::{Error, Result},
    lease::Lease,
    mvcc::{Mvcc, SnapshotRef},
};

/// What a transaction read and wants to write.
pub(crate) struct PendingCommit {
    /// The revision that it read at.
    pub base: SnapshotRef,
    pub read_keys: HashMap<Arc<str>, Option<Entry>>,
    /// Those of `read_keys` that were taken to be absent, without a look at the backend.
    pub presumed: Vec<Arc<str>>,
    pub read_prefixes: BTreeSet<Arc<str>>,
    /// Each counts as one of `read_prefixes` once the store is past its revision.
    pub late_prefixes: Vec<(Revision, Arc<str>)>,
    pub writes: BTreeMap<Arc<str>, Option<Bytes>>,
    pub echo: Option<Arc<str>>,
    pub lease: Option<Lease>,
    pub builds_index: bool,
    /// Whether it is a step towards deleting something, though it writes.
    pub leads_to_deletion: bool,
}

impl PendingCommit {
    pub fn new(base: SnapshotRef, lease: Option<Lease>) -> Self {
        Self {
            base,
            read_keys: HashMap::new(),
            presumed: Vec::new(),
            read_prefixes: BTreeSet::new(),
            late_prefixes: Vec::new(),
            writes: BTreeMap::new(),
            echo: None,
            lease,
            builds_index: false,
            leads_to_deletion: false,
        }
    }

    pub fn weight(&self) -> usize {
        let weigh = |(key, value): (&Arc<str>, &Option<Bytes>)| {
            OVERHEAD + key.len() + value.as_ref().map_or(0, Bytes::len)
        };
        self.writes.iter().map(weigh).sum()
    }

    /// Whether it is taken on a disk that is too full for other writes.
    pub fn frees_space(&self) -> bool {
        self.leads_to_deletion || self.writes.values().all(Option::is_none)
    }

    /// The first thing it read that has changed since, in the history or earlier in its group.
    fn stale_read(&self, mvcc: &Mvcc, group: &Written) -> Option<&Arc<str>> {
        let in_group = |prefix: &&Arc<str>| {
            KeyRange::whole(Arc::clone(prefix))
                .of(group)
                .next()
                .is_some()
        };
        mvcc.first_changed(&self.base, self.read_keys.keys(), self.read_prefixes.iter())
            .or_else(|| self.read_keys.keys().find(|key| group.contains_key(*key)))
            .or_else(|| self.read_prefixes.iter().find(in_group))
    }
}

/// The revisions that a transaction's writes were given.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// In key order.
    revisions: Vec<(Arc<str>, Revision)>,
}

impl Committed {
    /// `None` if the transaction did not write `key`, or deleted it when it was not there.
    pub fn revision_of(&self, key: &str) -> Option<Revision> {
        let position = self
            .revisions
            .binary_search_by(|(written, _)| (**written).cmp(key))
            .ok()?;
        self.revisions.get(position).map(|(_, revision)| *revision)
    }
}

/// The last change to each key within a group.
type Written = BTreeMap<Arc<str>, Arc<Change>>;

pub(crate) struct Group(pub Vec<PendingCommit>);

#[derive(Default)]
pub(crate) struct GroupOutcome {
    /// One for each transaction, in order.
    pub results: Vec<Result<Committed>>,
    /// In revision order.
    pub changes: Vec<Arc<Change>>,
    pub last_changes: Written,
}

impl Group {
    /// Keys that were presumed absent, or written without being read. The backend fetches these.
    pub fn unread_keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.iter().flat_map(|pending| {
            pending
                .writes
                .keys()
                .filter(|key| !pending.read_keys.contains_key(*key))
                .chain(&pending.presumed)
        })
    }

    /// `stored` holds those of `unread_keys` that exist. `epoch` is the lease's, if one is shared.
    pub fn validate(
        self,
        mvcc: &Mvcc,
        stored: &HashMap<Arc<str>, Entry>,
        epoch: Option<i64>,
    ) -> GroupOutcome {
        let head = mvcc.head();
        let mut group = GroupOutcome::default();
        for mut pending in self.0 {
            let newest = group.changes.last().map_or(head, |last| last.revision);
            let due = (pending.late_prefixes.drain(..)).filter(|(after, _)| *after < newest);
            pending.read_prefixes.extend(due.map(|(_, prefix)| prefix));
            let fenced = pending.lease.as_ref().is_some_and(|lease| {
                lease.check().is_err() || epoch.is_some_and(|epoch| epoch != lease.epoch)
            });
            let wrongly_presumed = || {
                pending
                    .presumed
                    .iter()
                    .find(|key| stored.contains_key(*key))
            };
            let stale = pending
                .stale_read(mvcc, &group.last_changes)
                .or_else(wrongly_presumed)
                .cloned();
            let outcome = match stale {
                _ if fenced => Err(Error::Fenced),
                Some(on) => Err(Error::Conflict { on }),
                None => Ok(group.accept(pending, head, stored)),
            };
            group.results.push(outcome);
        }
        group
    }
}

impl GroupOutcome {
    fn accept(
        &mut self,
        mut pending: PendingCommit,
        head: Revision,
        stored: &HashMap<Arc<str>, Entry>,
    ) -> Committed {
        let mut revisions = Vec::with_capacity(pending.writes.len());
        for (key, value) in pending.writes {
            let previous = match self.last_changes.get(&key) {
                Some(earlier) => earlier.entry(),
                None => pending
                    .read_keys
                    .remove(&key)
                    .unwrap_or_else(|| stored.get(&key).cloned()),
            };
            if value.is_none() && previous.is_none() {
                continue;
            }
            let revision = self.changes.last().map_or(head, |last| last.revision) + 1;
            let change = Arc::new(Change {
                key: key.clone(),
                revision,
                value,
                previous,
                is_echo: pending.echo.as_ref() == Some(&key),
            });
            self.last_changes.insert(key.clone(), change.clone());
            self.changes.push(change);
            revisions.push((key, revision));
        }
        Committed { revisions }
    }
}
