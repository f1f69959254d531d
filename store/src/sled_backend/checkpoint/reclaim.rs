//! Gives the space of deleted records back to a file system that is nearly full.

use std::{io, os::unix::fs::MetadataExt, sync::atomic::Ordering, time::Instant};

use super::{Checkpoints, LEAST_TO_WRITE};
use crate::{
    entry::Entry,
    sled_backend::{
        block::END,
        disk::Disk,
        files::{self, DB},
        space::{self, SLED_NEEDS},
    },
};

const EXTRA_CLEANING_BYTES: u64 = 8 << 20;
/// A copy of a few MiB takes this many times their size, since sled reuses no space that soon.
const COPY_FACTOR: u64 = 5;
/// On a full disk, each attempt to make room is followed by a pause this many times as long.
const PAUSE_FACTOR: u32 = 3;

impl Disk {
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
    pub(super) fn rebuild_if_mostly_dead(&self, state: &mut Checkpoints) -> io::Result<bool> {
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
                .entries(&self.contents.blocks.read(), Vec::new(), END)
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
        self.write_sled(&mut state, |checksums| {
            self.clean(EXTRA_CLEANING_BYTES, checksums)
        })?;
        // sled marks its free segments only as it starts.
        self.reopen_sled(&mut state)?;
        (self.contents).change_blocks(|_| space::release_free_segments(&self.folder))?;
        let has_gained = free()? >= before + files::SEGMENT_BYTES;
        self.may_hold_free_space
            .store(has_gained, Ordering::Relaxed);
        Ok(())
    }
}
