//! `sutler restore`. It needs no running server, and finds the store and the key as `serve` does.

use std::path::PathBuf;

use anyhow::Result;

use super::{flags, logs::say, secrets};

#[derive(clap::Args)]
pub struct Restore {
    /// A file from `sutler backup`
    file: PathBuf,
    /// A data directory that no server has used
    #[arg(long, env = "SUTLER_DATA_DIR", default_value = "./sutler-data")]
    data_dir: PathBuf,
    /// The key of the server that was backed up [default: secret.key in the data directory]
    #[arg(long, env = "SUTLER_KEY_FILE")]
    key_file: Option<PathBuf>,
    /// The postgres:// URL of an empty database to restore into [default: sled, in the data directory]
    #[arg(long, env = "SUTLER_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let postgres_url = flags::postgres_url(self.store.as_deref())?;
        let key_file = (self.key_file).unwrap_or_else(|| self.data_dir.join("secret.key"));
        let (key, _) = secrets::sealing_key(&key_file, true)?;
        let summary =
            sutler_migrations::restore(&self.file, &self.data_dir, postgres_url, &key).await?;
        let store = postgres_url.map_or("--data-dir", |_| "--store");
        say(&format!(
            "Restored {} records as of revision {}. Make sure that the old server is stopped, then run `sutler serve` with the same {store} and --key-file.",
            summary.keys, summary.revision
        ));
        Ok(())
    }
}
