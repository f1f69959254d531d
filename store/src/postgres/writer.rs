//! Commits a group in two round trips, under the lock on the one row of `sutler_head`.
//!
//! The first takes the lock and learns what other replicas wrote. The second writes and commits.

use std::collections::HashMap;

use futures_util::future::{join, try_join3};

use super::{
    follower::{Follower, Progress},
    link::{Connection, Link, Sql},
    rows::{self, Columns, Log},
};
use crate::{
    error::{Error, Result},
    group::{Group, Verdict},
};

/// The log keeps this many times what a replica's history does.
const LOG_FACTOR: usize = 4;
/// The log is pruned each time it has grown by this fraction of its length.
const PRUNE_FRACTION: i64 = 16;

pub(super) struct Writer {
    pub link: Link,
    /// Marks this replica's announcements, which it need not follow.
    pub replica: String,
}

impl Writer {
    pub async fn write(&self, follower: &Follower, group: Group) -> Result<Verdict> {
        let outcome = self
            .transact(&*self.link.connection().await?, follower, group)
            .await;
        if outcome.is_err() {
            self.link.reset().await;
        }
        outcome
    }

    async fn transact(
        &self,
        connection: &Connection,
        follower: &Follower,
        group: Group,
    ) -> Result<Verdict> {
        let unread: Vec<_> = group.unread_keys().map(|key| key.as_bytes()).collect();
        let ((), progress, found) = try_join3(
            connection
                .session
                .execute("BEGIN; SELECT FROM sutler_head FOR UPDATE"),
            follower.follow(connection),
            connection.query(Sql::GetMany, &[&unread]),
        )
        .await?;
        let Progress::Current(log) = progress else {
            return Err(Error::Unavailable(
                "this replica is catching up with the others".into(),
            ));
        };
        let mut stored = HashMap::new();
        for row in &found {
            stored.extend(rows::entry(row)?.map(|entry| (entry.key.clone(), entry)));
        }
        let verdict = group.judge(&follower.memory, &stored, Some(log.epoch));
        if verdict.changes.is_empty() {
            connection.session.execute("ROLLBACK").await?;
            return Ok(verdict);
        }
        let kept = follower.memory.history_bytes.saturating_mul(LOG_FACTOR);
        self.commit(
            connection,
            &verdict,
            &log,
            kept.try_into().unwrap_or(i64::MAX),
        )
        .await?;
        follower.memory.append(&verdict.changes);
        Ok(verdict)
    }

    async fn commit(
        &self,
        connection: &Connection,
        verdict: &Verdict,
        log: &Log,
        kept: i64,
    ) -> Result<()> {
        let (mut put, mut removed) = (Columns::default(), Vec::new());
        for (key, change) in &verdict.last_changes {
            match &change.value {
                Some(value) => put.push(key, change.revision, value),
                None => removed.push(key.as_bytes()),
            }
        }
        let changes = rows::encode(&verdict.changes);
        let head = (log.head + verdict.changes.len() as u64).cast_signed();
        let logged = log.logged + changes.len() as i64;
        let stride = (kept / PRUNE_FRACTION).max(1);
        if logged / stride != log.logged / stride {
            connection
                .query(Sql::PruneLog, &[&(log.logged - kept)])
                .await?;
        }

        let client = &connection.session.client;
        let write = async {
            let statement = connection.statement(Sql::Write);
            client
                .execute(
                    statement,
                    &[
                        &put.keys,
                        &put.revisions,
                        &put.values,
                        &removed,
                        &head,
                        &logged,
                        &changes,
                        &self.replica,
                    ],
                )
                .await
        };
        let both = async { Ok(join(write, client.batch_execute("COMMIT")).await) };
        let doubt = match connection.session.call(both).await {
            Ok((Ok(_), Ok(()))) => return Ok(()),
            // Only the database's own refusal of the write proves that the COMMIT behind it did nothing.
            Ok((Err(refusal), _)) if refusal.as_db_error().is_some() => return Err(refusal.into()),
            Ok((Err(error), _) | (_, Err(error))) => error.into(),
            Err(error) => error,
        };
        Err(Error::OutcomeUnknown(doubt.cause()))
    }
}
