//! `sutler verify` and `sutler salvage`. They need no running server, and change nothing that they read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sutler_migrations::DataDir;
use sutler_store::{backup, seal::SealingKey};

use super::{logs::say, secrets};

#[derive(clap::Args)]
struct Place {
    /// The data directory of a server that is stopped
    #[arg(long, env = "SUTLER_DATA_DIR", default_value = "./sutler-data")]
    data_dir: PathBuf,
    /// The key that the data should be sealed with [default: secret.key in the data directory, if it is there]
    #[arg(long, env = "SUTLER_KEY_FILE")]
    key_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Verify {
    /// A data directory, or a file from `sutler backup` [default: --data-dir]
    path: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Salvage {
    /// The backup to write, which must not exist yet
    file: PathBuf,
    #[command(flatten)]
    place: Place,
}

impl Place {
    fn lock(&self) -> Result<DataDir> {
        let path = self.data_dir.display();
        ensure!(self.data_dir.is_dir(), "there is no data directory {path}");
        Ok(DataDir::lock(&self.data_dir)?)
    }

    /// The key's file and its fingerprint, if there is a key to check.
    fn key(&self) -> Result<Option<(PathBuf, String)>> {
        let path = (self.key_file.clone()).unwrap_or_else(|| self.data_dir.join("secret.key"));
        let Some(text) = secrets::read(&path)? else {
            ensure!(
                self.key_file.is_none(),
                "the key file {} is missing",
                path.display()
            );
            return Ok(None);
        };
        let key = SealingKey::from_text(&text);
        let key = key.with_context(|| format!("cannot use the key file {}", path.display()))?;
        Ok(Some((path, key.fingerprint())))
    }

    /// Says whether there was a key to check.
    fn check_key(&self, what: &Path, fingerprints: &str) -> Result<&'static str> {
        let Some((file, fingerprint)) = self.key()? else {
            return Ok("No key was checked; name one with --key-file.");
        };
        ensure!(
            fingerprints.split(',').any(|it| it == fingerprint),
            "{} names another key than the one in {}; give the right --key-file, or put a backup of the damaged file back",
            what.display(),
            file.display()
        );
        Ok("The key fits.")
    }
}

impl Verify {
    pub async fn run(mut self) -> Result<()> {
        let path = self.path.unwrap_or_else(|| self.place.data_dir.clone());
        let name = path.display();
        ensure!(path.exists(), "there is no data directory or backup {name}");
        let (keys, revision, key) = if path.is_dir() {
            self.place.data_dir.clone_from(&path);
            let directory = self.place.lock()?;
            let verified = directory.verify()?;
            for finding in &verified.findings {
                say(&format!(
                    "Warning: {finding}. That lost nothing, and the next start repairs it."
                ));
            }
            let key = match directory.key_fingerprint().zip(verified.needed_keys) {
                Some((known, needed)) => {
                    self.place.check_key(&path.join("key.fingerprint"), known)?;
                    self.place.check_key(&path, &needed)?
                }
                None => "It names no key.",
            };
            (verified.keys, verified.revision, key)
        } else {
            let summary = backup::verify(&path).await?;
            let key = match self.place.key_file {
                Some(_) => self.place.check_key(&path, &summary.key_fingerprint)?,
                None => "No key was checked; name one with --key-file.",
            };
            (summary.keys, summary.revision, key)
        };
        say(&format!(
            "{name} is whole: {keys} records as of revision {revision}. {key}"
        ));
        Ok(())
    }
}

impl Salvage {
    pub async fn run(self) -> Result<()> {
        let directory = self.place.lock()?;
        let fingerprint = match directory.key_fingerprint() {
            Some(known) => known.to_owned(),
            None => {
                (self
                    .place
                    .key()?
                    .context("key.fingerprint is missing; name the key with --key-file")?)
                .1
            }
        };
        let salvaged = directory.salvage(&self.file, &fingerprint)?;
        for finding in &salvaged.findings {
            say(&format!("Damage: {finding}."));
        }
        let (keys, file) = (salvaged.keys, self.file.display());
        say(&format!(
            "Saved {keys} records to {file}. Load it into a new data directory with `sutler restore`."
        ));
        say(match salvaged.findings.is_empty() {
            true => "Nothing was lost.",
            false => {
                "Objects may be missing or out of date, and deleted ones may be back. Compare them with what your brokers hold."
            }
        });
        Ok(())
    }
}
