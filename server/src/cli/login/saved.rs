//! What `sutler login` and `sutler use` keep, in a file that only the user can read.

use std::{
    collections::BTreeMap,
    fs::{DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use sutler_api::Timestamp;
use tempfile::NamedTempFile;
use url::Url;

use crate::{cli::connection::env_var, support::document::read_file};

pub const FOLDER_VARIABLE: &str = "SUTLER_CONFIG_DIR";
const FILE: &str = "servers.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// The URL of the server in use.
    pub current: Option<String>,
    servers: BTreeMap<String, SavedServer>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedServer {
    pub namespace: Option<String>,
    pub trusted_pem: Option<String>,
    pub login: Option<SavedLogin>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedLogin {
    pub provider: String,
    pub token: String,
    pub expires_at: Timestamp,
    /// A little before it expires.
    pub refresh_at: Timestamp,
    pub refresh_token: Option<String>,
}

pub fn folder() -> Result<PathBuf> {
    (env_var(FOLDER_VARIABLE).map(PathBuf::from))
        .or_else(|| Some(dirs::config_dir()?.join("sutler")))
        .with_context(|| format!("there is no home folder; set {FOLDER_VARIABLE}"))
}

/// How a server's URL is saved.
pub fn name_of(server: &Url) -> String {
    server.as_str().trim_end_matches('/').to_owned()
}

impl Saved {
    /// A user with no home folder to read, as in many containers, has saved nothing.
    pub fn read() -> Result<Self> {
        use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let Ok(file) = folder().map(|it| it.join(FILE)) else {
            return Ok(Self::default());
        };
        let place = file.display();
        match read_file(&file) {
            // serde's own words may quote a token.
            Ok(text) => serde_json::from_str(&text).map_err(|fault| {
                let line = fault.line();
                anyhow!(
                    "{place} is damaged at line {line}; delete it, and run `sutler login` again"
                )
            }),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
                Ok(Self::default())
            }
            Err(error) => Err(error).context(format!("cannot read {place}")),
        }
    }

    pub fn of(&self, server: &Url) -> Option<&SavedServer> {
        self.servers.get(&name_of(server))
    }

    pub fn of_mut(&mut self, server: &Url) -> &mut SavedServer {
        self.servers.entry(name_of(server)).or_default()
    }
}

/// The file, locked against other commands: an issuer may let a refresh token be used only once.
pub struct Editing {
    pub saved: Saved,
    folder: PathBuf,
    _lock: File,
}

impl Editing {
    pub async fn begin() -> Result<Self> {
        let folder = folder()?;
        let locked = folder.clone();
        let lock = tokio::task::spawn_blocking(move || {
            (DirBuilder::new().recursive(true).mode(0o700)).create(&locked)?;
            let lock = File::open(&locked)?;
            lock.lock().map(|()| lock)
        });
        let lock = (lock.await?).with_context(|| format!("cannot use {}", folder.display()))?;
        Ok(Self {
            saved: Saved::read()?,
            folder,
            _lock: lock,
        })
    }

    pub fn save(self) -> Result<()> {
        let file = self.folder.join(FILE);
        let write = || -> Result<()> {
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec_pretty(&self.saved)?)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&file).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", file.display()))
    }
}
