//! The gate that every outside call leaves through. It lets none out once the lease is lost.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use sutler_store::{Lease, crash};

use super::outages::Outages;
use crate::{
    osb::{CallMetrics, Outcome, Request, Transport},
    support::error::Result,
};

/// The only holder of the transport, so that no call can go round it.
pub struct Gate {
    pub(super) transport: Arc<dyn Transport>,
    /// No call goes out once this is lost.
    pub lease: Lease,
    pub timeout: Duration,
    pub metrics: CallMetrics,
    pub outages: Outages,
}

impl Gate {
    /// Fails only when the lease is lost.
    pub async fn send(&self, request: Request) -> Result<Outcome> {
        self.guard(self.transport.send(request)).await
    }

    /// Runs `call`, and hangs up on it when the lease is lost. The lease is checked at every step, so that a
    /// replica that was paused while connecting sends nothing on waking.
    pub async fn guard<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        let (mut call, mut lost) = (pin!(call), pin!(self.lease.lost()));
        crash::point("before-call");
        let outcome = poll_fn(|context| {
            self.lease.check()?;
            match call.as_mut().poll(context) {
                Poll::Ready(outcome) => Poll::Ready(Ok(outcome)),
                Poll::Pending => lost
                    .as_mut()
                    .poll(context)
                    .map(|()| Err(sutler_store::Error::Fenced.into())),
            }
        })
        .await;
        crash::point("after-call");
        outcome
    }
}
