//! Commits a group in two round trips, under the lock on the one row of `sutler_head`.
//!
//! The first takes the lock and learns what other replicas wrote. The second writes and commits.

use std::collections::HashMap;

use futures_util::future::{join, try_join3};

use super::{
    connection::{Connection, LazyConnection, Sql},
    follower::{Follower, Progress},
    probe::WriteProbe,
    rows::{self, Columns, Commit, Log},
};
use crate::{
    error::{Error, Result},
    group::{Group, GroupOutcome},
};

/// The log keeps this many times what a replica's history does.
const LOG_FACTOR: usize = 4;
/// The log is pruned each time it has grown by this fraction of its length.
const PRUNE_FRACTION: i64 = 16;

pub(super) struct Writer {
    pub database: LazyConnection,
    /// Marks this replica's announcements, which it need not follow.
    pub replica: String,
    pub probe: WriteProbe,
}

impl Writer {
    pub async fn write(&self, follower: &Follower, group: Group) -> Result<GroupOutcome> {
        let outcome = self
            .transact(&*self.database.connection().await?, follower, group)
            .await;
        if let Err(error) = &outcome {
            self.database.reset().await;
            self.probe.note_failed_write();
            if matches!(error, Error::Full(_)) {
                follower.health.report_write(&Err(error.clone()));
            }
        }
        outcome
    }

    async fn transact(
        &self,
        connection: &Connection,
        follower: &Follower,
        group: Group,
    ) -> Result<GroupOutcome> {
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
        let outcome = group.validate(&follower.mvcc, &stored, Some(log.epoch));
        if outcome.changes.is_empty() {
            connection.session.execute("ROLLBACK").await?;
            return Ok(outcome);
        }
        let kept = follower.mvcc.history_bytes.saturating_mul(LOG_FACTOR);
        let commit = Commit {
            revision: log.head + outcome.changes.len() as u64,
            id: fastrand::i64(..),
        };
        self.commit(
            connection,
            &outcome,
            &log,
            commit,
            kept.try_into().unwrap_or(i64::MAX),
        )
        .await?;
        self.probe.note_commit();
        follower.note_commit(Some(commit));
        follower.mvcc.append(&outcome.changes);
        Ok(outcome)
    }

    async fn commit(
        &self,
        connection: &Connection,
        outcome: &GroupOutcome,
        log: &Log,
        commit: Commit,
        kept: i64,
    ) -> Result<()> {
        let (mut put, mut removed) = (Columns::default(), Vec::new());
        for (key, change) in &outcome.last_changes {
            match &change.value {
                Some(value) => put.push(key, change.revision, value),
                None => removed.push(key.as_bytes()),
            }
        }
        let changes = rows::encode(&outcome.changes);
        let head = commit.revision.cast_signed();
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
                        &commit.id,
                    ],
                )
                .await
        };
        let both = async { Ok(join(write, client.batch_execute("COMMIT")).await) };
        let unknown = match connection.session.call(both).await {
            Ok((Ok(_), Ok(()))) => return Ok(()),
            // Only the database's own refusal of the write proves that the COMMIT behind it did nothing.
            Ok((Err(refusal), _)) if refusal.as_db_error().is_some() => return Err(refusal.into()),
            Ok((Err(error), _) | (_, Err(error))) => error.into(),
            Err(error) => error,
        };
        Err(Error::OutcomeUnknown(unknown.cause()))
    }
}
