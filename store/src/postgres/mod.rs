//! The backend for several replicas. Order, durability and the lease all come from PostgreSQL.
//!
//! `sutler-migrations` makes the tables, through a [`Session`].

mod election;
mod follower;
mod link;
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
    follower::Follower,
    link::{Connection, Link},
    session::{Listener, parse_url},
    writer::Writer,
};
use crate::{
    backend::Backend,
    entry::{Entry, Page, Span},
    error::{Error, Result},
    group::{Group, Verdict},
    lease::Lease,
    memory::Memory,
};

const READERS: usize = 3;

/// Each job has its own connection, so that a writer who waits for the lock holds up nothing else.
pub(crate) struct PostgresBackend {
    follower: Arc<Follower>,
    following: AbortHandle,
    writer: Writer,
    readers: [Link; READERS],
    reads: AtomicUsize,
    election: Arc<Link>,
    lease: Mutex<Option<Lease>>,
}

impl PostgresBackend {
    pub async fn open(url: &str, memory: Arc<Memory>) -> Result<Self> {
        let election = Link::new(parse_url(url)?);
        let replica = getrandom::u64()
            .map_err(|error| Error::Open(error.to_string()))?
            .to_string();
        let written = Arc::new(Notify::new());
        let listener = Listener {
            replica: replica.clone(),
            written: written.clone(),
        };
        let (follower, following) =
            Follower::start(memory, election.sibling(Some(listener)), written).await?;
        Ok(Self {
            follower,
            following,
            writer: Writer {
                link: election.sibling(None),
                replica,
            },
            readers: std::array::from_fn(|_| election.sibling(None)),
            reads: AtomicUsize::new(0),
            election: Arc::new(election),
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

    async fn scan(&self, span: Span, limit: usize) -> Result<Page> {
        let (page, head) = rows::scan(&*self.reader().await?, &span, limit).await?;
        self.follower.reach(head).await?;
        Ok(page)
    }

    async fn catch_up(&self) -> Result<()> {
        self.follower.catch_up().await
    }

    async fn write(&self, group: Group) -> Result<Verdict> {
        self.writer.write(&self.follower, group).await
    }

    fn health(&self) -> Result<()> {
        self.follower.health()
    }

    async fn lead(&self) -> Result<Lease> {
        loop {
            match election::try_take(&self.election).await {
                Ok(Some(lease)) => return Ok(self.lease.lock().insert(lease).clone()),
                Err(error) if error == Error::closed() => return Err(error),
                Err(error) => tracing::debug!(%error, "cannot ask for the reconciler lease"),
                Ok(None) => {}
            }
            tokio::time::sleep(election::ASK_INTERVAL).await;
        }
    }

    async fn close(&self) {
        let lease = self.lease.lock().take();
        if let Some(lease) = lease {
            lease.release().await;
        }
        self.following.abort();
        let links = [&self.follower.link, &self.writer.link, &*self.election];
        futures_util::future::join_all(links.into_iter().chain(&self.readers).map(Link::close))
            .await;
    }
}
