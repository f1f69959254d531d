//! Reads at one revision, however many writes follow.

use std::{convert::Infallible, sync::Arc};

use crate::{
    backend::Backend,
    committer::Committer,
    entry::{Entry, Page, Revision, Span},
    error::Result,
    index::{Owners, Term},
    memory::{Memory, Pin, Recall, Rewound},
};

/// While it lives, the store keeps the values that later writes replace, up to
/// `Options::snapshot_bytes`. So drop it before a long wait. It keeps the store open, unless
/// `Store::close` is called.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) memory: Arc<Memory>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) pin: Pin,
    /// The backend closes when the last of these is dropped, so a reader holds one too.
    pub(crate) committer: Committer,
}

impl Snapshot {
    pub fn revision(&self) -> Revision {
        self.pin.revision()
    }

    pub async fn get(&self, key: &str) -> Result<Option<Entry>> {
        let mut recall = self.memory.get(&self.pin, key)?;
        loop {
            match recall {
                Recall::Known(entry) => return Ok(entry),
                Recall::Ask(ticket) => {
                    let key = Arc::<str>::from(key);
                    let stored = self.backend.get(key.clone()).await?;
                    recall = self.memory.resolve_get(&self.pin, ticket, &key, stored)?;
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
        let span = Span {
            prefix: prefix.into(),
            after: after.map(Arc::from),
        };
        Ok(self.page(span, limit).await?.entries)
    }

    /// Reads a key space too large to hold at once.
    pub fn pages(&self, prefix: &str, after: Option<Arc<str>>) -> Pages {
        Pages {
            snapshot: self.clone(),
            span: Span {
                prefix: prefix.into(),
                after,
            },
        }
    }

    /// The keys of up to `limit` owners that are indexed under `prefix`.
    pub async fn lookup(&self, prefix: &Term, limit: usize) -> Result<Vec<String>> {
        let mut owners = Owners::up_to(limit);
        let mut span = Span::whole(prefix.as_str());
        loop {
            let page = self.page(span.clone(), owners.missing()).await?;
            owners.extend(&page.entries);
            if !page.more {
                return Ok(owners.found);
            }
            span.after = page.entries.last().map(|entry| entry.key.clone());
        }
    }

    /// A page that is empty only at the end of the span.
    pub(crate) async fn page(&self, mut span: Span, limit: usize) -> Result<Page> {
        if limit == 0 {
            return Ok(Page::default());
        }
        let mut asked = limit;
        loop {
            let Rewound { entries, last } = self.stretch(&span, asked).await?;
            if !entries.is_empty() || last.is_none() {
                let Ok(mut page) =
                    Page::collect(entries.into_iter().map(Ok::<_, Infallible>), limit);
                page.more |= last.is_some();
                return Ok(page);
            }
            // All of those keys were newer than the snapshot. Skip such runs in growing strides.
            span.after = last;
            asked = asked.saturating_mul(2);
        }
    }

    async fn stretch(&self, span: &Span, limit: usize) -> Result<Rewound> {
        let mut recall = self.memory.scan(&self.pin, span, limit)?;
        loop {
            match recall {
                Recall::Known(rewound) => return Ok(rewound),
                Recall::Ask(ticket) => {
                    let page = self.backend.scan(span.clone(), limit).await?;
                    recall = self.memory.resolve_scan(&self.pin, ticket, span, page)?;
                }
            }
        }
    }
}

/// The keys under one prefix, in order, a few at a time.
pub struct Pages {
    snapshot: Snapshot,
    span: Span,
}

impl Pages {
    const LENGTH: usize = 512;

    /// `None` at the end, and never an empty page.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let page = self.snapshot.page(self.span.clone(), Self::LENGTH).await?;
        let Some(last) = page.entries.last() else {
            return Ok(None);
        };
        self.span.after = Some(last.key.clone());
        Ok(Some(page.entries))
    }
}
