//! The default backend: sled, in a folder of this process's own.

mod disk;
mod files;
mod layout;
mod loader;
mod pool;
mod space;
#[cfg(target_os = "linux")]
mod true_sync;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

pub(crate) use self::loader::Loader;
use self::{disk::Disk, pool::Pool};
use crate::{
    backend::Backend,
    entry::{Entry, KeyRange, Page},
    error::{Error, Result},
    group::{Group, GroupOutcome},
    lease::{Lease, Validity},
    mvcc::Mvcc,
};

const READER_THREADS: usize = 3;

pub(crate) struct SledBackend {
    disk: Arc<Disk>,
    readers: Pool,
    writer: Pool,
}

impl SledBackend {
    /// With no folder, the database is temporary.
    pub async fn open(folder: Option<PathBuf>, mvcc: Arc<Mvcc>) -> Result<Self> {
        let pool = |name, threads| {
            Pool::new(name, threads).map_err(|error| Error::Open(error.to_string()))
        };
        let backend = Self {
            disk: Arc::new(Disk::new(folder, mvcc)),
            readers: pool("sled-reader", READER_THREADS)?,
            writer: pool("sled-writer", 1)?,
        };
        backend
            .run(&backend.writer, Error::Open, Disk::start)
            .await?;
        Ok(backend)
    }

    /// Runs disk work off the async threads. `if_lost` names the failure if the work never ends.
    async fn run<T: Send + 'static>(
        &self,
        pool: &Pool,
        if_lost: fn(String) -> Error,
        work: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.disk.is_temporary() {
            return work(&self.disk);
        }
        let disk = self.disk.clone();
        pool.run(move || work(&disk))
            .await
            .map_err(|error| if_lost(error.to_string()))?
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl Fn(&sled::Tree) -> sled::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(&self.readers, Error::Unavailable, |disk| disk.read(read))
            .await
    }
}

#[async_trait]
impl Backend for SledBackend {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>> {
        self.read(move |tree| layout::get(tree, &key)).await
    }

    async fn scan(&self, range: KeyRange, limit: usize) -> Result<Page> {
        self.read(move |tree| layout::scan(tree, &range, limit))
            .await
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    async fn write(&self, group: Group) -> Result<GroupOutcome> {
        self.run(&self.writer, Error::OutcomeUnknown, |disk| {
            disk.write(group)
        })
        .await
    }

    fn health(&self) -> Result<()> {
        self.disk.health()
    }

    async fn write_check_due(&self) {
        // The disk holds the sender, so the wait cannot fail.
        let _ = self.disk.fault.subscribe().wait_for(Option::is_some).await;
    }

    async fn check_writes(&self) {
        if let Err(error) = self
            .run(&self.writer, Error::Unavailable, Disk::recover)
            .await
        {
            tracing::debug!(%error, "the store cannot take writes yet");
        }
    }

    async fn lead(&self) -> Result<Lease> {
        Ok(Lease::new(0, Validity::Unlimited))
    }

    async fn close(&self) {
        if let Err(error) = self
            .run(&self.writer, Error::Unavailable, Disk::close)
            .await
        {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}
