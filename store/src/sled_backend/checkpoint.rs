//! Everything that makes sled write: opening it, moving the log's changes into it, and making it anew.
//!
//! sled cannot be trusted after an I/O error. It is then closed, and reads go on from a scan of its files until
//! it can be opened again. The log is kept until a checkpoint has succeeded, so one can always be done again.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{
    block::END,
    checksums::Checksums,
    contents::{Blocks, Pending},
    disk::Disk,
    files::{self, DB, catch_panic},
    frame::{Marker, damaged},
    inspection::{Inspection, Trust},
    loader::{self, CLEAN_AFTER_BYTES, Loader},
    log::{self, Log, Replay},
    scan::Scan,
    space::{self, SLED_NEEDS},
    tail::Tail,
    tree::Tree,
};
use crate::{
    crash,
    entry::{Entry, Revision},
};

/// A checkpoint starts when the log has grown by this much, or after `LONGEST_PENDING`.
pub(super) const CHECKPOINT_BYTES: usize = 12 << 20;
const LONGEST_PENDING: Duration = Duration::from_secs(60);
const EXTRA_CLEANING_BYTES: u64 = 8 << 20;
/// sled is not written with less room than this. Its last step takes some of it, and a copy needs the rest.
const LEAST_TO_WRITE: u64 = 15 << 19;
/// A copy of a few MiB takes this many times their size, since sled reuses no space that soon.
const COPY_FACTOR: u64 = 5;
const SETTLING: Duration = Duration::from_secs(2);
/// On a full disk, each attempt to make room is followed by a pause this many times as long.
const PAUSE_FACTOR: u32 = 3;

pub(super) struct Checkpoints {
    marker: Marker,
    /// `Unchanged` also while sled is open.
    trust: Trust,
    /// sled holds every commit up to this one.
    revision: Revision,
    /// The last commit among the changes that are being moved.
    moving_revision: Revision,
    last_at: Instant,
    next_attempt_at: Instant,
    /// Damage that sled met. It is not written to again, so that the next start can judge its files.
    damage: Option<String>,
}

impl Checkpoints {
    pub fn new(replay: &Replay, trust: Trust) -> Self {
        Self {
            marker: replay.marker,
            trust,
            revision: replay.first_start,
            moving_revision: replay.first_start,
            last_at: Instant::now(),
            next_attempt_at: Instant::now(),
            damage: None,
        }
    }

    /// Notes that sled may have shortened its file after its last write.
    pub fn settle(&mut self, folder: &Path) -> io::Result<()> {
        // Later than this it is damage, which `open_sled` looks into at once.
        if self.last_at.elapsed() > SETTLING {
            return Ok(());
        }
        match &mut self.trust {
            Trust::Unchanged(checksums)
                if self.damage.is_none() && checksums.is_outdated(folder) =>
            {
                checksums.withdraw(folder)?;
                checksums.record(folder, self.marker)
            }
            _ => Ok(()),
        }
    }
}

impl Disk {
    /// For the background thread.
    pub fn checkpoint_if_due(&self) -> io::Result<()> {
        if self.is_stalled.load(Ordering::Relaxed) {
            return Ok(());
        }
        let is_overdue = self.checkpoints.lock().last_at.elapsed() >= LONGEST_PENDING;
        self.checkpoint(if is_overdue { 0 } else { CHECKPOINT_BYTES })?;
        self.reopen_if_due()
    }

    pub fn reopen_if_due(&self) -> io::Result<()> {
        let mut state = self.checkpoints.lock();
        if self.is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        let written = self
            .with_tree(|it| Ok(it.written_since_opening()))
            .unwrap_or(0);
        let db_bytes = self.folder.join(DB).metadata().map_or(0, |db| db.len());
        let limit = (self.limits.reopen_after_bytes).unwrap_or_else(|| reopen_after(db_bytes));
        if state.damage.is_none() && written >= limit {
            self.reopen_sled(&mut state)?;
        }
        space::hold_ballast(&self.folder)
    }

