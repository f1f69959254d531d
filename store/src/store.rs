//! The handle that joins a backend, its `Mvcc` and its committer.

use std::sync::Arc;

use crate::{
    backend::Backend,
    committer::Committer,
    entry::Revision,
    error::{Error, Result},
    lease::Lease,
    memory_backend::MemoryBackend,
    mvcc::{Mvcc, ReaderKind, Watch},
    options::{Location, Options},
    postgres::PostgresBackend,
    sled_backend::SledBackend,
    snapshot::Snapshot,
    transaction::Transaction,
};

#[derive(Clone)]
pub struct Store {
    mvcc: Arc<Mvcc>,
    pub(crate) backend: Arc<dyn Backend>,
    committer: Committer,
}

impl Store {
    pub async fn open(options: Options) -> Result<Self> {
        let mvcc = Arc::new(Mvcc::new(&options));
        let backend: Arc<dyn Backend> = match &options.location {
            Location::Sled(folder) => {
                Arc::new(SledBackend::open(folder.clone(), mvcc.clone(), options.sled).await?)
            }
            Location::Temporary => Arc::new(MemoryBackend::new(mvcc.clone())),
            Location::Postgres(url) => Arc::new(PostgresBackend::open(url, mvcc.clone()).await?),
        };
        let committer = Committer::start(backend.clone(), mvcc.clone(), options);
        Ok(Self {
            mvcc,
            backend,
            committer,
        })
    }

    /// Holds every acknowledged write, from any replica, and only durable ones.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.open_snapshot(ReaderKind::Snapshot).await
    }

    /// The store as it was at `revision`, for as long as a watch could start from there.
    pub async fn snapshot_at(&self, revision: Revision) -> Result<Snapshot> {
        if revision > self.head() {
            self.backend.catch_up().await?;
        }
        Ok(Snapshot {
            mvcc: self.mvcc.clone(),
            backend: self.backend.clone(),
            at: self.mvcc.open_snapshot_at(revision)?,
            committer: self.committer.clone(),
        })
    }

    /// The newest revision that this replica's watches have been given. Does no I/O.
    pub fn head(&self) -> Revision {
        self.mvcc.head()
    }

    async fn open_snapshot(&self, kind: ReaderKind) -> Result<Snapshot> {
        self.backend.catch_up().await?;
        Ok(Snapshot {
            mvcc: self.mvcc.clone(),
            backend: self.backend.clone(),
            at: self.mvcc.open_snapshot(kind)?,
            committer: self.committer.clone(),
        })
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(
            self.open_snapshot(ReaderKind::Transaction).await?,
        ))
    }

    /// Every change under `prefix` with a revision above `after`.
    pub async fn watch(&self, prefix: &str, after: Revision) -> Result<Watch> {
        if after > self.mvcc.head() {
            self.backend.catch_up().await?;
        }
        self.mvcc.watch(prefix, after)
    }

    /// Why writes cannot be taken now. Does no I/O.
    pub fn health(&self) -> Result<()> {
        if self.committer.is_closed() {
            return Err(Error::closed());
        }
        self.backend.health()
    }

    /// Moves every commit so far from the log into sled, as the store also does by itself.
    pub async fn checkpoint(&self) -> Result<()> {
        self.backend.checkpoint().await
    }

    /// Leaves no value that was replaced or deleted before the call in sled's folder or PostgreSQL's tables.
    /// On sled it copies the store, and writes wait meanwhile. It is safe to repeat and to kill.
    pub async fn purge_replaced_values(&self) -> Result<()> {
        self.backend.purge_replaced_values().await
    }

    /// Waits for the reconciler lease. On sled there is no other replica, so it comes at once.
    pub async fn lead(&self) -> Result<Lease> {
        self.backend.lead().await
    }

    /// Finishes queued commits, ends every watch and lets go of the files or connections.
    pub async fn close(&self) {
        self.committer.close().await;
    }
}
