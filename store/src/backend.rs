//! The little that differs between sled and PostgreSQL.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    entry::{Entry, KeyRange, Page, Revision},
    error::Result,
    group::{Group, GroupOutcome},
    lease::Lease,
};

/// Keeps the newest value of each key, and feeds every change to the store's `Mvcc`.
///
/// Reads need not be snapshots. But by the time one returns, `Mvcc` must know of every change
/// that it could have seen, so that the change can be undone for an older snapshot.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>>;

    async fn scan(&self, range: KeyRange, limit: usize) -> Result<Page>;

    /// Returns once `Mvcc` holds every write that any replica had acknowledged before the call.
    async fn catch_up(&self) -> Result<()>;

    /// Validates the group while no other writer can run, makes its changes durable and publishes them.
    async fn write(&self, group: Group) -> Result<GroupOutcome>;

    fn health(&self) -> Result<()>;

    /// Returns when `check_writes` should next run.
    async fn write_check_due(&self);

    /// Finds out whether writes can commit, and recovers from a fault if it can. No write runs meanwhile.
    async fn check_writes(&self);

    /// Stops this replica if the index definitions change after that revision.
    fn require_indexes(&self, _revision: Option<Revision>) {}

    /// Moves what a write-ahead log holds into the store proper.
    async fn checkpoint(&self) -> Result<()> {
        Ok(())
    }

    async fn purge_replaced_values(&self) -> Result<()>;

    async fn lead(&self) -> Result<Lease>;

    async fn close(&self);
}
