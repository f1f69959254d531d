//! The sealing key's file.

use std::{
    io::{self, ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};
use sutler_store::{durable, seal::SealingKey};
use tempfile::NamedTempFile;

use crate::support::document::read_file;

/// Reads the key, or makes one if nothing has been sealed yet. Also says whether it made one.
pub(super) fn sealing_key(path: &Path, is_sealed: bool) -> Result<(SealingKey, bool)> {
    let place = path.display();
    match read(path)? {
        Some(text) => Ok((
            SealingKey::from_text(&text)
                .with_context(|| format!("cannot use the key file {place}"))?,
            false,
        )),
        None if is_sealed => {
            bail!(
                "the key file {place} is missing, and the data is sealed with it; put it back, or name it with --key-file"
            )
        }
        None => {
            let key = SealingKey::generate()?;
            match create(path, &key) {
                Ok(()) => Ok((key, true)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => sealing_key(path, true),
                Err(error) => Err(error).context(format!("cannot write the key file {place}")),
            }
        }
    }
}

/// Never replaces a file, since replicas that start together may share one that does not exist yet.
fn create(path: &Path, key: &SealingKey) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(key.to_text().as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    durable::sync_parent(path)
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match read_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .with_context(|| format!("cannot read {}", path.display())),
    }
}