    /// Moves the pending changes into sled, if there are `least_bytes` of them.
    pub fn checkpoint(&self, least_bytes: usize) -> io::Result<()> {
        let mut state = self.checkpoints.lock();
        if self.is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        if let Some(damage) = &state.damage {
            return Err(damaged(damage.clone()));
        }
        let outcome = self.open_sled(&mut state).and_then(|()| {
            // After a failure, what was being moved comes first, and then what has come since.
            let was_cut_short = self.contents.pending.lock().moving_bytes > 0;
            for _ in 0..=u8::from(was_cut_short) {
                if self.contents.pending_bytes() < least_bytes.max(1) {
                    break;
                }
                // sled moves dead values too while it deletes them, which could take the room that a copy needs.
                if !(space::is_tight(&self.folder) && self.rebuild_if_mostly_dead(&mut state)?) {
                    self.move_changes(&mut state)?;
                }
            }
            Ok(())
        });
        self.is_stalled.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    }

    fn move_changes(&self, state: &mut Checkpoints) -> io::Result<()> {
        space::require_any(&self.folder, LEAST_TO_WRITE)?;
        if self.contents.pending.lock().moving_bytes == 0 {
            let mut log = self.log.lock();
            log.rotate()?;
            state.moving_revision = log.totals.revision;
            let pending = &mut *self.contents.pending.lock();
            pending.moving = Arc::new(std::mem::take(&mut pending.newest));
            pending.moving_bytes = std::mem::take(&mut pending.newest_bytes);
        }
        let moving = self.contents.pending.lock().moving.clone();
        let (mut changes, mut uncleaned_bytes) = (moving.iter().peekable(), 0);
        let revision = state.moving_revision;
        let mut has_room = Ok(());
        self.write_sled(state, |checksums| {
            while changes.peek().is_some() {
                has_room = space::require_any(&self.folder, LEAST_TO_WRITE);
                if has_room.is_err() {
                    return Ok(());
                }
                let rewrite =
                    self.with_tree(|it| it.prepare(&mut changes, &mut checksums.last_serial))?;
                uncleaned_bytes += rewrite.bytes;
                (self.contents).change_blocks(|blocks| tree_of(blocks)?.apply(rewrite))?;
                crash::point("checkpoint");
                if uncleaned_bytes >= CLEAN_AFTER_BYTES || changes.peek().is_none() {
                    uncleaned_bytes = 0;
                    self.clean(0)?;
                }
            }
            checksums.revision = revision;
            Ok(())
        })?;
        has_room?;
        (state.revision, state.last_at) = (revision, Instant::now());
        self.contents.change_blocks(|_| {
            let pending = &mut *self.contents.pending.lock();
            (pending.moving, pending.moving_bytes) = Default::default();
        });
        crash::point("checkpoint");
        log::remove(&self.folder, |start| start < revision)
    }

    fn clean(&self, extra_bytes: u64) -> io::Result<()> {
        let has_room = || space::Space::of(&self.folder).is_ok_and(|it| it.free >= LEAST_TO_WRITE);
        let goes_on = || !self.is_closing.load(Ordering::Relaxed) && has_room();
        self.with_tree(|tree| tree.clean(extra_bytes, goes_on))
    }

    fn with_tree<T>(&self, work: impl FnOnce(&Tree) -> io::Result<T>) -> io::Result<T> {
        work(tree_of(&self.contents.blocks.read())?)
    }

    /// Syncs sled and records its checksums afterwards.
    fn write_sled(
        &self,
        state: &mut Checkpoints,
        write: impl FnOnce(&mut Checksums) -> io::Result<()>,
    ) -> io::Result<()> {
        let Trust::Unchanged(checksums) = &mut state.trust else {
            return Err(io::Error::other("sled is not open"));
        };
        checksums.withdraw(&self.folder)?;
        self.may_hold_free_space.store(true, Ordering::Relaxed);
        let write_and_record = || {
            write(checksums)?;
            self.with_tree(|tree| tree.database.sync())?;
            crash::point("checkpoint");
            checksums.record(&self.folder, state.marker)
        };
        let Err(error) = catch_panic(write_and_record) else {
            state.last_at = Instant::now();
            return Ok(());
        };
        if error.kind() == io::ErrorKind::InvalidData {
            state.damage = Some(error.to_string());
            // Checksums that match nothing keep the next start from handing these files to sled.
            Checksums::default().save(&self.folder, state.marker)?;
        } else {
            state.trust = Trust::Interrupted;
            self.close_sled(state)?;
        }
        Err(error)
    }

