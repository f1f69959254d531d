//! Backups, stamped with this build's format, and restores that check everything before they write.

use std::path::Path;

use sutler_store::{
    Result, Store,
    backup::{self, Backup, Summary},
    seal::{KeyState, Keyring, SealingKey},
};

use crate::{checks, data_dir::DataDir, database, keys::SEPARATOR, steps::CURRENT_FORMAT};

/// A consistent copy of `store` as it is now. Writes go on while it is read.
/// `key` is the one that seals.
pub async fn backup(store: &Store, key: &SealingKey) -> Result<Backup> {
    let snapshot = store.snapshot().await?;
    let entry = snapshot.get(KeyState::KEY).await?;
    let state = KeyState::of(entry.as_ref(), &key.fingerprint())?;
    let needed = Vec::from_iter(state.needed()).join(SEPARATOR);
    Ok(backup::stream_needing(snapshot, CURRENT_FORMAT, &needed))
}

/// Loads a backup into the empty database at `postgres_url`, or else into an unused `data_dir`.
/// One in an older format is upgraded when the server next starts.
pub async fn restore(
    file: &Path,
    data_dir: &Path,
    postgres_url: Option<&str>,
    key: &SealingKey,
) -> Result<Summary> {
    restore_with_keys(file, data_dir, postgres_url, &key.clone().into()).await
}

/// Like [`restore`], for a backup that may need old keys.
pub async fn restore_with_keys(
    file: &Path,
    data_dir: &Path,
    postgres_url: Option<&str>,
    keys: &Keyring,
) -> Result<Summary> {
    let summary = backup::verify(file).await?;
    let place = format!("the backup {}", file.display());
    checks::check_format(&place, summary.format, CURRENT_FORMAT)?;
    for fingerprint in summary.key_fingerprint.split(SEPARATOR) {
        keys.require(&place, fingerprint)?;
    }
    match postgres_url {
        Some(url) => database::restore(url, file, &summary).await?,
        None => DataDir::lock(data_dir)?.restore(file, &summary).await?,
    }
    Ok(summary)
}
