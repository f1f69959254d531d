//! The blocking half of the sled backend: writes, and the way back from one that failed.
//!
//! sled cannot be trusted after an I/O error. The failed group stays staged, which hides it from
//! readers, and no write is taken until sled has been reopened and that group undone.

use std::{
    collections::HashMap,
    io::ErrorKind,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};

use super::{
    files::{self, Database},
    layout::{self, Batch},
};
use crate::{
    entry::Change,
    error::{Error, Result},
    group::{Group, Proposal, Verdict},
    memory::Memory,
};

pub(super) struct Disk {
    /// `None` for a temporary database.
    folder: Option<PathBuf>,
    memory: Arc<Memory>,
    /// `None` once closed, or after reopening failed.
    database: RwLock<Option<Database>>,
    /// Why writes are refused.
    fault: Mutex<Option<Error>>,
    /// The changes of a failed write, until they are undone.
    unsettled: Mutex<Option<Vec<Arc<Change>>>>,
}

impl Disk {
    pub fn new(folder: Option<PathBuf>, memory: Arc<Memory>) -> Self {
        Self {
            folder,
            memory,
            database: RwLock::default(),
            fault: Mutex::default(),
            unsettled: Mutex::default(),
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
        })
    }

    fn open(&self) -> sled::Result<Database> {
        self.folder
            .as_deref()
            .map_or_else(Database::temporary, Database::open)
    }

    pub fn health(&self) -> Result<()> {
        self.fault.lock().clone().map_or(Ok(()), Err)
    }

    pub fn read<T>(&self, read: impl FnOnce(&sled::Tree) -> sled::Result<T>) -> Result<T> {
        match &*self.database.read() {
            Some(database) => read(&database.tree).map_err(classify),
            None => Err(self.health().err().unwrap_or_else(Error::closed)),
        }
    }

    pub fn write(&self, group: Group) -> Result<Verdict> {
        if self.unsettled.lock().is_some() {
            self.health()?;
        }
        self.report(self.check_space(group.0.iter().map(Proposal::weight).sum()))?;
        let stored = self.read(|tree| {
            let found = group
                .blind_writes()
                .filter_map(|key| layout::get(tree, key).transpose());
            found
                .map(|entry| entry.map(|entry| (entry.key.clone(), entry)))
                .collect::<sled::Result<HashMap<_, _>>>()
        });
        // A failure of sled's own cleaner first shows here.
        let stored = stored.inspect_err(|error| self.distrust(Vec::new(), error.clone()))?;
        let verdict = group.judge(&self.memory, &stored, None);
        let Some(head) = verdict.changes.last().map(|change| change.revision) else {
            return Ok(verdict);
        };

        let mut batch = Batch::default();
        verdict
            .changes
            .iter()
            .for_each(|change| batch.apply(change));
        let database = self.database.read();
        let database = database.as_ref().ok_or_else(Error::closed)?;
        self.memory.stage(&verdict.changes);
        if let Err(cause) = contain(|| {
            batch
                .write(&database.tree, head)
                .and_then(|()| database.sync())
        }) {
            let unknown = Error::OutcomeUnknown(cause.to_string());
            let error = classify(cause);
            self.distrust(verdict.changes, error.clone());
            return Err(if matches!(error, Error::Full(_)) {
                error
            } else {
                unknown
            });
        }
        self.memory.publish();
        Ok(verdict)
    }

    fn distrust(&self, changes: Vec<Arc<Change>>, error: Error) {
        tracing::error!(%error, "a write failed; no more are taken until the store has been reopened");
        *self.unsettled.lock() = Some(changes);
        *self.fault.lock() = Some(error);
    }

    pub fn mend(&self) -> Result<()> {
        self.report(self.check_space(0).and_then(|()| self.settle()))
    }

    fn settle(&self) -> Result<()> {
        let mut unsettled = self.unsettled.lock();
        let Some(changes) = &*unsettled else {
            return Ok(());
        };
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
        let database = slot.insert(database);
        let mut batch = Batch::default();
        changes.iter().rev().for_each(|change| batch.undo(change));
        contain(|| {
            batch
                .write(&database.tree, acknowledged)
                .and_then(|()| database.sync())
        })
        .map_err(classify)?;
        self.memory.discard_staged();
        *unsettled = None;
        Ok(())
    }

    fn check_space(&self, bytes: usize) -> Result<()> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        files::check_space(folder, bytes).map_err(|error| classify(error.into()))
    }

    /// Makes `outcome` what `health` says.
    fn report(&self, outcome: Result<()>) -> Result<()> {
        let before = std::mem::replace(&mut *self.fault.lock(), outcome.clone().err());
        match (before, &outcome) {
            (None, Err(error)) => tracing::error!(%error, "writes are refused"),
            (Some(_), Ok(())) => tracing::info!("the store takes writes again"),
            _ => {}
        }
        outcome
    }

    pub fn close(&self) -> Result<()> {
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
    match error {
        sled::Error::Io(error) => match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Error::Full(error.to_string())
            }
            ErrorKind::InvalidData => Error::Corrupt(error.to_string()),
            _ => Error::Unavailable(error.to_string()),
        },
        sled::Error::Corruption { .. } => Error::Corrupt(error.to_string()),
        other => Error::Unavailable(other.to_string()),
    }
}
