//! Checks that a data directory, a database and a backup share. `place` names which it is.

use std::path::Path;

use sutler_store::{Error, Result, backup::Summary, seal::SealingKey};

pub(crate) fn check_format(place: &str, found: u32, newest: u32) -> Result<()> {
    if found > newest {
        return Err(Error::Open(format!(
            "{place} is in format {found}, but this version of Sutler reads only up to format {newest}; use a newer version"
        )));
    }
    Ok(())
}

pub(crate) fn check_key(place: &str, fingerprint: Option<&str>, key: &SealingKey) -> Result<()> {
    if fingerprint.is_some_and(|fingerprint| fingerprint != key.fingerprint()) {
        return Err(Error::WrongKey(place.to_owned()));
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
