//! Where a store lives and how much memory it may use.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// Has no `Debug`, because a URL may hold a password.
#[derive(Clone)]
pub enum Location {
    /// sled's own folder. The caller keeps other processes out of it.
    Sled(PathBuf),
    Postgres(String),
    /// In memory, thrown away on close. For simulation.
    Temporary,
}

impl Location {
    /// Whether sled has kept a database in `folder`. If not, opening it would make an empty one.
    pub fn holds_sled(folder: &Path) -> bool {
        crate::sled_backend::is_store(folder)
    }
}

#[derive(Clone)]
pub struct Options {
    pub location: Location,
    /// Small, hot key spaces that are held whole in memory.
    pub resident_prefixes: Vec<String>,
    /// Called once a group is durable, before its writers hear of it.
    pub on_commit: Option<Arc<dyn Fn(CommitStats) + Send + Sync>>,
    /// How far back a watch can start, in bytes of changes.
    pub history_bytes: usize,
    /// Bytes of recently read values.
    pub cache_bytes: usize,
    /// Bytes kept for snapshots and transactions that outlive the history. Past it, the oldest
    /// fails its reads with `TooOld` and its commit with `Conflict`.
    pub snapshot_bytes: usize,
    pub sled: SledLimits,
}

/// The sizes at which sled is treated differently. Tests lower them to reach with a small store what a large one does.
#[derive(Clone, Copy, Debug)]
pub struct SledLimits {
    /// An interrupted sled below this size is made anew, which is hardly slower than its own recovery.
    pub rebuild_below_bytes: u64,
    /// How much sled may write before it is opened again. By default that depends on its size.
    pub reopen_after_bytes: Option<u64>,
}

impl Options {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            resident_prefixes: Vec::new(),
            on_commit: None,
            history_bytes: 16 << 20,
            cache_bytes: 32 << 20,
            snapshot_bytes: 128 << 20,
            sled: SledLimits {
                rebuild_below_bytes: 32 << 20,
                reopen_after_bytes: None,
            },
        }
    }
}

/// One durable group of transactions.
#[derive(Clone, Copy, Debug)]
pub struct CommitStats {
    pub transactions: usize,
    pub keys: usize,
    pub elapsed: Duration,
}
