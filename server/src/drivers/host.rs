//! What a driver may ask of the process that it runs in.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::driver::Result;

/// Keeps records for a driver that has no server to keep them, and runs its work between calls.
#[async_trait]
pub trait Host: Send + Sync {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>>;

    async fn keys_under(&self, prefix: &str) -> Result<Vec<String>>;

    /// Durable and sealed when it returns. `None` removes the record. It fails once the lease is lost.
    async fn save(&self, key: &str, record: Option<&[u8]>) -> Result<()>;

    /// How long no other process will take over, unless the lease is renewed.
    fn time_left(&self) -> Duration;

    /// Cancelled at a shutdown, which then waits a few seconds for what was spawned.
    fn shutdown(&self) -> &CancellationToken;

    /// Runs `work`, and drops it when the lease is lost.
    fn spawn(&self, work: BoxFuture<'static, ()>);
}
