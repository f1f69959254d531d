//! Keeps sled away from a full disk, since it cannot go on after one of its writes has failed.

use std::{fs, io, path::Path};

use crate::error::{Error, Result};

/// An empty file that holds blocks back, so that sled can start even on a disk that others filled.
const BALLAST: &str = "ballast";
/// As it starts, sled fills up a 512 KiB segment of its log, may begin the next, and writes a snapshot.
const SMALLEST_BALLAST: u64 = 3 << 19;

/// Bytes free, and how many of them must stay free for sled's cleaner.
fn measure(folder: &Path) -> io::Result<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder)?;
    let total = disk.f_blocks.saturating_mul(disk.f_frsize);
    // Some file systems report no size at all.
    let free = if total == 0 {
        u64::MAX
    } else {
        disk.f_bavail.saturating_mul(disk.f_frsize)
    };
    Ok((free, (total / 16).clamp(2 << 20, 64 << 20)))
}

/// Whether there is room to write `bytes`, which sled may rewrite a few times over.
pub(super) fn check(folder: &Path, bytes: usize) -> Result<()> {
    let (free, reserve) = measure(folder)
        .map_err(|error| Error::Unavailable(format!("cannot measure its disk: {error}")))?;
    let needed = reserve + 4 * bytes as u64;
    if free >= needed {
        return Ok(());
    }
    let message = format!(
        "its disk has {} KiB free and writing needs {} KiB; free some space",
        free >> 10,
        needed >> 10
    );
    Err(Error::Full(message))
}

/// Holds the ballast if the disk has room, and gives it up if not. Returns whether it has room.
pub(super) fn trim_ballast(folder: &Path) -> io::Result<bool> {
    let (free, reserve) = measure(folder)?;
    let path = folder.join(BALLAST);
    if free < reserve {
        if path.exists() {
            fs::remove_file(path)?;
        }
        return Ok(false);
    }
    let ballast = fs::File::options().append(true).create(true).open(path)?;
    if let Err(error) = rustix::fs::fallocate(
        ballast,
        rustix::fs::FallocateFlags::KEEP_SIZE,
        0,
        (reserve / 8).max(SMALLEST_BALLAST),
    ) {
        tracing::debug!(%error, "this file system cannot hold space back");
    }
    Ok(true)
}
