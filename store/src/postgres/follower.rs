//! Keeps this replica's memory up with the change log.
//!
//! One task asks the database what is new: for callers, when another replica announces a commit,
//! and once a second. Callers who arrive during one query share the next, so each gets an answer
//! that is newer than its question. The outcome of the last query is the store's health.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::{
    link::{Connection, Link, Sql},
    rows::{self, Log},
};
use crate::{
    entry::Revision,
    error::{Error, Result},
    memory::Memory,
};

const HEARTBEAT: Duration = Duration::from_secs(1);

type Waiter = oneshot::Sender<Result<()>>;

pub(super) struct Follower {
    pub memory: Arc<Memory>,
    pub link: Link,
    waiters: mpsc::UnboundedSender<Waiter>,
    /// The format that the database had when this replica started.
    format: OnceLock<i32>,
    fault: Mutex<Option<Error>>,
    /// A fault that only a restart ends.
    fatal: OnceLock<Error>,
}

pub(super) enum Progress {
    Current(Log),
    /// The log no longer reaches back to this replica's head.
    LeftBehind,
}

impl Follower {
    /// Returns the follower, and the task to abort when the store closes.
    pub async fn start(
        memory: Arc<Memory>,
        link: Link,
        written: Arc<Notify>,
    ) -> Result<(Arc<Self>, tokio::task::AbortHandle)> {
        let (waiters, waiting) = mpsc::unbounded_channel();
        let follower = Arc::new(Self {
            memory,
            link,
            waiters,
            format: OnceLock::new(),
            fault: Mutex::default(),
            fatal: OnceLock::new(),
        });
        follower.reload(&*follower.link.connection().await?).await?;
        let task = tokio::spawn(follower.clone().run(waiting, written));
        Ok((follower, task.abort_handle()))
    }

    pub fn health(&self) -> Result<()> {
        self.fault.lock().clone().map_or(Ok(()), Err)
    }

    pub async fn catch_up(&self) -> Result<()> {
        let (waiter, answer) = oneshot::channel();
        self.waiters.send(waiter).map_err(|_| Error::closed())?;
        answer.await.map_err(|_| Error::closed())?
    }

    pub async fn reach(&self, revision: Revision) -> Result<()> {
        if revision > self.memory.head() {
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
            match (
                std::mem::replace(&mut *self.fault.lock(), outcome.clone().err()),
                &outcome,
            ) {
                (None, Err(error)) => tracing::error!(%error, "lost the database"),
                (Some(_), Ok(())) => tracing::info!("the database is back"),
                _ => {}
            }
            if outcome.is_err() {
                // A failure is an answer to newcomers too, who would otherwise wait out two timeouts.
                waiters.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
                self.link.note_outage();
                self.link.reset().await;
            }
            for waiter in waiters.drain(..) {
                let _ = waiter.send(outcome.clone());
            }
        }
    }

    async fn refresh(&self) -> Result<()> {
        let connection = self.link.connection().await?;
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
            let known = self.memory.head();
            let log = Log::from_rows(
                &connection
                    .query(Sql::LogAfter, &[&known.cast_signed()])
                    .await?,
            )?;
            self.check(&log, known)?;
            let head = self.memory.append(&log.changes);
            if head >= *goal.get_or_insert(log.head) {
                return Ok(Progress::Current(log));
            } else if head == known {
                return Ok(Progress::LeftBehind);
            }
        }
    }

    fn check(&self, log: &Log, known: Revision) -> Result<()> {
        if log.format != *self.format.get_or_init(|| log.format) {
            let message = format!(
                "the database is now in format {}; upgrade this replica",
                log.format
            );
            self.fatal.get_or_init(|| Error::Unavailable(message));
        } else if log.head < known {
            let message = format!(
                "the database went back from revision {known} to {}; restart every replica",
                log.head
            );
            self.fatal.get_or_init(|| Error::Unavailable(message));
        }
        self.fatal.get().cloned().map_or(Ok(()), Err)
    }

    /// Starts from the present, with recent history so that watches from other replicas resume here.
    async fn reload(&self, connection: &Connection) -> Result<()> {
        connection
            .session
            .execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await?;
        let wanted = i64::try_from(self.memory.history_bytes).unwrap_or(i64::MAX);
        let recent = connection.query(Sql::RecentLog, &[&wanted]).await?;
        let mut resident = Vec::new();
        for mut span in self.memory.resident_spans() {
            while span.advance(
                rows::scan(connection, &span, usize::MAX).await?.0,
                &mut resident,
            ) {}
        }
        connection.session.execute("COMMIT").await?;
        let log = Log::from_rows(&recent)?;
        self.check(&log, self.memory.head())?;
        self.memory.reset(log.head, resident, &log.changes);
        Ok(())
    }
}
