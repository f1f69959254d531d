//! The right to reconcile, which one replica holds at a time.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use crate::error::{Error, Result};

/// Held until it is lost or released, or the store closes. Dropping it does not release it.
#[derive(Clone, Debug)]
pub struct Lease {
    /// Rises with each new holder. A fenced commit compares it with the database's.
    pub(crate) epoch: i64,
    validity: watch::Sender<Validity>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Validity {
    /// There is no other replica to want it.
    Unlimited,
    Until(Instant),
    /// Given up here. The database is being told.
    Releasing,
    Ended,
}

impl Validity {
    fn holds(self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Releasing | Self::Ended => false,
        }
    }
}

impl Lease {
    pub(crate) fn new(epoch: i64, validity: Validity) -> Self {
        Self {
            epoch,
            validity: watch::Sender::new(validity),
        }
    }

    /// Fails with `Fenced` from some time before another replica could take over. Does no I/O.
    pub fn check(&self) -> Result<()> {
        if self.validity.borrow().holds() {
            Ok(())
        } else {
            Err(Error::Fenced)
        }
    }

    /// How long it holds if it is not renewed.
    pub fn time_left(&self) -> Duration {
        match *self.validity.borrow() {
            Validity::Unlimited => Duration::MAX,
            Validity::Until(deadline) => deadline.saturating_duration_since(Instant::now()),
            Validity::Releasing | Validity::Ended => Duration::ZERO,
        }
    }

    /// Returns once the lease is lost or released. It never comes back: call `Store::lead` again.
    pub async fn lost(&self) {
        self.until(|validity| !validity.holds()).await;
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) {
        self.validity.send_modify(|validity| {
            *validity = match validity {
                Validity::Until(_) | Validity::Releasing => Validity::Releasing,
                Validity::Unlimited | Validity::Ended => Validity::Ended,
            }
        });
        self.until(|validity| *validity == Validity::Ended).await;
    }

    /// False if it is too late: a lease that has once failed its check stays lost.
    pub(crate) fn extend(&self, deadline: Instant) -> bool {
        self.validity.send_if_modified(|validity| {
            let holds = validity.holds();
            if holds {
                *validity = Validity::Until(deadline);
            }
            holds
        })
    }

    pub(crate) fn end(&self) {
        self.validity.send_replace(Validity::Ended);
    }

    async fn until(&self, reached: impl FnMut(&Validity) -> bool) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self.validity.subscribe().wait_for(reached).await;
    }
}
