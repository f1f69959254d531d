//! Reads at one revision, however many writes follow.

use std::{convert::Infallible, sync::Arc};

use crate::{
    backend::Backend,
    committer::Committer,
    entry::{Entry, KeyRange, Page, Revision},
    error::Result,
    index::{Owners, Term},
    mvcc::{Lookup, Mvcc, SnapshotPage, SnapshotRef},
};

/// While it lives, the store keeps the values that later writes replace, up to
/// `Options::snapshot_bytes`. So drop it before a long wait. It keeps the store open, unless
/// `Store::close` is called.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) mvcc: Arc<Mvcc>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) at: SnapshotRef,
    /// The backend closes when the last of these is dropped, so a reader holds one too.
    pub(crate) committer: Committer,
}

impl Snapshot {
    pub fn revision(&self) -> Revision {
        self.at.revision()
    }

    pub async fn get(&self, key: &str) -> Result<Option<Entry>> {
        let mut lookup = self.mvcc.get(&self.at, key)?;
        loop {
            match lookup {
                Lookup::Hit(entry) => return Ok(entry),
                Lookup::Miss(start) => {
                    let key = Arc::<str>::from(key);
                    let stored = self.backend.get(key.clone()).await?;
                    lookup = self.mvcc.resolve_get(&self.at, start, &key, stored)?;
                }
            }
        }
    }

    /// The next keys under `prefix`, in order. A page may be shorter than `limit`, as it is also
    /// bounded in bytes. Only an empty page marks the end.
    pub async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let range = KeyRange {
            prefix: prefix.into(),
            after: after.map(Arc::from),
        };
        Ok(self.page(range, limit).await?.entries)
    }

    /// Reads a key space too large to hold at once.
    pub fn pages(&self, prefix: &str, after: Option<Arc<str>>) -> Pages {
        Pages {
            snapshot: self.clone(),
            range: KeyRange {
                prefix: prefix.into(),
                after,
            },
        }
    }

    /// The keys of up to `limit` owners that are indexed under `prefix`.
    pub async fn lookup(&self, prefix: &Term, limit: usize) -> Result<Vec<String>> {
        let mut owners = Owners::up_to(limit);
        let mut range = KeyRange::whole(prefix.as_str());
        loop {
            let page = self.page(range.clone(), owners.missing()).await?;
            owners.extend(&page.entries);
            if !page.more {
                return Ok(owners.found);
            }
            range.after = page.entries.last().map(|entry| entry.key.clone());
        }
    }

    /// A page that is empty only at the end of the range.
    pub(crate) async fn page(&self, mut range: KeyRange, limit: usize) -> Result<Page> {
        if limit == 0 {
            return Ok(Page::default());
        }
        let mut asked = limit;
        loop {
            let SnapshotPage { entries, last } = self.read_page(&range, asked).await?;
            if !entries.is_empty() || last.is_none() {
                let Ok(mut page) =
                    Page::collect(entries.into_iter().map(Ok::<_, Infallible>), limit);
                page.more |= last.is_some();
                return Ok(page);
            }
            // All of those keys were newer than the snapshot. Skip such runs in growing strides.
            range.after = last;
            asked = asked.saturating_mul(2);
        }
    }

    async fn read_page(&self, range: &KeyRange, limit: usize) -> Result<SnapshotPage> {
        let mut lookup = self.mvcc.scan(&self.at, range, limit)?;
        loop {
            match lookup {
                Lookup::Hit(page) => return Ok(page),
                Lookup::Miss(start) => {
                    let page = self.backend.scan(range.clone(), limit).await?;
                    lookup = self.mvcc.resolve_scan(&self.at, start, range, page)?;
                }
            }
        }
    }
}

/// The keys under one prefix, in order, a few at a time.
pub struct Pages {
    snapshot: Snapshot,
    range: KeyRange,
}

impl Pages {
    const LENGTH: usize = 512;

    /// `None` at the end, and never an empty page.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let page = self.snapshot.page(self.range.clone(), Self::LENGTH).await?;
        let Some(last) = page.entries.last() else {
            return Ok(None);
        };
        self.range.after = Some(last.key.clone());
        Ok(Some(page.entries))
    }
}
