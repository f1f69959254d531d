//! Backups, stamped with this build's format, and restores that check everything before they write.

use std::path::Path;

use sutler_store::{
    Result, Store,
    backup::{self, Backup, Summary},
    seal::SealingKey,
};

use crate::{checks, data_dir::DataDir, database, steps::CURRENT_FORMAT};

/// A consistent copy of `store` as it is now. Writes go on while it is read.
pub async fn backup(store: &Store, key: &SealingKey) -> Result<Backup> {
    Ok(backup::stream(store.snapshot().await?, CURRENT_FORMAT, key))
}

/// Loads a backup into the empty database at `postgres_url`, or else into an unused `data_dir`.
/// One in an older format is upgraded when the server next starts.
pub async fn restore(
    file: &Path,
    data_dir: &Path,
    postgres_url: Option<&str>,
    key: &SealingKey,
) -> Result<Summary> {
    let summary = backup::verify(file).await?;
    let place = format!("the backup {}", file.display());
    checks::check_format(&place, summary.format, CURRENT_FORMAT)?;
    checks::check_key(&place, Some(&summary.key_fingerprint), key)?;
    match postgres_url {
        Some(url) => database::restore(url, file, &summary).await?,
        None => DataDir::lock(data_dir)?.restore(file, &summary).await?,
    }
    Ok(summary)
}
