//! The gate that every outside call leaves through. It lets none out once the lease is lost.

use std::{future::poll_fn, sync::Arc, time::Duration};

use sutler_store::Lease;

use crate::{
    osb::{CallMetrics, Outcome, Request, Transport},
    support::error::Result,
};

/// What the clients of all brokers share.
pub struct Gate {
    pub transport: Arc<dyn Transport>,
    /// No call goes out once this is lost.
    pub lease: Lease,
    pub timeout: Duration,
    pub metrics: CallMetrics,
}

impl Gate {
    /// Checks the lease at every step, so that a replica that was paused while connecting sends nothing on waking.
    pub async fn send(&self, request: Request) -> Result<Outcome> {
        let mut sending = self.transport.send(request);
        poll_fn(|context| {
            self.lease.check()?;
            sending.as_mut().poll(context).map(Ok)
        })
        .await
    }
}
