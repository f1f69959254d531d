//! Opens sled and makes its writes durable, which sled 0.34 does not do by itself:
//!
//! - its `flush` only calls `sync_file_range`, which does not survive a power cut (see `true_sync`);
//! - it never syncs the files under `blobs/`;
//! - a kill while it starts can leave a file that makes every later start report corruption.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{layout::Batch, space};
use crate::{durable, entry::Revision};

/// sled's resident memory reaches about three times this.
const CACHE_BYTES: u64 = 8 << 20;
/// sled's default for the background thread that reclaims space.
const CLEANER_INTERVAL_MS: u64 = 500;
/// Present until sled has first started in the folder. Nothing beside it was ever acknowledged.
const UNFINISHED: &str = "unfinished";
/// How long sled's own threads may take to let go of a database that has been dropped.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Database {
    pub tree: sled::Db,
    /// `None` for a temporary database.
    files: Option<Files>,
    /// False when it was opened on a full disk, only to be read.
    has_cleaner: bool,
}

struct Files {
    log: File,
    blobs: PathBuf,
    synced_blobs: Mutex<HashSet<(PathBuf, u64)>>,
}

impl Database {
    pub fn temporary() -> sled::Result<Self> {
        let config = sled::Config::new()
            .temporary(true)
            .flush_every_ms(None)
            .cache_capacity(CACHE_BYTES);
        Ok(Self {
            tree: config.open()?,
            files: None,
            has_cleaner: false,
        })
    }

    pub fn open(folder: &Path) -> sled::Result<Self> {
        fs::create_dir_all(folder)?;
        await_release(folder)?;
        let is_new = remove_leftovers(folder)?;
        let has_cleaner = space::trim_ballast(folder)?;
        let tree = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(has_cleaner.then_some(CLEANER_INTERVAL_MS))
            .open()?;
        let files = Files {
            log: File::open(folder.join("db"))?,
            blobs: folder.join("blobs"),
            synced_blobs: Mutex::default(),
        };
        let database = Self {
            tree,
            files: Some(files),
            has_cleaner,
        };
        // After a kill, sled recovers writes that reached only the page cache.
        database.sync()?;
        durable::sync(&folder.join("conf"))?;
        durable::sync(folder)?;
        durable::sync_parent(folder)?;
        if is_new {
            fs::remove_file(folder.join(UNFINISHED))?;
            durable::sync(folder)?;
        }
        Ok(database)
    }

    /// Whether one of sled's own writes has failed, perhaps in the background.
    pub fn is_poisoned(&self) -> bool {
        self.tree.context.global_error().is_err()
    }

    /// Fails if the database must be reopened before it is written.
    pub fn check_writable(&self) -> sled::Result<()> {
        if self.files.is_some() && !self.has_cleaner {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        self.tree.context.global_error()
    }

    pub fn commit(&self, batch: Batch, head: Revision) -> sled::Result<()> {
        batch.write(&self.tree, head)?;
        self.sync()
    }

    /// The log is synced here too, for what sled recovered from the page cache and did not write itself.
    pub fn sync(&self) -> sled::Result<()> {
        if let Some(files) = &self.files {
            self.tree.flush()?;
            files.sync_new_blobs()?;
            files.log.sync_data()?;
        }
        Ok(())
    }
}

impl Files {
    /// The listing is cheap, since chunking leaves this folder all but empty. Sizes are compared
    /// too, because sled's cleaner may have been half way through a blob at the last sync.
    fn sync_new_blobs(&self) -> io::Result<()> {
        let mut synced = self.synced_blobs.lock();
        let mut present = HashSet::new();
        for blob in fs::read_dir(&self.blobs)? {
            let path = blob?.path();
            let file = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            let version = (path, file.metadata()?.len());
            if !synced.contains(&version) {
                file.sync_data()?;
            }
            present.insert(version);
        }
        if !present.is_subset(&synced) {
            durable::sync(&self.blobs)?;
        }
        *synced = present;
        Ok(())
    }
}

/// Clears away what a kill left behind. Returns whether the database is still to be made.
fn remove_leftovers(folder: &Path) -> io::Result<bool> {
    let marker = folder.join(UNFINISHED);
    let paths = fs::read_dir(folder)?
        .map(|file| Ok(file?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    let is_new = paths.is_empty() || paths.contains(&marker);
    for path in paths.iter().filter(|path| **path != marker) {
        if is_new && path.is_dir() {
            fs::remove_dir_all(path)?;
        } else if is_new
            || path
                .extension()
                .is_some_and(|extension| extension == "generating")
        {
            fs::remove_file(path)?;
        }
    }
    if is_new {
        File::create(&marker)?;
        durable::sync(folder)?;
    }
    Ok(is_new)
}

/// Waits until no sled has the folder open.
pub(super) fn await_release(folder: &Path) -> io::Result<()> {
    let log = match File::open(folder.join("db")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        log => log?,
    };
    let started = Instant::now();
    loop {
        match log.try_lock() {
            Ok(()) => return log.unlock(),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() > RELEASE_TIMEOUT => {
                return Err(io::Error::other("another process is using it"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// After a failed sync Linux keeps showing pages that never reached the disk. This drops them, so
/// that the next start reads what is really there.
pub(super) fn forget_cached_pages(folder: &Path) -> io::Result<()> {
    let log = File::open(folder.join("db"))?;
    log.sync_data()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&log, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}