    /// Reads go on from a scan of the files.
    fn close_sled(&self, state: &Checkpoints) -> io::Result<()> {
        let log = self.log.lock();
        self.contents.change_blocks(|blocks| {
            let closed = Blocks::closed();
            let was_open =
                catch_panic(|| Ok(matches!(std::mem::replace(blocks, closed), Blocks::Sled(_))));
            let scan = || {
                files::await_release(&self.folder)?;
                if was_open.unwrap_or(true) {
                    files::forget_cached_pages(&self.folder)?;
                }
                let scanned = Blocks::Scanned(Scan::of(&self.folder, state.marker)?);
                self.require_whole(&scanned, &log).map(|()| scanned)
            };
            match scan() {
                Ok(scanned) => *blocks = scanned,
                Err(error) => {
                    *blocks = Blocks::Closed(error.kind(), error.to_string());
                    return Err(error);
                }
            }
            Ok(())
        })
    }

    fn require_whole(&self, blocks: &Blocks, log: &Log) -> io::Result<()> {
        match self.contents.totals(blocks, log.totals.revision)? == log.totals {
            true => Ok(()),
            false => Err(damaged("the store's files lack acknowledged writes")),
        }
    }

    /// Does nothing if it is open. After a failure the blocks can still be read, unless they are damaged.
    pub fn open_sled(&self, state: &mut Checkpoints) -> io::Result<()> {
        if self.with_tree(|_| Ok(())).is_ok() {
            state.settle(&self.folder)?;
        }
        let is_cut = matches!(&state.trust, Trust::Unchanged(it) if it.is_outdated(&self.folder))
            && state.last_at.elapsed() > SETTLING;
        match self.with_tree(|tree| Ok(is_cut || tree.database.is_poisoned())) {
            Ok(false) => return Ok(()),
            Ok(true) => {
                state.trust = Trust::Interrupted;
                self.close_sled(state)?;
            }
            Err(_) => {}
        }
        let has_room = space::require_any(&self.folder, space::needed_to_open(&self.folder));
        if has_room.is_ok() && self.open_unchanged(state).is_ok() {
            return Ok(());
        }
        if !matches!(*self.contents.blocks.read(), Blocks::Scanned(_)) {
            self.close_sled(state)?;
        }
        has_room?;
        let db_bytes = self.folder.join(DB).metadata().map_or(0, |db| db.len());
        if db_bytes < self.limits.rebuild_below_bytes && self.has_room_to_rebuild().is_ok() {
            return self.rebuild(state);
        }
        // sled would drop all that follows a fault, which may be the only copy.
        if matches!(state.trust, Trust::Altered) || !self.can_recover_safely(state)? {
            state.trust = Trust::Altered;
            self.has_room_to_rebuild()?;
            return self.rebuild(state);
        }
        self.open_interrupted(state).or_else(|error| {
            tracing::warn!(%error, "sled did not recover, so it is made anew");
            self.close_sled(state)?;
            self.has_room_to_rebuild()?;
            self.rebuild(state)
        })
    }

