//! The right to reconcile, which one replica holds at a time.

use std::sync::Arc;

use tokio::sync::watch;

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Lease {
    /// Rises with each new holder. A fenced commit compares it with the database's.
    pub(crate) epoch: i64,
    tenure: Arc<watch::Sender<Tenure>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tenure {
    /// Nobody else can want it.
    Unlimited,
    Ended,
}

impl Lease {
    pub(crate) fn new(epoch: i64, tenure: Tenure) -> Self {
        Self {
            epoch,
            tenure: Arc::new(watch::Sender::new(tenure)),
        }
    }

    /// Fails with `Fenced` from some time before another replica could take over. Does no I/O.
    pub fn check(&self) -> Result<()> {
        match *self.tenure.borrow() {
            Tenure::Unlimited => Ok(()),
            Tenure::Ended => Err(Error::Fenced),
        }
    }

    /// Returns once the lease is lost or released. It never comes back: call `Store::lead` again.
    pub async fn lost(&self) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self
            .tenure
            .subscribe()
            .wait_for(|tenure| *tenure == Tenure::Ended)
            .await;
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) {
        self.tenure.send_replace(Tenure::Ended);
    }
}
