//! After a crash the last snapshot would bring deleted keys back, perhaps into the database of a later instance.

use std::time::Duration;

use redis::Value;
use tokio::time::{Instant, sleep};

use super::{
    marks::{Instance, Record},
    session::command,
};
use crate::drivers::driver::{Failure, Result};

const PAUSE: Duration = Duration::from_millis(50);

impl Instance<'_> {
    /// Succeeds only once a snapshot that began after the keys went has been saved. One that outlasts this call
    /// is waited for by the next.
    pub async fn replace_snapshot(&mut self, record: &Record) -> Result<()> {
        if !self.would_load_snapshot().await? {
            return Ok(());
        }
        let deadline = Instant::now() + self.driver.timeout / 2;
        let snapshots = &self.driver.snapshots;
        let process = self.admin.info("server").await?.remove("run_id");
        let process = process.unwrap_or_default();
        let has_begun = snapshots.lock().get(&record.name) == Some(&process);
        if !has_begun {
            self.begin_snapshot(deadline).await?;
            snapshots.lock().insert(record.name.clone(), process);
        }
        loop {
            let info = self.admin.info("persistence").await?;
            let is = |field: &str, value: &str| info.get(field).is_some_and(|it| it == value);
            if is("rdb_bgsave_in_progress", "0") {
                snapshots.lock().remove(&record.name);
                return match is("rdb_last_bgsave_status", "ok") {
                    true => Ok(()),
                    false => Err(waiting("the last one failed; see the server's log")),
                };
            }
            if Instant::now() > deadline {
                return Err(waiting("it is still being written"));
            }
            sleep(PAUSE).await;
        }
    }

    /// With `save ""` there may still be a file, from a `SAVE` or a replica's sync. Where there is no sign of one,
    /// none is made, since it would bring stale values back into a cache.
    async fn would_load_snapshot(&mut self) -> Result<bool> {
        if self.admin.setting("appendonly").await? == "yes" {
            return Ok(false);
        }
        let info = self.admin.info("persistence").await?;
        let is_counted = |field: &str| info.get(field).is_some_and(|it| it != "0");
        Ok(is_counted("rdb_saves")
            || is_counted("rdb_last_load_keys_loaded")
            || !self.admin.setting("save").await?.is_empty())
    }

    /// One that is running began before the keys went, so it does not count.
    async fn begin_snapshot(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let answers = self.admin.send(vec![command("BGSAVE")]).await?;
            match answers.as_slice() {
                [Value::ServerError(error)] if error.code() == "ERR" => {
                    if Instant::now() > deadline {
                        let words = error.details().unwrap_or_default();
                        return Err(waiting(&format!("it cannot begin: {words}")));
                    }
                }
                _ => return self.admin.check(&answers),
            }
            sleep(PAUSE).await;
        }
    }
}

fn waiting(reason: &str) -> Failure {
    Failure::Busy(format!(
        "the keys are deleted, but the server needs a snapshot without them, and {reason}"
    ))
}
