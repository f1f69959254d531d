//! Opens sled, recovers it after a fault, and makes it anew.
//!
//! sled cannot be trusted after an I/O error. It is then closed, and reads go on from a scan of its files until
//! it can be opened again.

use std::{io, sync::atomic::Ordering, time::Instant};

use super::{Checkpoints, tree_of};
use crate::sled_backend::{
    block::END,
    checksums::Checksums,
    contents::{Blocks, Pending},
    disk::Disk,
    files::{self, DB, catch_panic},
    frame::damaged,
    inspection::{Inspection, Trust},
    loader::{self, Loader},
    log::Log,
    scan::Scan,
    space,
    tail::Tail,
    tree::Tree,
};

impl Disk {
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

    /// Reads go on from a scan of the files.
    pub(super) fn close_sled(&self, state: &Checkpoints) -> io::Result<()> {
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
        if let Ok(is_poisoned) = self.with_tree(|tree| Ok(tree.database.is_poisoned())) {
            // Commits must go on without a file descriptor to spare. A checkpoint looks for a cut again.
            if (state.is_cut(&self.folder, || self.segments_needed())).unwrap_or(false) {
                state.trust = Trust::LacksSegment;
            } else if is_poisoned {
                state.trust = Trust::Interrupted;
            } else {
                return Ok(());
            }
            self.close_sled(state)?;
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
        let prefers_copy = db_bytes < self.limits.rebuild_below_bytes
            || matches!(state.trust, Trust::LacksSegment);
        if prefers_copy && self.has_room_to_rebuild().is_ok() {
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
                let entries = (self.contents).entries(blocks, start.to_vec(), end);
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
    pub(super) fn reopen_sled(&self, state: &mut Checkpoints) -> io::Result<()> {
        space::require_any(&self.folder, space::needed_to_open(&self.folder))?;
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
        let (needed, mut if_failed) = (self.segments_needed(), Trust::Interrupted);
        let opened = self.contents.change_blocks(|blocks| {
            *blocks = Blocks::closed();
            files::await_release(&self.folder)?;
            if !checksums.follow_shortening(&self.folder, state.marker, || needed)? {
                if_failed = Trust::LacksSegment;
                return Err(io::Error::other("sled's files must be counted first"));
            }
            checksums.withdraw(&self.folder)?;
            let tree = Tree::open(&self.folder, state.marker)?;
            let keys = std::mem::take(&mut checksums.interrupted_batch);
            catch_panic(|| tree.rebalance(&keys).and_then(|()| tree.database.sync()))?;
            checksums.save_after_opening(&self.folder, state.marker)?;
            *blocks = Blocks::Sled(tree);
            Ok(())
        });
        opened.inspect_err(|_| state.trust = if_failed)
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
            checksums.save_after_opening(&self.folder, state.marker)?;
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
            loader.insert_all(self.contents.entries(&blocks, Vec::new(), END))?;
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
            checksums.save_after_opening(&self.folder, state.marker)
        });
        // Which log is the live one is now for the next start to find out.
        replaced.inspect_err(|error| {
            state.damage = Some(format!("the store's folder could not be replaced: {error}"));
            self.is_stalled.store(true, Ordering::Relaxed);
        })
    }
}

/// How much sled may write before it is opened again, which is when it finds the segments that it has lost count of.
/// That must be seldom, since after a start it may move every node once.
fn reopen_after(db_bytes: u64) -> u64 {
    (16 * db_bytes).max(256 << 20)
}
