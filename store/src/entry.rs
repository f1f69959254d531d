//! What the store holds, and what changes it.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use bytes::Bytes;

/// A place in the store's one order of writes. Every written key gets its own.
pub type Revision = u64;

/// Roughly what the collections around one key cost, so that byte limits also bound counts.
pub(crate) const OVERHEAD: usize = 256;

/// Within what PostgreSQL can index.
pub(crate) const LONGEST_KEY: usize = 2048;
/// Bounds what reading one record of a backup can allocate.
pub(crate) const LONGEST_VALUE: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: Arc<str>,
    pub value: Bytes,
    pub revision: Revision,
}

impl Entry {
    pub(crate) fn weight(&self) -> usize {
        OVERHEAD + self.key.len() + self.value.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: Arc<str>,
    pub revision: Revision,
    /// `None` when the key was deleted.
    pub value: Option<Bytes>,
    /// `None` when the key was created.
    pub previous: Option<Entry>,
    /// Its writer needs no telling of it. A hint, which other replicas do not get.
    pub is_echo: bool,
}

impl Change {
    /// The key as this change left it.
    pub fn entry(&self) -> Option<Entry> {
        Some(Entry {
            key: self.key.clone(),
            value: self.value.clone()?,
            revision: self.revision,
        })
    }

    pub(crate) fn weight(&self) -> usize {
        let previous = self.previous.as_ref().map_or(0, |entry| entry.value.len());
        OVERHEAD + self.key.len() + self.value.as_ref().map_or(0, Bytes::len) + previous
    }
}

/// The keys that start with `prefix` and sort after `after`.
#[derive(Clone, Debug)]
pub(crate) struct KeyRange {
    pub prefix: Arc<str>,
    pub after: Option<Arc<str>>,
}

impl KeyRange {
    pub fn whole(prefix: impl Into<Arc<str>>) -> Self {
        Self {
            prefix: prefix.into(),
            after: None,
        }
    }

    pub fn start(&self) -> Bound<&str> {
        match &self.after {
            Some(after) if *after >= self.prefix => Bound::Excluded(after),
            _ => Bound::Included(&self.prefix),
        }
    }

    /// Sorts after every key with the prefix, because UTF-8 never holds the byte 0xFF.
    pub fn end(&self) -> Vec<u8> {
        [self.prefix.as_bytes(), &[0xFF]].concat()
    }

    /// Moves past `page` and adds it to `gathered`. Returns whether the range goes on.
    pub fn advance(&mut self, page: Page, gathered: &mut Vec<Entry>) -> bool {
        self.after = page.entries.last().map(|entry| entry.key.clone());
        gathered.extend(page.entries);
        page.more
    }

    pub fn of<'a, V>(
        &'a self,
        map: &'a BTreeMap<Arc<str>, V>,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a V)> {
        map.range::<str, _>((self.start(), Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(&*self.prefix))
    }
}

/// The first entries of a range, in key order.
#[derive(Default)]
pub(crate) struct Page {
    pub entries: Vec<Entry>,
    /// Whether the range may go on after the last entry.
    pub more: bool,
}

impl Page {
    /// A page ends with the entry that takes it past this size.
    pub const BYTES: usize = 1 << 20;

    pub fn collect<E>(
        source: impl Iterator<Item = Result<Entry, E>>,
        limit: usize,
    ) -> Result<Self, E> {
        let mut page = Self::default();
        let mut bytes = 0;
        for entry in source {
            let entry = entry?;
            bytes += entry.weight();
            page.entries.push(entry);
            if page.entries.len() >= limit || bytes >= Self::BYTES {
                page.more = true;
                break;
            }
        }
        Ok(page)
    }
}
