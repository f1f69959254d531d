//! Getting past tenants that hold a lock which a removal needs.
//!
//! Any login can lock its own row, a neighbour's roles or a neighbour's database, in a transaction that it leaves
//! open or prepares. No ordinary work does, so such a transaction is ended.

use std::{convert::Infallible, time::Duration};

use sutler_store::libpq::tokio_postgres::error::SqlState;

use super::{error::Result, instance::Instance, pool::Session};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
const MOST_ATTEMPTS: usize = 4;

/// A session's pid or a prepared transaction's id, its role, and whether that role bears the mark `$2`.
const BLOCKERS: &str = "
    SELECT is_prepared, id, rolname, coalesce(starts_with(shobj_description(r.oid, 'pg_authid'), $2), false)
    FROM pg_roles r JOIN (
        SELECT false is_prepared, pid::bigint id, usename rolname FROM pg_stat_activity
        WHERE pid = ANY (pg_blocking_pids($1::int))
        UNION SELECT true, p.transaction::text::bigint, p.owner FROM pg_locks wanted
        JOIN pg_locks held ON held.pid IS NULL
            AND (held.locktype, held.database, held.relation, held.transactionid, held.classid, held.objid)
            IS NOT DISTINCT FROM
            (wanted.locktype, wanted.database, wanted.relation, wanted.transactionid, wanted.classid, wanted.objid)
        JOIN pg_locks own ON own.pid IS NULL AND own.virtualtransaction = held.virtualtransaction
        JOIN pg_prepared_xacts p ON p.transaction = own.transactionid
        WHERE wanted.pid = $1::int AND NOT wanted.granted AND 0 = ANY (pg_blocking_pids($1::int))
    ) blockers USING (rolname)";

struct Blocker {
    is_prepared: bool,
    id: i64,
    role: String,
    is_tenant: bool,
}

impl Instance<'_> {
    /// Runs `commands`. If they wait out a lock, it ends the tenants' transactions that held it, and tries again.
    pub async fn force(&self, session: &Session, commands: &str) -> Result<()> {
        let mut attempts = 1;
        loop {
            let mut blockers = Vec::new();
            let ended = tokio::select! {
                ended = session.execute(commands) => ended,
                Ok(never) = self.watch(session, &mut blockers) => match never {},
            };
            let error = match ended {
                Err(error) if error.is(&SqlState::LOCK_NOT_AVAILABLE) => error,
                ended => return ended,
            };
            if let Some(Blocker {
                id,
                role,
                is_prepared,
                ..
            }) = blockers.iter().find(|it| !it.is_tenant)
            {
                let what = if *is_prepared {
                    "prepared transaction"
                } else {
                    "session"
                };
                let cure = format!("it waits for the {what} {id} of the role {role} to end");
                return Err(error.with_cure(&SqlState::LOCK_NOT_AVAILABLE, &cure));
            } else if attempts == MOST_ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
            for Blocker {
                id, is_prepared, ..
            } in blockers
            {
                match is_prepared {
                    true => {
                        self.roll_back_prepared(&format!("transaction = '{id}'"))
                            .await?
                    }
                    false => drop(self.terminate(&format!("pid = {id}")).await?),
                }
            }
        }
    }

    /// Keeps in `blockers` what `session` was last seen to wait for. A command that ends soon costs no connection.
    async fn watch(&self, session: &Session, blockers: &mut Vec<Blocker>) -> Result<Infallible> {
        tokio::time::sleep(LOOK_INTERVAL).await;
        let watcher = self.driver.pool.connect().await?;
        let (pid, ours) = (session.pid.to_string(), self.marks.of_server());
        loop {
            let rows = watcher.rows(BLOCKERS, &[&pid, &ours]).await?;
            if !rows.is_empty() {
                blockers.clear();
            }
            for row in rows {
                blockers.push(Blocker {
                    is_prepared: row.try_get(0)?,
                    id: row.try_get(1)?,
                    role: row.try_get(2)?,
                    is_tenant: row.try_get(3)?,
                });
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }
}
