//! Group commit. One task writes, and whatever queues up during a sync shares the next one.
//! Nothing waits on a timer, so a lone writer pays for one sync and no more.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{mpsc, oneshot};

use crate::{
    backend::Backend,
    crash,
    error::{Error, Result},
    group::{Committed, Group, PendingCommit},
    mvcc::Mvcc,
    options::{CommitStats, Options},
};

/// A group takes no more transactions once it is this large.
const GROUP_BYTES: usize = 2 << 20;
/// The shortest time between two checks of a failing backend.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

type Reply = oneshot::Sender<Result<Committed>>;

enum Request {
    Commit(PendingCommit, Reply),
    /// The sender is dropped when the store has closed.
    Close(oneshot::Sender<()>),
}

/// The queue is unbounded because each request has a caller who already holds its bytes.
#[derive(Clone)]
pub(crate) struct Committer(mpsc::UnboundedSender<Request>);

impl Committer {
    pub fn start(backend: Arc<dyn Backend>, mvcc: Arc<Mvcc>, options: Options) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(run(backend, mvcc, options, requests));
        Self(sender)
    }

    pub async fn commit(&self, pending: PendingCommit) -> Result<Committed> {
        let (reply, outcome) = oneshot::channel();
        self.0
            .send(Request::Commit(pending, reply))
            .map_err(|_| Error::closed())?;
        outcome
            .await
            .unwrap_or_else(|_| Err(Error::OutcomeUnknown("the store stopped".into())))
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Finishes the commits that are queued, then closes the backend.
    pub async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        if self.0.send(Request::Close(closing)).is_ok() {
            let _ = closed.await;
        }
    }
}

async fn run(
    backend: Arc<dyn Backend>,
    mvcc: Arc<Mvcc>,
    options: Options,
    mut requests: mpsc::UnboundedReceiver<Request>,
) {
    let mut closers = Vec::new();
    let mut check_at = tokio::time::Instant::now();
    loop {
        let mut next = tokio::select! {
            biased;
            () = check_due(&*backend, check_at) => {
                backend.check_writes().await;
                check_at = tokio::time::Instant::now() + CHECK_INTERVAL;
                continue;
            }
            request = requests.recv() => request,
        };
        if next.is_none() {
            break;
        }
        let (mut commits, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(request) = next {
            match request {
                Request::Commit(pending, reply) => {
                    bytes += pending.weight();
                    commits.push(pending);
                    replies.push(reply);
                }
                Request::Close(closer) => {
                    closers.push(closer);
                    requests.close();
                }
            }
            next = if bytes < GROUP_BYTES {
                requests.try_recv().ok()
            } else {
                None
            };
        }
        if !commits.is_empty() {
            write(&*backend, &options, Group(commits), replies).await;
        }
    }
    backend.close().await;
    mvcc.close();
}

async fn check_due(backend: &dyn Backend, not_before: tokio::time::Instant) {
    backend.write_check_due().await;
    tokio::time::sleep_until(not_before).await;
}

async fn write(backend: &dyn Backend, options: &Options, group: Group, replies: Vec<Reply>) {
    let started = Instant::now();
    // Named apart, so that the count of a server's commits does not depend on its indexes.
    let [before, after] = match group.0.iter().all(|pending| pending.builds_index) {
        true => ["before-index-commit", "after-index-commit"],
        false => ["before-commit", "after-commit"],
    };
    crash::point(before);
    let written = backend.write(group).await;
    crash::point(after);
    let outcomes = match written {
        Ok(outcome) => {
            if let Some(on_commit) = options
                .on_commit
                .as_ref()
                .filter(|_| !outcome.changes.is_empty())
            {
                on_commit(CommitStats {
                    transactions: outcome.results.iter().flatten().count(),
                    keys: outcome.changes.len(),
                    elapsed: started.elapsed(),
                });
            }
            outcome.results
        }
        Err(error) => vec![Err(error); replies.len()],
    };
    for (reply, outcome) in replies.into_iter().zip(outcomes) {
        // A writer that has hung up cancels nothing.
        let _ = reply.send(outcome);
    }
}
