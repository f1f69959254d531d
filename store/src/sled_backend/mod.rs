//! The default backend: sled behind a write-ahead log, in a folder of this process's own.
//! `docs/reference/storage.md` describes the files.

mod block;
mod checkpoint;
mod checksums;
mod contents;
mod dictionary;
mod disk;
mod files;
mod format_1;
mod frame;
mod inspection;
mod loader;
mod log;
mod pool;
mod progress;
mod scan;
mod space;
mod tail;
mod totals;
mod tree;
#[cfg(target_os = "linux")]
mod true_sync;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    time::Duration,
};

use async_trait::async_trait;

pub use self::inspection::Inspection;
use self::{
    checkpoint::CHECKPOINT_BYTES,
    disk::{Disk, classify},
    loader::Loader,
    pool::Pool,
};
use crate::{
    backend::Backend,
    entry::{Entry, KeyRange, Page, Revision},
    error::{Error, Result},
    group::{Group, GroupOutcome},
    lease::{Lease, Validity},
    mvcc::Mvcc,
    options::SledLimits,
};

const READER_THREADS: usize = 3;
const CHECKPOINT_TICK: Duration = Duration::from_secs(1);

pub(crate) struct SledBackend {
    disk: Arc<Disk>,
    readers: Pool,
    writer: Pool,
    /// Wakes the thread that makes checkpoints, which ends when this is dropped.
    checkpoint_due: SyncSender<()>,
}

impl SledBackend {
    pub async fn open(folder: PathBuf, mvcc: Arc<Mvcc>, limits: SledLimits) -> Result<Self> {
        let cannot_start = |error: io::Error| Error::Open(error.to_string());
        let writer = Pool::new("sled-writer", 1).map_err(cannot_start)?;
        let disk = writer.run(move || Disk::start(folder, mvcc, limits)).await;
        let disk = Arc::new(disk.map_err(|error| Error::Open(error.to_string()))??);
        let ((checkpoint_due, due), weak) = (mpsc::sync_channel(1), Arc::downgrade(&disk));
        let thread = std::thread::Builder::new().name("sled-checkpoint".to_owned());
        (thread.spawn(move || make_checkpoints(&weak, &due))).map_err(cannot_start)?;
        Ok(Self {
            disk,
            readers: Pool::new("sled-reader", READER_THREADS).map_err(cannot_start)?,
            writer,
            checkpoint_due,
        })
    }

    /// Runs disk work off the async threads. `if_lost` names the failure if the work never ends.
    async fn run<T: Send + 'static>(
        &self,
        pool: &Pool,
        if_lost: fn(String) -> Error,
        work: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let disk = self.disk.clone();
        pool.run(move || work(&disk))
            .await
            .map_err(|error| if_lost(error.to_string()))?
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl Fn(&Disk) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let read = move |disk: &Disk| {
            let outcome = read(disk).or_else(|error| match error.kind() {
                io::ErrorKind::InvalidData => Err(error),
                // A checkpoint that fails takes sled's reads with it, until it has closed sled.
                _ => {
                    drop(disk.checkpoints.lock());
                    read(disk)
                }
            });
            outcome.map_err(classify)
        };
        self.run(&self.readers, Error::Unavailable, read).await
    }
}

fn make_checkpoints(disk: &Weak<Disk>, due: &Receiver<()>) {
    while due.recv_timeout(CHECKPOINT_TICK) != Err(RecvTimeoutError::Disconnected)
        && let Some(disk) = disk.upgrade()
    {
        if let Err(error) = disk.checkpoint_if_due() {
            disk.report(&Err(classify(error)));
        }
    }
}

#[async_trait]
impl Backend for SledBackend {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>> {
        match self.disk.contents.get_in_memory(&key) {
            Some(entry) => Ok(entry),
            None => self.read(move |disk| disk.contents.get(&key)).await,
        }
    }

    async fn scan(&self, range: KeyRange, limit: usize) -> Result<Page> {
        match self.disk.contents.scan_in_memory(&range, limit) {
            Some(page) => page.map_err(classify),
            None => {
                self.read(move |disk| disk.contents.scan(&range, limit))
                    .await
            }
        }
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    async fn write(&self, group: Group) -> Result<GroupOutcome> {
        let write = |disk: &Disk| disk.write(group);
        let outcome = self.run(&self.writer, Error::OutcomeUnknown, write).await;
        if self.disk.contents.pending.lock().newest_bytes >= CHECKPOINT_BYTES {
            let _ = self.checkpoint_due.try_send(());
        }
        outcome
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

    async fn checkpoint(&self) -> Result<()> {
        let checkpoint = |disk: &Disk| {
            (disk.checkpoint(0).and_then(|()| disk.reopen_if_due())).map_err(classify)
        };
        self.run(&self.writer, Error::Unavailable, checkpoint).await
    }

    async fn purge_replaced_values(&self) -> Result<()> {
        let rebuild = |disk: &Disk| {
            disk.checkpoint(usize::MAX).map_err(classify)?;
            let mut state = disk.checkpoints.lock();
            disk.rebuild(&mut state).map_err(classify)
        };
        self.run(&self.writer, Error::Unavailable, rebuild).await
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

/// Whether a store has been kept in `folder`, however little is left of it.
pub(crate) fn is_store(folder: &Path) -> bool {
    loader::is_half_replaced(folder) || files::names_in(folder).is_ok_and(|it| !it.is_empty())
}

/// Makes a store in the new `folder` from pages in key order. It blocks.
pub(crate) fn load(
    folder: &Path,
    head: Revision,
    mut next: impl FnMut() -> Result<Page>,
) -> Result<()> {
    let mut loader = Loader::create(folder, head).map_err(classify)?;
    loop {
        let page = next()?;
        loader.insert(page.entries).map_err(classify)?;
        if !page.more {
            return loader.finish().map_err(classify);
        }
    }
}

/// Gives the files in `folder` today's layout, if they have that of format 1. It blocks, and is not safe from a
/// crash, so `folder` must be a copy.
pub fn convert_from_format_1(folder: &Path) -> Result<()> {
    let convert = || {
        if log::Replay::marker(folder)?.is_some() {
            return Ok(());
        }
        let draft = loader::draft_of(folder);
        format_1::convert(folder, &draft).inspect_err(|_| drop(loader::remove_folder(&draft)))?;
        loader::replace_with_draft(folder)
    };
    convert().map_err(classify)
}