    /// Whether the store is the same without what sled would drop as it opens.
    fn can_recover_safely(&self, state: &Checkpoints) -> io::Result<bool> {
        let (_log, blocks) = (self.log.lock(), self.contents.blocks.read());
        let (Blocks::Scanned(scan), Some(tail)) = (&*blocks, Tail::of(&self.folder)?) else {
            return Ok(false);
        };
        let ranges = scan.ranges_in(&tail);
        if ranges.is_empty() {
            return Ok(true);
        }
        let left = Blocks::Scanned(Scan::without(&self.folder, state.marker, Some(&tail))?);
        for (start, end) in ranges {
            let revisions = |blocks| {
                let entries = (self.contents).entries(blocks, start.to_vec(), end, usize::MAX);
                io::Result::<Vec<_>>::from_iter(
                    entries.map(|it| it.map(|it| (it.key, it.revision))),
                )
            };
            if revisions(&blocks)? != revisions(&left)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads wait meanwhile.
    fn reopen_sled(&self, state: &mut Checkpoints) -> io::Result<()> {
        space::require_any(&self.folder, space::needed_to_open(&self.folder))?;
        state.settle(&self.folder)?;
        // sled would drop all that follows a fault, and say nothing.
        if let Trust::Unchanged(checksums) = &state.trust
            && !checksums.differences(&self.folder)?.is_empty()
        {
            state.trust = Trust::Altered;
            self.is_stalled.store(true, Ordering::Relaxed);
            self.close_sled(state)?;
        }
        state.last_at = Instant::now();
        self.open_unchanged(state).or_else(|_| {
            self.is_stalled.store(true, Ordering::Relaxed);
            self.open_sled(state)
        })
    }

    fn open_unchanged(&self, state: &mut Checkpoints) -> io::Result<()> {
        let Trust::Unchanged(checksums) = &mut state.trust else {
            return Err(io::Error::other("sled's files are in doubt"));
        };
        let opened = self.contents.change_blocks(|blocks| {
            *blocks = Blocks::closed();
            files::await_release(&self.folder)?;
            checksums.withdraw(&self.folder)?;
            if checksums.was_shortened {
                return Err(io::Error::other("sled's files must be counted first"));
            }
            let tree = Tree::open(&self.folder, state.marker)?;
            checksums.record(&self.folder, state.marker)?;
            *blocks = Blocks::Sled(tree);
            Ok(())
        });
        opened.inspect_err(|_| state.trust = Trust::Interrupted)
    }

    fn open_interrupted(&self, state: &mut Checkpoints) -> io::Result<()> {
        let log = self.log.lock();
        self.contents.change_blocks(|blocks| {
            let Blocks::Scanned(scan) = blocks else {
                return Err(io::Error::other("sled's files have not been read"));
            };
            let mut checksums = Checksums::starting_at(state.revision, scan.last_serial());
            *blocks = Blocks::closed();
            let opened = Blocks::Sled(Tree::open(&self.folder, state.marker)?);
            self.require_whole(&opened, &log)?;
            tree_of(&opened)?.database.sync()?;
            checksums.record(&self.folder, state.marker)?;
            (*blocks, state.trust) = (opened, Trust::Unchanged(checksums));
            Ok(())
        })
    }

    fn has_room_to_rebuild(&self) -> io::Result<()> {
        let live_bytes = match &*self.contents.blocks.read() {
            Blocks::Scanned(scan) => scan.live_bytes(),
            _ => 0,
        };
        let space = space::Space::of(&self.folder)?;
        space.require(space.reserve + 2 * live_bytes + 3 * self.contents.pending_bytes() as u64)
    }

    /// Replaces the whole folder with one that holds the same records and nothing else. Writes wait meanwhile.
    pub fn rebuild(&self, state: &mut Checkpoints) -> io::Result<()> {
        let (mut log, draft) = (self.log.lock(), loader::draft_of(&self.folder));
        let load = || {
            let blocks = self.contents.blocks.read();
            let mut loader = Loader::create(&draft, log.totals.revision)?;
            loader.insert_all(self.contents.entries(&blocks, Vec::new(), END, usize::MAX))?;
            if loader.totals() != log.totals {
                return Err(damaged("the store's files lack acknowledged writes"));
            }
            loader.finish()
        };
        load().inspect_err(|_| loader::discard(&draft))?;
        let replaced = self.contents.change_blocks(|blocks| {
            *blocks = Blocks::closed();
            log.retire();
            loader::replace_with_draft(&self.folder)?;
            let Inspection { replay, trust, .. } = Inspection::of(&self.folder, false)?;
            *log = Log::resume(&self.folder, &replay)?;
            *state = Checkpoints::new(&replay, trust);
            *self.contents.pending.lock() = Pending::default();
            let Trust::Unchanged(checksums) = &mut state.trust else {
                return Err(damaged("the new files do not read back as written"));
            };
            checksums.withdraw(&self.folder)?;
            *blocks = Blocks::Sled(Tree::open(&self.folder, state.marker)?);
            checksums.record(&self.folder, state.marker)
        });
        // Which log is the live one is now for the next start to find out.
        replaced.inspect_err(|error| {
            state.damage = Some(format!("the store's folder could not be replaced: {error}"));
            self.is_stalled.store(true, Ordering::Relaxed);
        })
    }

    /// On a disk that is nearly full, empties the log, and gives the file system what deletions have freed.
    pub fn give_space_back(&self, has_room: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let started = Instant::now();
        if started < self.checkpoints.lock().next_attempt_at {
            // Deletions must not use up the room that their own checkpoint needs.
            return (self.checkpoint(SLED_NEEDS as usize / 4)).and_then(|()| has_room());
        }
        let attempt = || self.checkpoint(0).and_then(|()| has_room());
        let outcome = attempt().or_else(|error| {
            if self.rebuild_if_mostly_dead(&mut self.checkpoints.lock())? && has_room().is_ok() {
                return Ok(());
            }
            if !self.may_hold_free_space.load(Ordering::Relaxed)
                || self.checkpoints.lock().damage.is_some()
            {
                return Err(error);
            }
            self.release_free_space()?;
            attempt()
        });
        if outcome.is_err() {
            self.checkpoints.lock().next_attempt_at =
                Instant::now() + PAUSE_FACTOR * started.elapsed();
        }
        outcome
    }

    /// sled needs several MiB of room to give any back, but a copy of what little is left needs less.
    fn rebuild_if_mostly_dead(&self, state: &mut Checkpoints) -> io::Result<bool> {
        let db_bytes = self.folder.join(DB).metadata()?.blocks() * 512;
        let spare = (space::Space::of(&self.folder)?.free).saturating_sub(SLED_NEEDS / 2);
        let held = db_bytes + self.contents.pending_bytes() as u64;
        let mut left = (spare / COPY_FACTOR).min(held.saturating_sub(SLED_NEEDS) / 3);
        let fits = |entry: io::Result<Entry>| {
            left = left.saturating_sub(entry.map_or(u64::MAX, |it| it.weight() as u64));
            left > 0
        };
        let is_worthwhile = state.damage.is_none()
            && db_bytes > SLED_NEEDS
            && (self.contents)
                .entries(&self.contents.blocks.read(), Vec::new(), END, usize::MAX)
                .all(fits);
        if is_worthwhile {
            self.rebuild(state)?;
            self.is_stalled.store(false, Ordering::Relaxed);
        }
        Ok(is_worthwhile)
    }

    fn release_free_space(&self) -> io::Result<()> {
        let mut state = self.checkpoints.lock();
        let free = || space::Space::of(&self.folder).map(|space| space.free);
        let before = free()?;
        space::require_any(&self.folder, LEAST_TO_WRITE)?;
        self.open_sled(&mut state)?;
        // Deletions write little and leave much to clean.
        self.write_sled(&mut state, |_| self.clean(EXTRA_CLEANING_BYTES))?;
        // sled marks its free segments only as it starts.
        self.reopen_sled(&mut state)?;
        (self.contents).change_blocks(|_| space::release_free_segments(&self.folder))?;
        let has_gained = free()? >= before + files::SEGMENT_BYTES;
        self.may_hold_free_space
            .store(has_gained, Ordering::Relaxed);
        Ok(())
    }
}

/// How much sled may write before it is opened again, which is when it finds the segments that it has lost count of.
/// That must be seldom, since after a start it may move every node once.
fn reopen_after(db_bytes: u64) -> u64 {
    (16 * db_bytes).max(256 << 20)
}

fn tree_of(blocks: &Blocks) -> io::Result<&Tree> {
    match blocks {
        Blocks::Sled(tree) => Ok(tree),
        _ => Err(io::Error::other("sled is not open")),
    }
}
