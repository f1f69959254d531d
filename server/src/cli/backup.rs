//! `sutler backup`. The download gets its name only once it is whole, checked and on the disk, so
//! a failure never costs the backup that was there before.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use reqwest::Method;
use serde_json::json;
use sutler_api::API_PREFIX;
use sutler_store::{backup, durable};

use super::context::Context;

#[derive(clap::Args)]
pub struct Backup {
    /// Where to save it. Only you can read it; a file of that name is replaced
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (file, name) = (&self.file, self.file.display());
        // Renaming onto a device or a link, such as /dev/stdout, would replace it.
        let is_special = file.symlink_metadata().is_ok_and(|it| !it.is_file());
        ensure!(
            !is_special && file != Path::new("-"),
            "{name} is not a plain file; name one, or stream GET {API_PREFIX}/backup"
        );
        let cannot_write = || format!("cannot write {name}");
        let mut draft = tempfile::Builder::new()
            .prefix(".sutler-backup-")
            .tempfile_in(file.parent().unwrap_or(file))
            .with_context(cannot_write)?;

        let client = context.client()?;
        let request = client.request(Method::GET, &format!("{API_PREFIX}/backup"));
        let mut response = client.send(request).await?;
        let unchanged = || format!("the download failed, so {name} is as it was; try again");
        while let Some(part) = response.chunk().await.with_context(unchanged)? {
            draft.write_all(&part).with_context(cannot_write)?;
        }
        draft.as_file().sync_all().with_context(cannot_write)?;
        let summary = backup::verify(draft.path()).await.with_context(unchanged)?;
        (draft.persist(file).map_err(|failure| failure.error))
            .and_then(|_| durable::sync_parent(file))
            .with_context(cannot_write)?;

        context.say(format!(
            "Saved {} records at revision {} as {name}. Restoring it takes the server's key file, which is not in it.",
            summary.keys, summary.revision
        ))?;
        context.show_to_scripts(&json!({
            "file": name.to_string(),
            "format": summary.format,
            "revision": summary.revision.to_string(),
            "records": summary.keys,
            "keyFingerprint": summary.key_fingerprint,
        }))
    }
}
