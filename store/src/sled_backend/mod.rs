//! The default backend: sled, in a folder of this process's own.

mod disk;
mod files;
mod layout;
mod loader;
mod space;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use tokio::sync::Semaphore;

use self::disk::Disk;
pub(crate) use self::loader::Loader;
use crate::{
    backend::Backend,
    entry::{Entry, Page, Span},
    error::{Error, Result},
    group::{Group, Verdict},
    lease::{Lease, Tenure},
    memory::Memory,
};

/// sled holds readers back while it applies a batch. Without a limit, each would take a thread.
const READER_THREADS: usize = 4;

pub(crate) struct SledBackend {
    disk: Arc<Disk>,
    readers: Semaphore,
}

impl SledBackend {
    /// With no folder, the database is temporary.
    pub async fn open(folder: Option<PathBuf>, memory: Arc<Memory>) -> Result<Self> {
        let backend = Self {
            disk: Arc::new(Disk::new(folder, memory)),
            readers: Semaphore::new(READER_THREADS),
        };
        backend.run(Error::Open, Disk::start).await?;
        Ok(backend)
    }

    /// Runs disk work off the async threads. `if_lost` names the failure if the work never ends.
    async fn run<T: Send + 'static>(
        &self,
        if_lost: fn(String) -> Error,
        work: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.disk.is_temporary() {
            return work(&self.disk);
        }
        let disk = self.disk.clone();
        tokio::task::spawn_blocking(move || work(&disk))
            .await
            .map_err(|error| if_lost(error.to_string()))?
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl Fn(&sled::Tree) -> sled::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.readers.acquire().await;
        self.run(Error::Unavailable, |disk| disk.read(read)).await
    }
}

#[async_trait]
impl Backend for SledBackend {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>> {
        self.read(move |tree| layout::get(tree, &key)).await
    }

    async fn scan(&self, span: Span, limit: usize) -> Result<Page> {
        self.read(move |tree| layout::scan(tree, &span, limit))
            .await
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    async fn write(&self, group: Group) -> Result<Verdict> {
        self.run(Error::OutcomeUnknown, |disk| disk.write(group))
            .await
    }

    fn health(&self) -> Result<()> {
        self.disk.health()
    }

    async fn broken(&self) {
        // The disk holds the sender, so the wait cannot fail.
        let _ = self.disk.fault.subscribe().wait_for(Option::is_some).await;
    }

    async fn mend(&self) {
        if let Err(error) = self.run(Error::Unavailable, Disk::mend).await {
            tracing::debug!(%error, "the store cannot take writes yet");
        }
    }

    async fn lead(&self) -> Result<Lease> {
        Ok(Lease::new(0, Tenure::Unlimited))
    }

    async fn close(&self) {
        if let Err(error) = self.run(Error::Unavailable, Disk::close).await {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}
