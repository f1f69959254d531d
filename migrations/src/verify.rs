//! Checks a stopped data directory, and saves what is left of a damaged one. Neither changes it.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use sutler_store::{Error, Inspection, Result, Revision, backup, durable, seal::KeyState};

use crate::{
    data_dir::{DataDir, cannot},
    keys::SEPARATOR,
    steps::CURRENT_FORMAT,
};

/// What a data directory was found to hold.
pub struct Verified {
    pub revision: Revision,
    pub keys: u64,
    /// The fingerprints of the keys that open it, with commas between. `None` if nothing names them.
    pub needed_keys: Option<String>,
    /// Damage that lost nothing, and that the next start repairs.
    pub findings: Vec<String>,
}

pub struct Salvaged {
    /// Index entries aside.
    pub keys: u64,
    /// Empty if nothing was lost.
    pub findings: Vec<String>,
}

impl DataDir {
    /// Reads every record, and fails as a start would unless all that was acknowledged is there. It blocks.
    pub fn verify(&self) -> Result<Verified> {
        self.check_live_folder()?;
        let store = self.inspect()?;
        if !store.is_whole {
            return Err(Error::Open(store.refusal(&self.folder(CURRENT_FORMAT))));
        }
        Ok(Verified {
            revision: store.revision(),
            keys: store.keys(),
            needed_keys: (self
                .key_fingerprint()
                .map(|known| needed_keys(&store, known)))
            .transpose()?,
            findings: store.findings,
        })
    }

    /// Writes every record that can still be read to the new backup `file`. It blocks.
    pub fn salvage(&self, file: &Path, known_keys: &str) -> Result<Salvaged> {
        let store = self.inspect()?;
        let needed = needed_keys(&store, known_keys)?;
        let mut options = File::options();
        let out = options.write(true).create_new(true).mode(0o600).open(file);
        let mut out = BufWriter::new(out.map_err(cannot("create", file))?);
        let write = || {
            let keys = backup::salvage(&store, CURRENT_FORMAT, &needed, &mut out)?;
            out.into_inner()?.sync_all()?;
            durable::sync_parent(file)?;
            io::Result::Ok(keys)
        };
        let keys = write().inspect_err(|_| drop(fs::remove_file(file)));
        Ok(Salvaged {
            keys: keys.map_err(cannot("write", file))?,
            findings: if store.is_whole {
                Vec::new()
            } else {
                store.findings
            },
        })
    }

    fn inspect(&self) -> Result<Inspection> {
        let folder = self.folder(CURRENT_FORMAT);
        if !sutler_store::Location::holds_sled(&folder) {
            let why = match self.folder(1).exists() {
                true => "format 1 keeps nothing to check against, so take a backup and verify that",
                false => "name a data directory that a server has used with sled, or a backup",
            };
            return Err(Error::Open(format!(
                "there is no store in {}; {why}",
                folder.display()
            )));
        }
        Inspection::thorough(&folder).map_err(cannot("read", &folder))
    }
}

/// `known` lists every key that the store has been started with.
fn needed_keys(store: &Inspection, known: &str) -> Result<String> {
    let entry = (store.get(KeyState::KEY)).map_err(|error| Error::Corrupt(error.to_string()))?;
    let state = KeyState::of(
        entry.as_ref(),
        known.split(SEPARATOR).next().unwrap_or(known),
    )?;
    Ok(Vec::from_iter(state.needed()).join(SEPARATOR))
}
