//! Stored format versions, and the only way the server opens a store: checked, and upgraded first
//! if it is old.

mod backup;
mod data_dir;
mod database;
mod refusal;
mod steps;

use std::path::Path;

pub use backup::{backup, restore};
pub use data_dir::{DataDir, Opened};
pub use sutler_store::{Error, Options, Result};

/// The format that this build reads and writes.
pub const CURRENT_FORMAT: u32 = 1;

/// Locks the data directory and opens its store, or the one at `postgres_url`, with no check of
/// the sealing key. `DataDir::open` has one.
pub async fn open(
    data_dir: &Path,
    postgres_url: Option<&str>,
    configure: impl FnOnce(&mut Options),
) -> Result<Opened> {
    DataDir::lock(data_dir)?
        .open(postgres_url, None, configure)
        .await
}

#[cfg(test)]
mod tests;
