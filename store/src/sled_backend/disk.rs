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
    group::{Group, Proposal, Verdict},
    memory::Memory,
};

/// The changes of a failed write, until they are undone.
type Unsettled = Option<Vec<Arc<Change>>>;

pub(super) struct Disk {
    /// `None` for a temporary database.
    folder: Option<PathBuf>,
    memory: Arc<Memory>,
    /// `None` once closed, or after reopening failed.
    database: RwLock<Option<Database>>,
    /// Why writes are refused.
    pub fault: watch::Sender<Option<Error>>,
    /// Locked for the whole of a write or a reopening.
    unsettled: Mutex<Unsettled>,
    /// The size of the last write. A disk that was too full for it stays unhealthy until it would fit.
    wanted: AtomicUsize,
}

impl Disk {
    pub fn new(folder: Option<PathBuf>, memory: Arc<Memory>) -> Self {
        Self {
            folder,
            memory,
            database: RwLock::default(),
            fault: watch::Sender::default(),
            unsettled: Mutex::default(),
            wanted: AtomicUsize::new(0),
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.folder.is_none()
    }

    pub fn start(&self) -> Result<()> {
        let load = || {
            let database = self.open()?;
            let mut resident = Vec::new();
            for mut span in self.memory.resident_spans() {
                while span.advance(
                    layout::scan(&database.tree, &span, usize::MAX)?,
                    &mut resident,
                ) {}
            }
            self.memory
                .reset(layout::head(&database.tree)?, resident, &[]);
            *self.database.write() = Some(database);
            Ok(())
        };
        contain(load).map_err(|error| {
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
                let mut unsettled = self.unsettled.lock();
                if self.is_poisoned() {
                    let reopened = self.reopen(&mut unsettled);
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
            Some(database) => contain(|| work(database)).map_err(classify),
            None => Err(self.health().err().unwrap_or_else(Error::closed)),
        }
    }

    fn is_poisoned(&self) -> bool {
        self.database
            .read()
            .as_ref()
            .is_some_and(Database::is_poisoned)
    }

    pub fn write(&self, group: Group) -> Result<Verdict> {
        let mut unsettled = self.unsettled.lock();
        if unsettled.is_some() {
            self.health()?;
        }
        self.wanted.store(
            group.0.iter().map(Proposal::weight).sum(),
            Ordering::Relaxed,
        );
        self.prepare(&mut unsettled)?;
        let stored = self.try_read(|tree| {
            let found = group
                .unread_keys()
                .filter_map(|key| layout::get(tree, key).transpose());
            found
                .map(|entry| entry.map(|entry| (entry.key.clone(), entry)))
                .collect::<sled::Result<HashMap<_, _>>>()
        })?;
        let verdict = group.judge(&self.memory, &stored, None);
        let Some(head) = verdict.changes.last().map(|change| change.revision) else {
            return Ok(verdict);
        };

        let mut batch = Batch::default();
        verdict
            .changes
            .iter()
            .for_each(|change| batch.apply(change));
        self.memory.stage(&verdict.changes);
        if let Err(error) = self.with_database(|database| database.commit(batch, head)) {
            *unsettled = Some(verdict.changes);
            self.report(&Err(error.clone()));
            // Even on a full disk: if the process ends before the undoing, the write may stand.
            return Err(Error::OutcomeUnknown(error.cause()));
        }
        self.memory.publish();
        Ok(verdict)
    }

    pub fn mend(&self) -> Result<()> {
        self.prepare(&mut self.unsettled.lock())
    }

    /// Makes sled fit for the next write, or says why it is not.
    fn prepare(&self, unsettled: &mut Unsettled) -> Result<()> {
        let outcome = self.check_space().and_then(|()| {
            if unsettled.is_some() || self.check_writable().is_err() {
                self.reopen(unsettled)
            } else {
                Ok(())
            }
        });
        self.report(&outcome);
        outcome
    }

    fn reopen(&self, unsettled: &mut Unsettled) -> Result<()> {
        let changes = unsettled.get_or_insert_default();
        let acknowledged = self.memory.head();
        let mut slot = self.database.write();
        let database = contain(|| {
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
        self.memory.discard_staged();
        *unsettled = None;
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
        let _no_reopening = self.unsettled.lock();
        contain(|| {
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
fn contain<T>(work: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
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
