//! Watches: the store's changes, as one caller and one pair of selectors see them.

use std::sync::Arc;

use sutler_store::{Change, Entry, Revision};

use super::{
    changes::Changes, handle::Registry, list::Listing, query::Query, visibility::Visibility,
};
use crate::{
    core::{access::Actor, objects::PublicJson, share::work},
    support::error::Result,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    Added,
    Modified,
    Deleted,
}

impl ChangeType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

pub struct Watcher {
    registry: Registry,
    actor: Actor,
    query: Query,
    /// The objects that are still to be given as `Added`, before any change.
    existing: Option<Listing>,
    changes: Changes,
    /// Taken from `changes`, and not yet given.
    pending: Vec<Arc<Change>>,
}

impl Registry {
    /// Watches the changes after `revision`, or with none, starts with every object as `Added`.
    pub async fn watch(
        &self,
        actor: &Actor,
        query: Query,
        revision: Option<Revision>,
    ) -> Result<Watcher> {
        let (existing, after) = match revision {
            Some(revision) => (None, revision),
            None => {
                let listing = self.list(actor, query.clone(), None, None).await?;
                let revision = listing.revision();
                (Some(listing), revision)
            }
        };
        let reader = match Visibility::of(self, actor, query.kind).await? {
            Visibility::AsReader(actor, readers) => Some((actor, readers)),
            Visibility::Everything | Visibility::Filtered(_) => None,
        };
        let changes = Changes::after(self, after, &query, reader).await?;
        Ok(Watcher {
            registry: self.clone(),
            actor: actor.clone(),
            query,
            existing,
            changes,
            pending: Vec::new(),
        })
    }
}

impl Watcher {
    /// The next changes, at least one. Cancel-safe. Fails with the store's `TooOld` once the caller has fallen behind.
    pub async fn next(&mut self) -> Result<Vec<(ChangeType, PublicJson)>> {
        if let Some(listing) = &mut self.existing {
            let objects = listing.next().await?;
            if !objects.is_empty() {
                return Ok(objects
                    .into_iter()
                    .map(|object| (ChangeType::Added, object))
                    .collect());
            }
            self.existing = None;
        }
        let mut seen = Vec::new();
        while seen.is_empty() {
            if self.pending.is_empty() {
                work::pause();
                self.pending = self.changes.next().await?;
            }
            work::proceed().await;
            let visibility = Visibility::of(&self.registry, &self.actor, self.query.kind).await?;
            for change in std::mem::take(&mut self.pending) {
                seen.extend(self.as_seen(&change, &visibility)?);
            }
        }
        Ok(seen)
    }

    /// A revision from which a new watch would miss nothing. `None` while changes are waiting.
    pub async fn bookmark(&mut self) -> Option<Revision> {
        if self.existing.is_some() || !self.pending.is_empty() {
            return None;
        }
        self.changes.bookmark().await
    }

    fn as_seen(
        &self,
        change: &Change,
        visibility: &Visibility,
    ) -> Result<Option<(ChangeType, PublicJson)>> {
        let look = |entry: Option<&Entry>| -> Result<_> {
            let Some(entry) = entry else { return Ok(None) };
            let object = PublicJson {
                revision: Some(change.revision),
                ..self.registry.codec().public(entry)?
            };
            Ok(visibility.shows(&entry.key, &object)?.then_some(object))
        };
        let (before, after) = (
            look(change.previous.as_ref())?,
            look(change.entry().as_ref())?,
        );
        let selected = |object: &Option<PublicJson>| {
            object
                .as_ref()
                .map_or(Ok(false), |it| self.query.matches(it))
        };
        Ok(match (selected(&before)?, selected(&after)?) {
            (false, true) => after.map(|object| (ChangeType::Added, object)),
            (true, true) => after.map(|object| (ChangeType::Modified, object)),
            (true, false) => before.map(|object| (ChangeType::Deleted, object)),
            (false, false) => None,
        })
    }
}
