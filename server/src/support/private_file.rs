//! New files that hold a secret.

use std::{
    io::{self, Write},
    path::Path,
};

use sutler_store::durable;
use tempfile::NamedTempFile;

/// Only its owner can read it, it appears whole and on the disk, and it never replaces a file.
pub fn create(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    durable::sync_parent(path)
}
