//! Checks that a data directory, a database and a backup share. `place` names which it is.

use std::path::Path;

use sutler_store::{Error, Result, backup::Summary};

pub(crate) fn check_format(place: &str, found: u32, newest: u32) -> Result<()> {
    if found > newest {
        return Err(Error::Open(format!(
            "{place} is in format {found}, but this version of Sutler reads only up to format {newest}; use a newer version"
        )));
    }
    Ok(())
}

pub(crate) fn check_unchanged(file: &Path, verified: &Summary, loaded: &Summary) -> Result<()> {
    if verified != loaded {
        return Err(Error::Open(format!(
            "{} changed during the restore; run it again",
            file.display()
        )));
    }
    Ok(())
}
