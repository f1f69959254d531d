//! The reconciler lease, timed by the database's clock.
//!
//! The holder counts a shorter term on its own clock, from before it asked. So it stops believing
//! in the lease before the database would give it away, and no two clocks are ever compared.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{
    connection::{LazyConnection, Sql},
    health::Health,
};
use crate::{
    error::Result,
    lease::{Lease, Validity},
};

const DATABASE_TERM: Duration = Duration::from_secs(7);
const OWN_TERM: Duration = Duration::from_secs(6);
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const ASK_INTERVAL: Duration = Duration::from_millis(200);
/// A release that fails only costs the successor a wait, so it must not hold up a shutdown.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes the lease if it is free, and renews it from then on.
pub(super) async fn try_take(
    database: &Arc<LazyConnection>,
    health: &Arc<Health>,
) -> Result<Option<Lease>> {
    health.check_fatal()?;
    let connection = database.connection().await?;
    let asked = Instant::now();
    let rows = connection
        .query(Sql::TakeLease, &[&DATABASE_TERM.as_secs_f64()])
        .await?;
    let Some(row) = rows.first() else {
        return Ok(None);
    };
    let lease = Lease::new(row.try_get(0)?, Validity::Until(asked + OWN_TERM));
    tracing::info!(epoch = lease.epoch, "took the reconciler lease");
    tokio::spawn(keep(
        database.clone(),
        health.clone(),
        lease.clone(),
        asked + OWN_TERM,
    ));
    Ok(Some(lease))
}

async fn keep(database: Arc<LazyConnection>, health: Arc<Health>, lease: Lease, deadline: Instant) {
    tokio::select! {
        () = renew_until_lost(&database, &lease, deadline) => {}
        // Left to expire, which gives broker calls in flight time to end.
        () = health.stopped() => {}
        () = lease.lost() => {
            let _ = timeout(RELEASE_TIMEOUT, extend(&database, &lease, Duration::ZERO)).await;
        }
    }
    lease.end();
}

async fn renew_until_lost(database: &LazyConnection, lease: &Lease, mut deadline: Instant) {
    let mut pause = RENEW_INTERVAL;
    loop {
        let renewal = async {
            sleep(pause).await;
            (Instant::now(), extend(database, lease, DATABASE_TERM).await)
        };
        match timeout_at(deadline, renewal).await {
            Ok((asked, Ok(true))) if lease.extend(asked + OWN_TERM) => {
                (deadline, pause) = (asked + OWN_TERM, RENEW_INTERVAL)
            }
            Ok((_, Err(_))) => pause = ASK_INTERVAL,
            _ => return,
        }
    }
}

/// Whether the database still had the lease down as ours.
async fn extend(database: &LazyConnection, lease: &Lease, term: Duration) -> Result<bool> {
    Ok(!database
        .query(Sql::ExtendLease, &[&term.as_secs_f64(), &lease.epoch])
        .await?
        .is_empty())
}
