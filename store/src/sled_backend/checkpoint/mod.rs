//! Moves the log's changes into sled. The log is kept until a checkpoint has succeeded, so one can always be done again.

mod opening;
mod reclaim;

use std::{
    io,
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{
    checksums::Checksums,
    contents::Blocks,
    disk::Disk,
    files::catch_panic,
    frame::{Marker, damaged},
    inspection::Trust,
    loader::CLEAN_AFTER_BYTES,
    log::{self, Replay},
    space,
    tree::{Rewrite, Tree},
};
use crate::{crash, entry::Revision};

/// A checkpoint starts when the log has grown by this much, or after `LONGEST_PENDING`.
pub(super) const CHECKPOINT_BYTES: usize = 12 << 20;
const LONGEST_PENDING: Duration = Duration::from_secs(60);
/// sled is not written with less room than this. Its last step takes some of it, and a copy needs the rest.
const LEAST_TO_WRITE: u64 = 15 << 19;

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

    /// Whether `db` has lost segments that sled needs. If it has lost only free ones, the checksums follow.
    pub fn is_cut(&mut self, folder: &Path, needed: impl FnOnce() -> usize) -> io::Result<bool> {
        match &mut self.trust {
            Trust::Unchanged(checksums) if self.damage.is_none() => {
                Ok(!checksums.follow_shortening(folder, self.marker, needed)?)
            }
            _ => Ok(false),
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
                let rewrite = self.with_tree(|tree| {
                    let rewrite = tree.prepare(&mut changes, &mut checksums.last_serial)?;
                    self.save_progress(tree, &rewrite, checksums);
                    Ok(rewrite)
                })?;
                uncleaned_bytes += rewrite.bytes;
                // Cached blocks stay good, so commits that need no others do not wait for this.
                tree_of(&self.contents.blocks.write())?.apply(rewrite)?;
                // So that `progress` need name only the next batch.
                self.with_tree(Tree::flush)?;
                crash::point("checkpoint");
                if uncleaned_bytes >= CLEAN_AFTER_BYTES || changes.peek().is_none() {
                    uncleaned_bytes = 0;
                    self.clean(0, checksums)?;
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

    fn clean(&self, extra_bytes: u64, checksums: &Checksums) -> io::Result<()> {
        let has_room = || space::Space::of(&self.folder).is_ok_and(|it| it.free >= LEAST_TO_WRITE);
        let goes_on = || !self.is_closing.load(Ordering::Relaxed) && has_room();
        self.with_tree(|tree| {
            tree.clean(extra_bytes, goes_on, || {
                self.save_progress(tree, &Rewrite::default(), checksums)
            })
        })
    }

    fn save_progress(&self, tree: &Tree, next: &Rewrite, checksums: &Checksums) {
        if let Err(error) = tree
            .progress(next)
            .save(&self.folder, tree.marker, checksums)
        {
            tracing::debug!(%error, "a start after a kill during this checkpoint would be slow");
        }
    }

    /// While sled is closed, any segment may be needed.
    pub fn segments_needed(&self) -> usize {
        (self.with_tree(|tree| Ok(tree.segments_needed()))).unwrap_or(usize::MAX)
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
        let mut if_failed = Trust::Interrupted;
        let write_and_record = || {
            let no_batch = Rewrite::default();
            self.save_progress(tree_of(&self.contents.blocks.read())?, &no_batch, checksums);
            write(checksums)?;
            self.with_tree(|tree| tree.database.sync())?;
            crash::point("checkpoint");
            checksums.record(&self.folder)?;
            // A cut would otherwise be recorded as right.
            if checksums.segment_count() < self.segments_needed() {
                if_failed = Trust::LacksSegment;
                return Err(io::Error::other("the file db has lost its end"));
            }
            checksums.save(&self.folder, state.marker)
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
            state.trust = if_failed;
            self.close_sled(state)?;
        }
        Err(error)
    }
}

fn tree_of(blocks: &Blocks) -> io::Result<&Tree> {
    match blocks {
        Blocks::Sled(tree) => Ok(tree),
        _ => Err(io::Error::other("sled is not open")),
    }
}
