//! The store's changes for one watch: all those under its prefix, or only the stretches that may concern it.

use std::sync::Arc;

use sutler_store::{Change, Revision, Store, Watch};

use super::{
    handle::Registry,
    query::Query,
    watch_index::{Reader, Subscription},
};
use crate::support::error::Result;

pub(super) struct Changes {
    store: Store,
    prefix: String,
    /// `None` while it sleeps on its subscription.
    open: Option<Watch>,
    /// While it sleeps, every change up to here has been given.
    given: Revision,
    subscription: Option<Subscription>,
}

impl Changes {
    pub async fn after(
        registry: &Registry,
        revision: Revision,
        query: &Query,
        reader: Option<Reader>,
    ) -> Result<Self> {
        let reader = reader.filter(|_| query.kind.is_namespaced() && query.namespace.is_empty());
        let subscription = match reader.is_some() || query.selects_within_prefix() {
            true => Some(registry.subscribe(query, reader).await?),
            false => None,
        };
        Ok(Self {
            store: registry.store().clone(),
            prefix: query.prefix.clone(),
            open: Some(registry.store().watch(&query.prefix, revision).await?),
            given: revision,
            subscription,
        })
    }

    /// At least one change. Cancel-safe.
    pub async fn next(&mut self) -> Result<Vec<Arc<Change>>> {
        loop {
            match (&mut self.open, &self.subscription) {
                (Some(open), None) => return Ok(open.next().await?),
                (Some(open), Some(subscription)) => {
                    subscription.reset();
                    let head = self.store.head();
                    let changes = open.try_next()?;
                    if open.is_idle() {
                        self.given = changes.last().map_or(head, |it| it.revision.max(head));
                        self.open = None;
                    }
                    if !changes.is_empty() {
                        return Ok(changes);
                    }
                }
                (None, subscription) => {
                    if let Some(subscription) = subscription {
                        self.given = self.given.max(subscription.first_change().await - 1);
                    }
                    self.open = Some(self.store.watch(&self.prefix, self.given).await?);
                }
            }
        }
    }

    /// A revision from which a new watch would miss nothing. `None` while changes are waiting.
    pub async fn bookmark(&self) -> Option<Revision> {
        // Read first: a change up to here is then in the queue, or has been given.
        let head = self.store.head();
        match &self.open {
            Some(open) => open.is_idle().then_some(head),
            None => self.subscription.as_ref()?.quiet_until().await,
        }
    }
}
