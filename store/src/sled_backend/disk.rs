//! The blocking half of the sled backend: starting, and commits.
//!
//! A commit goes to the log, and stays in memory until a checkpoint moves it into sled. Whoever needs several
//! locks takes them in this order: `checkpoints`, `log`, the blocks, their cache, the pending changes.

use std::{
    collections::HashMap,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    checkpoint::{CHECKPOINT_BYTES, Checkpoints},
    contents::{Blocks, Contents},
    files,
    inspection::Inspection,
    loader::{self, Loader},
    log::Log,
    space,
};
use crate::{
    error::{Error, Result},
    group::{Group, GroupOutcome, PendingCommit},
    mvcc::Mvcc,
    options::SledLimits,
};

/// Writers wait for a checkpoint rather than let more than this pile up in memory.
const MOST_PENDING_BYTES: usize = 3 * CHECKPOINT_BYTES;
/// What the file system may need for itself when the log grows.
const APPEND_MARGIN: u64 = 256 << 10;

pub(super) struct Disk {
    pub folder: PathBuf,
    mvcc: Arc<Mvcc>,
    pub limits: SledLimits,
    pub checkpoints: Mutex<Checkpoints>,
    pub log: Mutex<Log>,
    pub contents: Contents,
    /// Why writes are refused.
    pub fault: watch::Sender<Option<Error>>,
    /// Whether the last checkpoint failed, or sled could not be opened.
    pub is_stalled: AtomicBool,
    /// Whether sled has written since it last had no space to give back.
    pub may_hold_free_space: AtomicBool,
    pub is_closing: AtomicBool,
    /// The size of the last write. A disk that was too full for it stays unhealthy until it would fit.
    wanted: AtomicUsize,
}

impl Disk {
    pub fn start(folder: PathBuf, mvcc: Arc<Mvcc>, limits: SledLimits) -> Result<Self> {
        let cannot_open = |error: io::Error| {
            let cure = match error.kind() {
                ErrorKind::InvalidData => "; restore a backup, or see `sutler salvage`",
                _ => "",
            };
            Error::Open(format!(
                "cannot open the store in {}: {error}{cure}",
                folder.display()
            ))
        };
        let inspection = create_if_new(&folder).and_then(|()| Inspection::of(&folder, false));
        let inspection = inspection.map_err(cannot_open)?;
        if !inspection.is_whole {
            return Err(Error::Open(inspection.refusal(&folder)));
        }
        if !inspection.findings.is_empty() {
            let found = inspection.findings.join("; ");
            tracing::warn!(
                found,
                "the store's files were damaged, but hold every write; check the disk"
            );
        }
        Self::resume(&folder, mvcc, limits, inspection).map_err(cannot_open)
    }

    fn resume(
        folder: &Path,
        mvcc: Arc<Mvcc>,
        limits: SledLimits,
        inspection: Inspection,
    ) -> io::Result<Self> {
        let Inspection {
            replay,
            contents,
            trust,
            ..
        } = inspection;
        loader::remove_leftovers(folder)?;
        let disk = Self {
            folder: folder.to_owned(),
            mvcc,
            limits,
            checkpoints: Mutex::new(Checkpoints::new(&replay, trust)),
            log: Mutex::new(Log::resume(folder, &replay)?),
            contents,
            fault: watch::Sender::default(),
            is_stalled: AtomicBool::new(false),
            may_hold_free_space: AtomicBool::new(true),
            is_closing: AtomicBool::new(false),
            wanted: AtomicUsize::new(0),
        };
        if let Err(error) = disk.open_sled(&mut disk.checkpoints.lock()) {
            // Reads go on from the files themselves, unless those are the trouble.
            tracing::warn!(%error, "sled cannot be opened yet");
            disk.is_stalled.store(true, Ordering::Relaxed);
        }
        let mut preloaded = Vec::new();
        for mut range in disk.mvcc.preloaded_ranges() {
            while range.advance(disk.contents.scan(&range, usize::MAX)?, &mut preloaded) {}
        }
        disk.mvcc.reset(replay.totals.revision, preloaded, &[]);
        // Both are tried again, and `health` tells of a fault.
        let _ = (space::hold_ballast(folder), disk.recover());
        Ok(disk)
    }

