//! Keeps this replica's `Mvcc` up with the change log.
//!
//! One task asks the database what is new: for callers, when another replica announces a commit,
//! and once a second. Callers who arrive during one query share the next, so each gets an answer
//! that is newer than its question. The outcome of the last query says whether reads work.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::{
    connection::{Connection, LazyConnection, Sql},
    health::Health,
    rows::{self, Commit, Log},
};
use crate::{
    entry::Revision,
    error::{Error, Result},
    index::DEFINITIONS_KEY,
    mvcc::Mvcc,
};

const HEARTBEAT: Duration = Duration::from_secs(1);

type Waiter = oneshot::Sender<Result<()>>;

pub(super) struct Follower {
    pub mvcc: Arc<Mvcc>,
    pub database: LazyConnection,
    waiters: mpsc::UnboundedSender<Waiter>,
    pub health: Arc<Health>,
    seen: Mutex<Seen>,
}

/// What this replica has seen of the database, which later answers must agree with.
#[derive(Default)]
struct Seen {
    /// As it was when this replica started.
    format: Option<i32>,
    last_commit: Option<Commit>,
    /// The revisions of the newest index definitions, and of those that this replica maintains.
    indexes: Option<Revision>,
    own_indexes: Option<Revision>,
}

pub(super) enum Progress {
    Current(Log),
    /// The log no longer reaches back to this replica's head.
    LeftBehind,
}

impl Follower {
    /// Returns the follower, and the task to abort when the store closes.
    pub async fn start(
        mvcc: Arc<Mvcc>,
        database: LazyConnection,
        written: Arc<Notify>,
    ) -> Result<(Arc<Self>, tokio::task::AbortHandle)> {
        let (waiters, waiting) = mpsc::unbounded_channel();
        let follower = Arc::new(Self {
            mvcc,
            database,
            waiters,
            health: Arc::default(),
            seen: Mutex::default(),
        });
        follower
            .reload(&*follower.database.connection().await?)
            .await?;
        let task = tokio::spawn(follower.clone().run(waiting, written));
        Ok((follower, task.abort_handle()))
    }

    pub fn require_indexes(&self, revision: Option<Revision>) {
        self.seen.lock().own_indexes = revision;
    }

    /// Call it before the commit's changes are published, so that it is never older than the head.
    pub fn note_commit(&self, commit: Option<Commit>) {
        let mut seen = self.seen.lock();
        seen.last_commit = seen.last_commit.max(commit);
    }

    pub async fn catch_up(&self) -> Result<()> {
        let (waiter, answer) = oneshot::channel();
        self.waiters.send(waiter).map_err(|_| Error::closed())?;
        answer.await.map_err(|_| Error::closed())?
    }

    pub async fn reach(&self, revision: Revision) -> Result<()> {
        if revision > self.mvcc.head() {
            self.catch_up().await
        } else {
            Ok(())
        }
    }

    async fn run(
        self: Arc<Self>,
        mut waiting: mpsc::UnboundedReceiver<Waiter>,
        written: Arc<Notify>,
    ) {
        let mut waiters = Vec::new();
        loop {
            tokio::select! {
                _ = waiting.recv_many(&mut waiters, usize::MAX) => {}
                () = written.notified() => {}
                () = tokio::time::sleep(HEARTBEAT) => {}
            }
            let outcome = self.refresh().await;
            self.health.report_read(&outcome);
            if outcome.is_err() {
                // A failure is an answer to newcomers too, who would otherwise wait out two timeouts.
                waiters.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
                self.database.note_outage();
                self.database.reset().await;
            }
            for waiter in waiters.drain(..) {
                let _ = waiter.send(outcome.clone());
            }
        }
    }

    async fn refresh(&self) -> Result<()> {
        self.health.check_fatal()?;
        let connection = self.database.connection().await?;
        match self.follow(&connection).await? {
            Progress::Current(_) => Ok(()),
            Progress::LeftBehind => {
                tracing::warn!(
                    "this replica fell behind the change log; its watches must start again"
                );
                self.reload(&connection).await
            }
        }
    }

    /// Reads the log up to the head that the first query sees. That query is sent at the first poll.
    pub async fn follow(&self, connection: &Connection) -> Result<Progress> {
        let mut goal = None;
        loop {
            let known = self.mvcc.head();
            let last = self.seen.lock().last_commit;
            let last_revision = last.map_or(0, |commit| commit.revision);
            let revisions = [known, last_revision].map(u64::cast_signed);
            let rows = (connection.query(Sql::LogAfter, &[&revisions[0], &revisions[1]])).await?;
            let log = Log::from_rows(&rows)?;
            // A commit ended at `known`, so in the same history none can reach across it.
            let has_forked = (log.changes.first()).is_some_and(|first| first.revision <= known)
                || (last.zip(log.earlier_commit_id)).is_some_and(|(last, id)| last.id != id);
            self.check(&log, known, has_forked)?;
            self.note_commit(log.last_commit);
            let head = self.mvcc.append(&log.changes);
            if head >= *goal.get_or_insert(log.head) {
                return Ok(Progress::Current(log));
            } else if head == known {
                return Ok(Progress::LeftBehind);
            }
        }
    }

    /// Stops this replica for good unless `log` continues what it has seen, up to the revision `known`.
    fn check(&self, log: &Log, known: Revision, has_forked: bool) -> Result<()> {
        let mut seen = self.seen.lock();
        let definitions = log.changes.iter().rfind(|it| &*it.key == DEFINITIONS_KEY);
        seen.indexes = (seen.indexes).max(definitions.map(|change| change.revision));
        if log.format != *seen.format.get_or_insert(log.format) {
            self.health.stop_serving(format!(
                "the database is now in format {}; upgrade this replica",
                log.format
            ));
        } else if log.head < known {
            self.health.stop_serving(format!(
                "the database went back from revision {known} to {}; restart every replica",
                log.head
            ));
        } else if has_forked {
            self.health.stop_serving(format!(
                "the database has lost writes up to revision {known} and taken others in their place, \
                 as after a failover; restart every replica"
            ));
        } else if seen.own_indexes.is_some() && seen.indexes > seen.own_indexes {
            self.health.stop_serving(
                "another version of Sutler has changed the database's indexes; \
                 restart this replica with that version"
                    .into(),
            );
        }
        self.health.check_fatal()
    }

    /// Starts from the present, with recent history so that watches from other replicas resume here.
    async fn reload(&self, connection: &Connection) -> Result<()> {
        connection
            .session
            .execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await?;
        let wanted = i64::try_from(self.mvcc.history_bytes).unwrap_or(i64::MAX);
        let recent = connection.query(Sql::RecentLog, &[&wanted]).await?;
        let mut preloaded = Vec::new();
        for mut range in self.mvcc.preloaded_ranges() {
            while range.advance(
                rows::scan(connection, &range, usize::MAX).await?.0,
                &mut preloaded,
            ) {}
        }
        let (definitions, _) = rows::get(connection, DEFINITIONS_KEY).await?;
        connection.session.execute("COMMIT").await?;
        self.seen.lock().indexes = definitions.map(|entry| entry.revision);
        let log = Log::from_rows(&recent)?;
        self.check(&log, self.mvcc.head(), false)?;
        self.note_commit(log.last_commit);
        self.mvcc.reset(log.head, preloaded, &log.changes);
        Ok(())
    }
}
