//! Keeps the store away from a full disk, and keeps room on it for the writes that free some.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use rustix::fs::FallocateFlags;

use super::files::{DB, SEGMENT_BYTES};

/// A file that only holds blocks back, so that objects can be deleted even on a disk that others filled.
const BALLAST: &str = "ballast";
/// What even an empty sled may take.
pub(super) const SLED_NEEDS: u64 = 4 * SEGMENT_BYTES;

pub(super) struct Space {
    pub free: u64,
    /// How much must stay free of all writes but those that delete.
    pub reserve: u64,
}

impl Space {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        let total = disk.f_blocks.saturating_mul(disk.f_frsize);
        Ok(Self {
            // Some file systems report no size at all.
            free: match total {
                0 => u64::MAX,
                _ => disk.f_bavail.saturating_mul(disk.f_frsize),
            },
            reserve: (total / 16).clamp(8 << 20, 64 << 20),
        })
    }

    pub fn require(&self, needed: u64) -> io::Result<()> {
        if self.free >= needed {
            return Ok(());
        }
        let (free, needed) = (self.free >> 10, needed >> 10);
        let message = format!("its disk has {free} KiB free and writing needs {needed} KiB");
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }
}

/// Whether one of sled's usual steps could take much of the room that is left. Each change to a node may make it
/// move another, so it can write twenty times what it is given.
pub(super) fn is_tight(folder: &Path) -> bool {
    Space::of(folder).is_ok_and(|it| it.free < 32 << 20)
}

/// Whether there is room to write `bytes`, which sled may rewrite a few times over, and leave the reserve.
pub(super) fn require_room(folder: &Path, bytes: usize) -> io::Result<()> {
    let space = Space::of(folder)?;
    space.require(space.reserve + 3 * bytes as u64)
}

/// Whether `bytes` are free, if need be at the cost of the reserve and the ballast.
pub(super) fn require_any(folder: &Path, bytes: u64) -> io::Result<()> {
    if Space::of(folder)?.free < bytes && fs::remove_file(folder.join(BALLAST)).is_ok() {
        // A journal gives the blocks back only when it commits.
        crate::durable::sync(folder)?;
    }
    Space::of(folder)?.require(bytes)
}

/// Puts the ballast in place, if the disk has room for it.
pub(super) fn hold_ballast(folder: &Path) -> io::Result<()> {
    let Space { free, reserve } = Space::of(folder)?;
    let (path, bytes) = (folder.join(BALLAST), (reserve / 8).max(3 * SLED_NEEDS / 2));
    if !path.exists() && free >= reserve + bytes + SLED_NEEDS {
        #[cfg(target_os = "linux")]
        let flags = FallocateFlags::KEEP_SIZE;
        #[cfg(not(target_os = "linux"))]
        let flags = FallocateFlags::empty();
        if let Err(error) = rustix::fs::fallocate(fs::File::create(path)?, flags, 0, bytes) {
            tracing::debug!(%error, "this file system cannot hold space back");
        }
    }
    Ok(())
}

/// What sled needs to start: it fills every hole in its file and its last segment, and writes a snapshot.
pub(super) fn needed_to_open(folder: &Path) -> u64 {
    let growth = |db: fs::Metadata| {
        let filled = db.len().next_multiple_of(SEGMENT_BYTES);
        filled.saturating_sub(db.blocks() * 512) + filled / 1024
    };
    (64 << 10) + folder.join(DB).metadata().map_or(0, growth)
}

/// Gives the file system the segments that sled has just zeroed as free. The file reads the same afterwards.
#[cfg(target_os = "linux")]
pub(super) fn release_free_segments(folder: &Path) -> io::Result<()> {
    let db = (fs::File::options().read(true).write(true)).open(folder.join(DB))?;
    let mut buffer = Vec::new();
    for index in 0..db.metadata()?.len() / SEGMENT_BYTES {
        if super::files::is_blank(&db, index as usize, &mut buffer)? {
            let offset = index * SEGMENT_BYTES;
            let flags = FallocateFlags::KEEP_SIZE | FallocateFlags::PUNCH_HOLE;
            if let Err(error) = rustix::fs::fallocate(&db, flags, offset, SEGMENT_BYTES) {
                tracing::debug!(%error, "this file system cannot take a part of a file back");
                break;
            }
        }
    }
    db.sync_all()
}

/// Only Linux's `fallocate` punches holes. Elsewhere the segments stay in the file, for sled to use again.
#[cfg(not(target_os = "linux"))]
pub(super) fn release_free_segments(_folder: &Path) -> io::Result<()> {
    Ok(())
}
