//! Opens sled and makes its writes durable, which sled 0.34 does not do by itself:
//!
//! - its `flush` only calls `sync_file_range`, which does not survive a power cut (see `true_sync`);
//! - it never syncs the files under `blobs/`;
//! - a kill while it starts can leave a file that makes every later start report corruption.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::FileExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::tree::from_sled;
use crate::durable;

pub(super) const DB: &str = "db";
/// sled's unit of space in `db`.
pub(super) const SEGMENT_BYTES: u64 = 512 << 10;
/// sled's resident memory reaches several times this.
const CACHE_BYTES: u64 = 8 << 20;
/// How long sled's own threads may take to let go of a database that has been dropped.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Database {
    pub tree: sled::Db,
    pub folder: PathBuf,
    synced_blobs: Mutex<HashSet<String>>,
}

impl Database {
    /// sled gets no thread of its own, so it writes only when it is written to.
    pub fn open(folder: &Path) -> io::Result<Self> {
        await_release(folder)?;
        for name in names_in(folder)? {
            if name.ends_with(".generating") {
                fs::remove_file(folder.join(name))?;
            }
        }
        let config = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None);
        let database = Self {
            tree: catch_panic(|| config.open().map_err(from_sled))?,
            folder: folder.to_owned(),
            synced_blobs: Mutex::default(),
        };
        database.sync()?;
        durable::sync(&folder.join("conf"))?;
        durable::sync(folder)?;
        Ok(database)
    }

    /// Whether one of sled's own writes has failed. It must then be opened again.
    pub fn is_poisoned(&self) -> bool {
        self.tree.context.global_error().is_err()
    }

    /// `db` is synced here too, for what sled recovered from the page cache and did not write itself.
    pub fn sync(&self) -> io::Result<()> {
        self.tree.flush().map_err(from_sled)?;
        let mut synced = self.synced_blobs.lock();
        let present = HashSet::from_iter(blobs(&self.folder)?);
        for name in present.difference(&synced) {
            match File::open(self.folder.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                blob => blob?.sync_data()?,
            }
        }
        if !present.is_subset(&synced) {
            durable::sync(&self.folder.join("blobs"))?;
        }
        *synced = present;
        File::open(self.folder.join(DB))?.sync_data()
    }
}

/// The last segment may be short.
pub(super) fn read_segment<'a>(
    db: &File,
    index: usize,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    buffer.resize(SEGMENT_BYTES as usize, 0);
    let (offset, mut length) = (index as u64 * SEGMENT_BYTES, 0);
    while let read @ 1.. = db.read_at(&mut buffer[length..], offset + length as u64)? {
        length += read;
    }
    Ok(&buffer[..length])
}

/// A short last segment counts as one.
pub(super) fn length_in_segments(db: &File) -> io::Result<usize> {
    Ok(db.metadata()?.len().div_ceil(SEGMENT_BYTES) as usize)
}

/// How many segments `db` has, without blank ones at its end. sled shortens it from several threads, so a late one
/// may add those.
pub(super) fn segments_in(db: &File) -> io::Result<usize> {
    let (mut count, mut buffer) = (length_in_segments(db)?, Vec::new());
    while count > 0 && is_blank(db, count - 1, &mut buffer)? {
        count -= 1;
    }
    Ok(count)
}

pub(super) fn is_blank(db: &File, index: usize, buffer: &mut Vec<u8>) -> io::Result<bool> {
    const ZEROS: [u8; 64] = [0; 64];
    let are_zeros = |bytes: &[u8]| ZEROS.starts_with(bytes);
    let mut start = ZEROS;
    let length = db.read_at(&mut start, index as u64 * SEGMENT_BYTES)?;
    Ok(are_zeros(&start[..length])
        && read_segment(db, index, buffer)?
            .chunks(ZEROS.len())
            .all(are_zeros))
}

/// A missing folder holds nothing.
pub(super) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        files => {
            (files?.map(|file| Ok(file?.file_name().to_string_lossy().into_owned()))).collect()
        }
    }
}

/// The files in which sled keeps large nodes, by their paths from `folder`.
pub(super) fn blobs(folder: &Path) -> io::Result<Vec<String>> {
    let names = names_in(&folder.join("blobs"))?.into_iter();
    Ok(names.map(|name| format!("blobs/{name}")).collect())
}

/// sled panics on some I/O errors. They are failures like any other.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(io::Error::other("sled panicked")))
}

/// Waits until no sled has the folder open.
pub(super) fn await_release(folder: &Path) -> io::Result<()> {
    let db = match File::open(folder.join(DB)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        db => db?,
    };
    let started = Instant::now();
    loop {
        match db.try_lock() {
            Ok(()) => return db.unlock(),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() > RELEASE_TIMEOUT => {
                return Err(io::Error::other("another process is using it"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// After a failed sync Linux keeps showing pages that never reached the disk. This drops them, so
/// that what is read next is really there.
pub(super) fn forget_cached_pages(folder: &Path) -> io::Result<()> {
    let db = File::open(folder.join(DB))?;
    db.sync_data()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&db, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}
