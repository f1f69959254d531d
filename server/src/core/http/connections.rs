//! Who holds the open connections.
//!
//! Only its first request tells whose a connection is. So a full server never turns a new one away, since that may
//! be a health check or an admin. It closes one of whoever holds the most.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    core::share::{RateLimit, Share},
    support::error::{Error, Refused, Result},
};

/// One caller may hold one part in this many of the connections, and so may all anonymous clients together.
const PARTS: usize = 3;
const SMALLEST_PART: usize = 8;
/// A new connection has this long to show a token before it can be closed for another.
const GRACE: Duration = Duration::from_millis(250);
/// How many of a holder's oldest connections are searched for an idle one.
const SEARCHED: usize = 64;
/// The rates for the replies that no caller's share pays for: on one connection, and on all.
const UNPAID_PER_CONNECTION: u32 = 100;
const UNPAID_IN_ALL: u32 = 2000;
const UNPAID_BURST: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    Anonymous(IpAddr),
    Caller { name: Arc<str>, is_admin: bool },
}

impl Holder {
    fn is_anonymous(&self) -> bool {
        matches!(self, Self::Anonymous(_))
    }
}

pub struct Connections {
    most: usize,
    table: Mutex<Table>,
    unpaid: Mutex<RateLimit>,
}

#[derive(Default)]
struct Table {
    /// By id, which is the order of opening. None is empty.
    by_holder: HashMap<Holder, BTreeMap<u64, Arc<Connection>>>,
    open: usize,
    anonymous: usize,
    last_id: u64,
}

impl Table {
    fn add(&mut self, holder: Holder, connection: Arc<Connection>) {
        self.open += 1;
        self.anonymous += usize::from(holder.is_anonymous());
        *connection.holder.lock() = Some(holder.clone());
        let held = self.by_holder.entry(holder).or_default();
        held.insert(connection.id, connection);
    }

    fn remove(&mut self, connection: &Connection) -> Option<Arc<Connection>> {
        let holder = connection.holder.lock().take()?;
        self.open -= 1;
        self.anonymous -= usize::from(holder.is_anonymous());
        let held = self.by_holder.get_mut(&holder)?;
        let removed = held.remove(&connection.id);
        if held.is_empty() {
            self.by_holder.remove(&holder);
        }
        removed
    }

    /// The connection to close for a new one, and whether it is anonymous.
    fn least_deserving(&self, part: usize) -> Option<(Arc<Connection>, bool)> {
        let (holder, held) = self.by_holder.iter().max_by_key(|(holder, held)| {
            let claim = match holder {
                Holder::Anonymous(_) if self.anonymous >= part => usize::MAX,
                Holder::Anonymous(_) => self.anonymous,
                Holder::Caller { is_admin: true, .. } if held.len() <= part => 0,
                Holder::Caller { .. } => held.len(),
            };
            (claim, holder.is_anonymous(), held.len())
        })?;
        let oldest = held.values().take(SEARCHED);
        let connection = oldest.min_by_key(|it| it.is_busy.load(Relaxed))?;
        Some((connection.clone(), holder.is_anonymous()))
    }
}

impl Connections {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self {
            most,
            table: Mutex::default(),
            unpaid: Mutex::new(RateLimit::new(UNPAID_IN_ALL, UNPAID_BURST)),
        })
    }

    fn part(&self) -> usize {
        (self.most / PARTS).max(SMALLEST_PART)
    }

    /// Makes room for a new connection. It counts until [`Connection::close`].
    pub async fn admit(self: &Arc<Self>, peer: IpAddr) -> Arc<Connection> {
        loop {
            match self.try_admit(peer) {
                Ok(connection) => return connection,
                Err(end_of_grace) => tokio::time::sleep_until(end_of_grace).await,
            }
        }
    }

    fn try_admit(self: &Arc<Self>, peer: IpAddr) -> Result<Arc<Connection>, Instant> {
        let (now, mut table) = (Instant::now(), self.table.lock());
        if (table.open >= self.most || table.anonymous >= self.part())
            && let Some((other, is_anonymous)) = table.least_deserving(self.part())
        {
            if is_anonymous && now < other.opened + GRACE {
                return Err(other.opened + GRACE);
            }
            table.remove(&other);
            other.closed.cancel();
        }
        table.last_id += 1;
        let connection = Arc::new(Connection {
            id: table.last_id,
            opened: now,
            connections: self.clone(),
            holder: Mutex::default(),
            is_busy: AtomicBool::new(false),
            is_refused: AtomicBool::new(false),
            unpaid: Mutex::new(RateLimit::new(UNPAID_PER_CONNECTION, UNPAID_BURST)),
            closed: CancellationToken::new(),
        });
        table.add(Holder::Anonymous(peer), connection.clone());
        Ok(connection)
    }
}

pub struct Connection {
    id: u64,
    opened: Instant,
    connections: Arc<Connections>,
    /// `None` once it is closed. It changes only under the table's lock.
    holder: Mutex<Option<Holder>>,
    /// Whether a request waits for the head of its reply.
    pub(super) is_busy: AtomicBool,
    /// Whether its caller has too many, so that it is to end with this reply.
    pub(super) is_refused: AtomicBool,
    unpaid: Mutex<RateLimit>,
    /// Cancelled when it has to make room for another.
    pub closed: CancellationToken,
}

impl Connection {
    pub fn close(&self) {
        self.connections.table.lock().remove(self);
    }

    /// Counts it as this caller's. Behind a proxy, one connection may serve many callers in turn.
    pub(super) fn claim(&self, share: &Share) -> Result<()> {
        let holder = Holder::Caller {
            name: share.name.clone(),
            is_admin: share.is_admin,
        };
        if self.holder.lock().as_ref() == Some(&holder) {
            return Ok(());
        }
        let (part, mut table) = (self.connections.part(), self.connections.table.lock());
        if !share.is_admin && table.by_holder.get(&holder).map_or(0, BTreeMap::len) >= part {
            self.is_refused.store(true, Relaxed);
            let message =
                format!("this account has its limit of {part} connections open; close some");
            return Err(Error::refused(Refused::TooManyRequests, message));
        }
        if let Some(connection) = table.remove(self) {
            table.add(holder, connection);
        }
        Ok(())
    }

    /// Counts a reply that no caller's share pays for. Gives whether this connection is part of a flood of them.
    pub(super) fn is_flooding(&self, cost: u32) -> bool {
        let is_within_own = self.unpaid.lock().take(cost);
        let is_within_all = self.connections.unpaid.lock().take(cost);
        !is_within_own && !is_within_all
    }
}
