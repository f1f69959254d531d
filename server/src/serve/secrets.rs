//! The sealing keys' files.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use sutler_store::seal::{Keyring, SealingKey};

use crate::support::{document::read_file, private_file};

#[derive(clap::Args)]
pub(super) struct KeyFiles {
    /// The key that seals Secrets [default: secret.key in the data directory, which a first start makes]
    #[arg(long, env = "SUTLER_KEY_FILE")]
    key_file: Option<PathBuf>,
    /// A key that the data may still be sealed with; may be repeated
    #[arg(long, env = "SUTLER_OLD_KEY_FILE")]
    old_key_file: Vec<PathBuf>,
}

impl KeyFiles {
    pub fn current(&self, data_dir: &Path) -> PathBuf {
        (self.key_file.clone()).unwrap_or_else(|| data_dir.join("secret.key"))
    }

    /// Reads the keys, or makes one if nothing has been sealed yet. Also says whether it made one.
    pub fn load(&self, data_dir: &Path, is_sealed: bool) -> Result<(Keyring, bool)> {
        let path = self.current(data_dir);
        // A key that nobody chose, and so nobody has a copy of, must never take over from an old one.
        let is_change = !self.old_key_file.is_empty();
        let (key, is_new) = match read_key(&path)? {
            Some(key) => (key, false),
            None if is_change => bail!(
                "the key file {} is missing; make a new key with `sutler key new`, and name it with --key-file",
                path.display()
            ),
            None if is_sealed => bail!(
                "the key file {} is missing, and the data is sealed with it; put it back, or name it with --key-file",
                path.display()
            ),
            None => make_key(&path)?,
        };
        let mut keys = Keyring::new(key);
        for path in &self.old_key_file {
            let missing = || format!("--old-key-file {} is missing", path.display());
            keys = keys.with_old_key(read_key(path)?.with_context(missing)?);
        }
        Ok((keys, is_new))
    }
}

fn read_key(path: &Path) -> Result<Option<SealingKey>> {
    (read(path)?
        .map(|text| SealingKey::from_text(&text))
        .transpose())
    .with_context(|| format!("cannot use the key file {}", path.display()))
}

/// Replicas that start together may share a file that does not exist yet, and then the first one's key counts.
fn make_key(path: &Path) -> Result<(SealingKey, bool)> {
    let key = SealingKey::generate()?;
    let cannot_write = || format!("cannot write the key file {}", path.display());
    match private_file::create(path, &key.to_text()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Ok((read_key(path)?.with_context(cannot_write)?, false))
        }
        made => made.map(|()| (key, true)).with_context(cannot_write),
    }
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match read_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .with_context(|| format!("cannot read {}", path.display())),
    }
}