    pub fn health(&self) -> Result<()> {
        self.fault.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn write(&self, mut group: Group) -> Result<GroupOutcome> {
        let weight = |group: &Group| group.0.iter().map(PendingCommit::weight).sum();
        if !group.0.iter().all(PendingCommit::frees_space) {
            self.wanted.store(weight(&group), Ordering::Relaxed);
        }
        let Err(refusal) = self.recover() else {
            return self.commit(group);
        };
        let admitted = Vec::from_iter(group.0.iter().map(PendingCommit::frees_space));
        group.0.retain(PendingCommit::frees_space);
        let is_possible = matches!(refusal, Error::Full(_))
            && !group.0.is_empty()
            && self.contents.pending_bytes() < MOST_PENDING_BYTES
            && space::require_any(&self.folder, weight(&group) as u64 + APPEND_MARGIN).is_ok();
        if !is_possible {
            return Err(refusal);
        }
        let mut outcome = self.commit(group)?;
        let mut results = outcome.results.into_iter();
        let result = |is_admitted: bool| is_admitted.then(|| results.next()).flatten();
        outcome.results = (admitted.into_iter().map(result))
            .map(|result| result.unwrap_or_else(|| Err(refusal.clone())))
            .collect();
        Ok(outcome)
    }

    fn commit(&self, group: Group) -> Result<GroupOutcome> {
        let mut log = self.log.lock();
        log.repair().map_err(classify)?;
        let mut stored = HashMap::new();
        for key in group.unread_keys() {
            let entry = self.contents.get(key).map_err(classify)?;
            stored.extend(entry.map(|entry| (key.clone(), entry)));
        }
        let outcome = group.validate(&self.mvcc, &stored, None);
        if outcome.changes.is_empty() {
            return Ok(outcome);
        }
        if let Err(error) = log.append(&outcome.changes) {
            let error = classify(error);
            self.report(&Err(error.clone()));
            // If the process ends before the undoing, the write may stand.
            return Err(match log.repair() {
                Ok(()) => error,
                Err(_) => Error::OutcomeUnknown(error.cause()),
            });
        }
        self.mvcc.stage(&outcome.changes);
        self.contents.add(&outcome.changes);
        self.mvcc.publish();
        Ok(outcome)
    }

    /// Makes the store fit for the next write, or says why it is not.
    pub fn recover(&self) -> Result<()> {
        let outcome = self.make_room().map_err(classify);
        self.report(&outcome);
        outcome
    }

    fn make_room(&self) -> io::Result<()> {
        self.log.lock().repair()?;
        let has_room = || {
            let wanted = self.wanted.load(Ordering::Relaxed);
            space::require_room(&self.folder, self.contents.pending_bytes() + wanted)
        };
        if self.is_stalled.load(Ordering::Relaxed)
            || self.contents.pending_bytes() > MOST_PENDING_BYTES
        {
            match self.checkpoint(0) {
                Err(error) if error.kind() == ErrorKind::StorageFull => {
                    return self.give_space_back(has_room);
                }
                outcome => outcome?,
            }
        }
        has_room().or_else(|_| self.give_space_back(has_room))
    }

    /// Makes `outcome` what `health` says.
    pub fn report(&self, outcome: &Result<()>) {
        self.fault.send_if_modified(|fault| {
            match (std::mem::replace(fault, outcome.clone().err()), outcome) {
                (None, Err(error)) => tracing::error!(%error, "writes are refused"),
                (Some(_), Ok(())) => tracing::info!("the store takes writes again"),
                _ => return false,
            }
            true
        });
    }

    /// What sled does not hold yet stays in the log, so this is quick.
    pub fn close(&self) -> Result<()> {
        self.is_closing.store(true, Ordering::Relaxed);
        let mut checkpoints = self.checkpoints.lock();
        self.log.lock().sync_head().map_err(classify)?;
        let needed = self.segments_needed();
        let closed = self.contents.change_blocks(|blocks| {
            files::catch_panic(|| {
                *blocks = Blocks::closed();
                Ok(())
            })
        });
        files::await_release(&self.folder)
            .and(closed)
            .map_err(classify)?;
        // A cut is for the next start to judge.
        checkpoints
            .is_cut(&self.folder, || needed)
            .map(drop)
            .map_err(classify)
    }
}

/// A new store is made beside its folder, so that one which is there has always been whole.
fn create_if_new(folder: &Path) -> io::Result<()> {
    if !loader::is_half_replaced(folder) {
        if !files::names_in(folder)?.is_empty() {
            return Ok(());
        }
        // It starts at 1, because clients take revision 0 to mean "any".
        Loader::create(&loader::draft_of(folder), 1)?.finish()?;
        let _ = fs::remove_dir(folder);
    }
    loader::replace_with_draft(folder)
}

pub(super) fn classify(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Error::Full(
            format!("{error}; free some space on its disk, or delete objects"),
        ),
        ErrorKind::InvalidData => Error::Corrupt(format!(
            "{error}; stop the server and run `sutler verify`, then restore a backup if need be"
        )),
        _ => Error::Unavailable(error.to_string()),
    }
}
