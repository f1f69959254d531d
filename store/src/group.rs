//! Judges the transactions that share one sync: which commit, and with which revisions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use bytes::Bytes;

use crate::{
    entry::{Change, Entry, OVERHEAD, Revision, Span},
    error::{Error, Result},
    lease::Lease,
    memory::{Memory, Pin},
};

/// What a transaction read and wants to write.
pub(crate) struct Proposal {
    /// The revision that it read at.
    pub base: Pin,
    pub read_keys: HashMap<Arc<str>, Option<Entry>>,
    /// Those of `read_keys` that were taken to be absent, without a look at the backend.
    pub presumed: Vec<Arc<str>>,
    pub read_prefixes: BTreeSet<Arc<str>>,
    pub writes: BTreeMap<Arc<str>, Option<Bytes>>,
    pub echo: Option<Arc<str>>,
    pub lease: Option<Lease>,
}

impl Proposal {
    pub fn new(base: Pin, lease: Option<Lease>) -> Self {
        Self {
            base,
            read_keys: HashMap::new(),
            presumed: Vec::new(),
            read_prefixes: BTreeSet::new(),
            writes: BTreeMap::new(),
            echo: None,
            lease,
        }
    }

    pub fn weight(&self) -> usize {
        let weigh = |(key, value): (&Arc<str>, &Option<Bytes>)| {
            OVERHEAD + key.len() + value.as_ref().map_or(0, Bytes::len)
        };
        self.writes.iter().map(weigh).sum()
    }

    /// The first thing it read that has changed since, in the history or earlier in its group.
    fn stale_read(&self, memory: &Memory, group: &Written) -> Option<&Arc<str>> {
        let in_group =
            |prefix: &&Arc<str>| Span::whole(Arc::clone(prefix)).of(group).next().is_some();
        memory
            .first_changed(&self.base, self.read_keys.keys(), self.read_prefixes.iter())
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

pub(crate) struct Group(pub Vec<Proposal>);

#[derive(Default)]
pub(crate) struct Verdict {
    /// One for each proposal, in order.
    pub outcomes: Vec<Result<Committed>>,
    /// In revision order.
    pub changes: Vec<Arc<Change>>,
    pub last_changes: Written,
}

impl Group {
    /// Keys that were presumed absent, or written without being read. The backend fetches these.
    pub fn unread_keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.iter().flat_map(|proposal| {
            proposal
                .writes
                .keys()
                .filter(|key| !proposal.read_keys.contains_key(*key))
                .chain(&proposal.presumed)
        })
    }

    /// `stored` holds those of `unread_keys` that exist. `epoch` is the lease's, if one is shared.
    pub fn judge(
        self,
        memory: &Memory,
        stored: &HashMap<Arc<str>, Entry>,
        epoch: Option<i64>,
    ) -> Verdict {
        let head = memory.head();
        let mut verdict = Verdict::default();
        for proposal in self.0 {
            let fenced = proposal.lease.as_ref().is_some_and(|lease| {
                lease.check().is_err() || epoch.is_some_and(|epoch| epoch != lease.epoch)
            });
            let wrongly_presumed = || {
                proposal
                    .presumed
                    .iter()
                    .find(|key| stored.contains_key(*key))
            };
            let stale = proposal
                .stale_read(memory, &verdict.last_changes)
                .or_else(wrongly_presumed)
                .cloned();
            let outcome = match stale {
                _ if fenced => Err(Error::Fenced),
                Some(on) => Err(Error::Conflict { on }),
                None => Ok(verdict.accept(proposal, head, stored)),
            };
            verdict.outcomes.push(outcome);
        }
        verdict
    }
}

impl Verdict {
    fn accept(
        &mut self,
        mut proposal: Proposal,
        head: Revision,
        stored: &HashMap<Arc<str>, Entry>,
    ) -> Committed {
        let mut revisions = Vec::with_capacity(proposal.writes.len());
        for (key, value) in proposal.writes {
            let previous = match self.last_changes.get(&key) {
                Some(earlier) => earlier.entry(),
                None => proposal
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
                is_echo: proposal.echo.as_ref() == Some(&key),
            });
            self.last_changes.insert(key.clone(), change.clone());
            self.changes.push(change);
            revisions.push((key, revision));
        }
        Committed { revisions }
    }
}
