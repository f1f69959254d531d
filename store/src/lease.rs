//! The right to reconcile, which one replica holds at a time.

use tokio::{sync::watch, time::Instant};

use crate::error::{Error, Result};

/// Held until it is lost or released, or the store closes. Dropping it does not release it.
#[derive(Clone, Debug)]
pub struct Lease {
    /// Rises with each new holder. A fenced commit compares it with the database's.
    pub(crate) epoch: i64,
    tenure: watch::Sender<Tenure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tenure {
    /// There is no other replica to want it.
    Unlimited,
    Until(Instant),
    /// Given up here. The database is being told.
    Releasing,
    Ended,
}

impl Tenure {
    fn holds(self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Releasing | Self::Ended => false,
        }
    }
}

impl Lease {
    pub(crate) fn new(epoch: i64, tenure: Tenure) -> Self {
        Self {
            epoch,
            tenure: watch::Sender::new(tenure),
        }
    }

    /// Fails with `Fenced` from some time before another replica could take over. Does no I/O.
    pub fn check(&self) -> Result<()> {
        if self.tenure.borrow().holds() {
            Ok(())
        } else {
            Err(Error::Fenced)
        }
    }

    /// Returns once the lease is lost or released. It never comes back: call `Store::lead` again.
    pub async fn lost(&self) {
        self.until(|tenure| !tenure.holds()).await;
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) {
        self.tenure.send_modify(|tenure| {
            *tenure = match tenure {
                Tenure::Until(_) | Tenure::Releasing => Tenure::Releasing,
                Tenure::Unlimited | Tenure::Ended => Tenure::Ended,
            }
        });
        self.until(|tenure| *tenure == Tenure::Ended).await;
    }

    /// False if it is too late: a lease that has once failed its check stays lost.
    pub(crate) fn extend(&self, deadline: Instant) -> bool {
        self.tenure.send_if_modified(|tenure| {
            let holds = tenure.holds();
            if holds {
                *tenure = Tenure::Until(deadline);
            }
            holds
        })
    }

    pub(crate) fn end(&self) {
        self.tenure.send_replace(Tenure::Ended);
    }

    async fn until(&self, reached: impl FnMut(&Tenure) -> bool) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self.tenure.subscribe().wait_for(reached).await;
    }
}
