//! The backend for several replicas. Order, durability and the lease all come from PostgreSQL.
//!
//! `sutler-migrations` makes the tables, through a [`Session`].

mod connection;
mod follower;
mod health;
mod lease;
mod probe;
mod restore;
mod rows;
mod session;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::AbortHandle};

pub use self::session::Session;
use self::{
    connection::{Connection, LazyConnection},
    follower::Follower,
    probe::WriteProbe,
    session::{Listener, parse_url},
    writer::Writer,
};
use crate::{
    backend::Backend,
    entry::{Entry, KeyRange, Page, Revision},
    error::{Error, Result},
    group::{Group, GroupOutcome},
    lease::Lease,
    mvcc::Mvcc,
};

const READERS: usize = 3;

/// Each job has its own connection, so that a writer who waits for the lock holds up nothing else.
pub(crate) struct PostgresBackend {
    follower: Arc<Follower>,
    following: AbortHandle,
    writer: Writer,
    readers: [LazyConnection; READERS],
    reads: AtomicUsize,
    for_lease: Arc<LazyConnection>,
    lease: Mutex<Option<Lease>>,
}

impl PostgresBackend {
    pub async fn open(url: &str, mvcc: Arc<Mvcc>) -> Result<Self> {
        let first = LazyConnection::new(parse_url(url)?);
        let replica = getrandom::u64()
            .map_err(|error| Error::Open(error.to_string()))?
            .to_string();
        let written = Arc::new(Notify::new());
        let listener = Listener {
            replica: replica.clone(),
            written: written.clone(),
        };
        let (follower, following) =
            Follower::start(mvcc, first.another(Some(listener)), written).await?;
        Ok(Self {
            follower,
            following,
            writer: Writer {
                database: first.another(None),
                replica,
                probe: WriteProbe::new(),
            },
            readers: std::array::from_fn(|_| first.another(None)),
            reads: AtomicUsize::new(0),
            for_lease: Arc::new(first),
            lease: Mutex::default(),
        })
    }

    async fn reader(&self) -> Result<Arc<Connection>> {
        self.readers[self.reads.fetch_add(1, Ordering::Relaxed) % READERS]
            .connection()
            .await
    }
}

#[async_trait]
impl Backend for PostgresBackend {
    async fn get(&self, key: Arc<str>) -> Result<Option<Entry>> {
        let (entry, head) = rows::get(&*self.reader().await?, &key).await?;
        self.follower.reach(head).await?;
        Ok(entry)
    }

    async fn scan(&self, range: KeyRange, limit: usize) -> Result<Page> {
        let (page, head) = rows::scan(&*self.reader().await?, &range, limit).await?;
        self.follower.reach(head).await?;
        Ok(page)
    }

    async fn catch_up(&self) -> Result<()> {
        self.follower.catch_up().await
    }

    async fn write(&self, group: Group) -> Result<GroupOutcome> {
        self.writer.write(&self.follower, group).await
    }

    fn health(&self) -> Result<()> {
        self.follower.health.check()
    }

    async fn write_check_due(&self) {
        tokio::time::sleep_until(self.writer.probe.due()).await;
    }

    async fn check_writes(&self) {
        let Writer {
            probe, database, ..
        } = &self.writer;
        probe.run(database, &self.follower.health).await;
    }

    fn require_indexes(&self, revision: Option<Revision>) {
        self.follower.require_indexes(revision);
    }

    async fn purge_replaced_values(&self) -> Result<()> {
        self.follower.catch_up().await?;
        let head = self.follower.mvcc.head();
        // Replicas that have not read those rows by now must reload.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let purge = format!("DELETE FROM sutler_log WHERE revision <= {head}");
        self.reader().await?.session.execute(&purge).await
    }

    async fn lead(&self) -> Result<Lease> {
        loop {
            match lease::try_take(&self.for_lease, &self.follower.health).await {
                Ok(Some(lease)) => return Ok(self.lease.lock().insert(lease).clone()),
                Err(error) if error == Error::closed() => return Err(error),
                Err(error) => tracing::debug!(%error, "cannot ask for the reconciler lease"),
                Ok(None) => {}
            }
            tokio::time::sleep(lease::ASK_INTERVAL).await;
        }
    }

    async fn close(&self) {
        let lease = self.lease.lock().take();
        if let Some(lease) = lease {
            lease.release().await;
        }
        self.following.abort();
        let connections = [
            &self.follower.database,
            &self.writer.database,
            &*self.for_lease,
        ];
        futures_util::future::join_all(
            connections
                .into_iter()
                .chain(&self.readers)
                .map(LazyConnection::close),
        )
        .await;
    }
}
