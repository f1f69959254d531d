//! Why this replica cannot serve, if it cannot. An outage is logged once, and so is its end.

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Health {
    faults: Mutex<Faults>,
    /// A fault that only a restart ends.
    fatal: watch::Sender<Option<Error>>,
}

#[derive(Default)]
struct Faults {
    read: Option<Error>,
    write: Option<Error>,
}

impl Faults {
    fn first(&self) -> Option<&Error> {
        self.read.as_ref().or(self.write.as_ref())
    }
}

impl Health {
    pub fn check(&self) -> Result<()> {
        self.check_fatal()?;
        self.faults.lock().first().cloned().map_or(Ok(()), Err)
    }

    pub fn check_fatal(&self) -> Result<()> {
        self.fatal.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn can_read(&self) -> bool {
        self.faults.lock().read.is_none()
    }

    pub fn report_read(&self, outcome: &Result<()>) {
        self.update(|faults| faults.read = outcome.clone().err());
    }

    pub fn report_write(&self, outcome: &Result<()>) {
        self.update(|faults| faults.write = outcome.clone().err());
    }

    fn update(&self, change: impl FnOnce(&mut Faults)) {
        let mut faults = self.faults.lock();
        let was_healthy = faults.first().is_none();
        change(&mut faults);
        match (was_healthy, &faults.read, &faults.write) {
            _ if self.fatal.borrow().is_some() => {}
            (true, Some(error), _) => tracing::error!(%error, "lost the database"),
            (true, None, Some(error)) => tracing::error!(%error, "writes cannot commit"),
            (false, None, None) => tracing::info!("the database is back"),
            _ => {}
        }
    }

    /// Refuses everything from now on. The first reason stands.
    pub fn stop_serving(&self, reason: String) {
        self.fatal.send_if_modified(|fatal| {
            let is_first = fatal.is_none();
            if is_first {
                tracing::error!(reason, "this replica has stopped serving");
                *fatal = Some(Error::Unavailable(reason));
            }
            is_first
        });
    }

    pub async fn stopped(&self) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self.fatal.subscribe().wait_for(Option::is_some).await;
    }
}
