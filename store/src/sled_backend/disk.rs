//! The blocking half of the sled backend: writes, and the way back from one that failed.
//!
//! sled cannot be trusted after an I/O error. The failed group stays staged, which hides it from
//! readers, and no write is taken until sled has been reopened and that group undone.

use std::{
    collections::HashMap,
    io::ErrorKind,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::{
    files::{self, Database},
    layout::{self, Batch},
    space,
};
use crate::{
    entry::Change,
    error::{Error, Result},
    group::{Group, GroupOutcome, PendingCommit},
    mvcc::Mvcc,
};

/// The changes of a failed write, until they are undone.
type FailedWrite = Option<Vec<Arc<Change>>>;

pub(super) struct Disk {
    /// `None` for a temporary database.
    folder: Option<PathBuf>,
    mvcc: Arc<Mvcc>,
    /// `None` once closed, or after reopening failed.
    database: RwLock<Option<Database>>,
    /// Why writes are refused.
    pub fault: watch::Sender<Option<Error>>,
    /// Locked for the whole of a write or a reopening.
    failed_write: Mutex<FailedWrite>,
    /// The size of the last write. A disk that was too full for it stays unhealthy until it would fit.
    wanted: AtomicUsize,
}

impl Disk {
    pub fn new(folder: Option<PathBuf>, mvcc: Arc<Mvcc>) -> Self {
        Self {
            folder,
            mvcc,
            database: RwLock::default(),
            fault: watch::Sender::default(),
            failed_write: Mutex::default(),
            wanted: AtomicUsize::new(0),
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.folder.is_none()
    }

    pub fn start(&self) -> Result<()> {
        let load = || {
            let database = self.open()?;
            let mut preloaded = Vec::new();
            for mut range in self.mvcc.preloaded_ranges() {
                while range.advance(
                    layout::scan(&database.tree, &range, usize::MAX)?,
                    &mut preloaded,
                ) {}
            }
            self.mvcc
                .reset(layout::head(&database.tree)?, preloaded, &[]);
            *self.database.write() = Some(database);
            Ok(())
        };
        catch_panic(load).map_err(|error| {
            let place = self.folder.clone().unwrap_or_else(std::env::temp_dir);
            Error::Open(format!(
                "cannot open the store in {}: {error}",
                place.display()
            ))
        })?;
        self.report(&self.check_space().and_then(|()| self.check_writable()));
        Ok(())
    }

    fn open(&self) -> sled::Result<Database> {
        self.folder
            .as_deref()
            .map_or_else(Database::temporary, Database::open)
    }

    pub fn health(&self) -> Result<()> {
        self.fault.borrow().clone().map_or(Ok(()), Err)
    }

    /// When a full disk stops sled's cleaner, the pages that it was moving cannot be read until
    /// sled is reopened. So that is done at once, without waiting for space.
    pub fn read<T>(&self, read: impl Fn(&sled::Tree) -> sled::Result<T>) -> Result<T> {
        match self.try_read(&read) {
            Err(Error::Full(_)) if self.is_poisoned() => {
                let mut failed_write = self.failed_write.lock();
                if self.is_poisoned() {
                    let reopened = self.reopen(&mut failed_write);
                    self.report(&self.check_space().and(reopened));
                }
                self.try_read(read)
            }
            outcome => outcome,
        }
    }

    fn try_read<T>(&self, read: impl FnOnce(&sled::Tree) -> sled::Result<T>) -> Result<T> {
        self.with_database(|database| read(&database.tree))
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> sled::Result<T>) -> Result<T> {
        match &*self.database.read() {
            Some(database) => catch_panic(|| work(database)).map_err(classify),
            None => Err(self.health().err().unwrap_or_else(Error::closed)),
        }
    }

    fn is_poisoned(&self) -> bool {
        self.database
            .read()
            .as_ref()
            .is_some_and(Database::is_poisoned)
    }

    pub fn write(&self, group: Group) -> Result<GroupOutcome> {
        let mut failed_write = self.failed_write.lock();
        if failed_write.is_some() {
            self.health()?;
        }
        self.wanted.store(
            group.0.iter().map(PendingCommit::weight).sum(),
            Ordering::Relaxed,
        );
        self.prepare(&mut failed_write)?;
        let stored = self.try_read(|tree| {
            let found = group
                .unread_keys()
                .filter_map(|key| layout::get(tree, key).transpose());
            found
                .map(|entry| entry.map(|entry| (entry.key.clone(), entry)))
                .collect::<sled::Result<HashMap<_, _>>>()
        })?;
        let outcome = group.validate(&self.mvcc, &stored, None);
        let Some(head) = outcome.changes.last().map(|change| change.revision) else {
            return Ok(outcome);
        };

        let mut batch = Batch::default();
        outcome
            .changes
            .iter()
            .for_each(|change| batch.apply(change));
        self.mvcc.stage(&outcome.changes);
        if let Err(error) = self.with_database(|database| database.commit(batch, head)) {
            *failed_write = Some(outcome.changes);
            self.report(&Err(error.clone()));
            // Even on a full disk: if the process ends before the undoing, the write may stand.
            return Err(Error::OutcomeUnknown(error.cause()));
        }
        self.mvcc.publish();
        Ok(outcome)
    }

    pub fn recover(&self) -> Result<()> {
        self.prepare(&mut self.failed_write.lock())
    }

    /// Makes sled fit for the next write, or says why it is not.
    fn prepare(&self, failed_write: &mut FailedWrite) -> Result<()> {
        let outcome = self.check_space().and_then(|()| {
            if failed_write.is_some() || self.check_writable().is_err() {
                self.reopen(failed_write)
            } else {
                Ok(())
            }
        });
        self.report(&outcome);
        outcome
    }

    fn reopen(&self, failed_write: &mut FailedWrite) -> Result<()> {
        let changes = failed_write.get_or_insert_default();
        let acknowledged = self.mvcc.head();
        let mut slot = self.database.write();
        let database = catch_panic(|| {
            *slot = None;
            if let Some(folder) = &self.folder {
                files::await_release(folder)?;
                files::forget_cached_pages(folder)?;
            }
            self.open()
        })
        .map_err(classify)?;
        let stored = layout::head(&database.tree).map_err(classify)?;
        if stored < acknowledged {
            return Err(Error::Corrupt(format!(
                "the disk holds revision {stored}, but {acknowledged} was acknowledged; restore a backup"
            )));
        }
        // Reads go on even if the rest fails.
        *slot = Some(database);
        drop(slot);
        if stored > acknowledged {
            let mut batch = Batch::default();
            changes.iter().rev().for_each(|change| batch.undo(change));
            self.with_database(|database| database.commit(batch, acknowledged))?;
        }
        self.mvcc.discard_staged();
        *failed_write = None;
        self.check_writable()
    }

    fn check_writable(&self) -> Result<()> {
        self.with_database(Database::check_writable)
    }

    fn check_space(&self) -> Result<()> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        space::check(folder, self.wanted.load(Ordering::Relaxed))
    }

    /// Makes `outcome` what `health` says.
    fn report(&self, outcome: &Result<()>) {
        self.fault.send_if_modified(|fault| {
            match (std::mem::replace(fault, outcome.clone().err()), outcome) {
                (None, Err(error)) => tracing::error!(%error, "writes are refused"),
                (Some(_), Ok(())) => tracing::info!("the store takes writes again"),
                _ => return false,
            }
            true
        });
    }

    pub fn close(&self) -> Result<()> {
        let _no_reopening = self.failed_write.lock();
        catch_panic(|| {
            *self.database.write() = None;
            Ok(self
                .folder
                .as_deref()
                .map_or(Ok(()), files::await_release)?)
        })
        .map_err(classify)
    }
}

/// sled panics on some I/O errors. They are failures like any other.
fn catch_panic<T>(work: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(std::io::Error::other("sled panicked").into()))
}

pub(super) fn classify(error: sled::Error) -> Error {
    let sled::Error::Io(error) = error else {
        return match error {
            sled::Error::Corruption { .. } => Error::Corrupt(error.to_string()),
            _ => Error::Unavailable(error.to_string()),
        };
    };
    match error.kind() {
        kind @ (ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => {
            Error::Full(format!("{kind}; free some space on its disk"))
        }
        ErrorKind::InvalidData => Error::Corrupt(error.to_string()),
        _ => Error::Unavailable(error.to_string()),
    }
}
