//! The little that differs between sled and PostgreSQL.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    entry::{Entry, Page, Span},
    error::Result,
    group::{Group, Verdict},
    lease::Lease,
};

/// Keeps the newest value of each key, and feeds every change to the store's `Memory`.
///
/// Reads need not be snapshots. But by the time one returns, `Memory` must know of every change
/// that it could have seen, so that the change can be undone for an older snapshot.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>>;

    async fn scan(&self, span: Span, limit: usize) -> Result<Page>;

    /// Returns once `Memory` holds every write that any replica had acknowledged before the call.
    async fn catch_up(&self) -> Result<()>;

    /// Judges the group while no other writer can run, makes its changes durable and publishes them.
    async fn write(&self, group: Group) -> Result<Verdict>;

    fn health(&self) -> Result<()>;

    /// Returns once there is a fault for `mend`. Never, for a backend that mends itself.
    async fn broken(&self) {
        std::future::pending().await
    }

    /// Tries to end the fault that `health` reports.
    async fn mend(&self) {}

    async fn lead(&self) -> Result<Lease>;

    async fn close(&self);
}
