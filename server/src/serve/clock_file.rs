//! The file `clock`, which keeps the server's time from going back across a restart.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use sutler_api::Timestamp;
use sutler_store::Store;

use crate::support::clock::{self, Clock};

const INTERVAL: Duration = Duration::from_millis(250);
/// A smaller step is not worth a warning.
const NOTICEABLE: Duration = Duration::from_secs(5);

pub(super) struct ClockFile(PathBuf);

impl ClockFile {
    /// A file that is missing or unreadable holds nothing back.
    pub fn resume(data_dir: &Path) -> Self {
        let path = data_dir.join("clock");
        let saved = fs::read_to_string(&path).ok();
        if let Some(time) = saved.as_deref().and_then(checked_time) {
            clock::never_before(time);
        }
        Self(path)
    }

    /// Notes the time whenever the store has changed, since only what is stored can wait for a time that is lost.
    pub async fn keep(self, store: Store) {
        let (mut noted, mut has_warned) = (0, false);
        loop {
            let now = Clock::System.now();
            let lead = clock::lead();
            if !std::mem::replace(&mut has_warned, lead > NOTICEABLE) && has_warned {
                tracing::warn!(
                    seconds = lead.as_secs(),
                    "the system clock has stepped back; the server's time goes on, a tenth slower, until the two meet"
                );
            }
            if std::mem::replace(&mut noted, store.head()) != noted {
                let (path, text) = (self.0.clone(), format!("{now:.3}\n").repeat(2));
                // In place and at one length, so that it needs no room and a kill cannot leave it empty.
                let write = move || {
                    let mut options = fs::File::options();
                    let file = options
                        .write(true)
                        .create(true)
                        .truncate(false)
                        .open(path)?;
                    file.write_all_at(text.as_bytes(), 0)?;
                    file.set_len(text.len() as u64)
                };
                if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
                    tracing::debug!(%error, "cannot write the file clock");
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

/// The time stands there twice, so that damage cannot pass for a later one.
fn checked_time(text: &str) -> Option<Timestamp> {
    let (first, second) = text.trim_end().split_once('\n')?;
    (first == second).then(|| first.parse().ok())?
}
