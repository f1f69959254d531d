//! What each caller may use of the server.

use std::{
    collections::HashMap,
    num::NonZero,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::rate::RateLimit;
use crate::{
    core::access::Actor,
    support::error::{Error, Refused, Result},
};

/// A caller may make the requests of this much time at once.
const RATE_BURST: Duration = Duration::from_secs(5);
const MOST_RUNNING: usize = 32;
const MOST_QUEUED: usize = 1024;
const MOST_UNREAD_BYTES: usize = 32 << 20;
const MOST_BODY_BYTES: usize = 8 << 20;
/// A held request takes one more place for each this many bytes that it keeps.
const BYTES_PER_HELD_PLACE: usize = 32 << 10;
/// For all callers but admins together, and as many for each admin.
const LARGE_AT_ONCE: usize = 2;
/// While another caller is active, one may use one part in this many of the processors.
const CPU_PARTS: u32 = 8;
/// Writing this much costs a caller its processor time of a second.
const WRITTEN_BYTES_PER_SECOND: usize = 4 << 20;
/// A caller may use its processor time of this long at once.
const CPU_BURST: Duration = Duration::from_secs(1);
const LONGEST_DEBT: Duration = Duration::from_secs(5);
/// A caller whose requests have lately kept a thread this long runs them one at a time, even with no other caller
/// about. They could otherwise fill every thread, and a newcomer would not be noticed.
const LONG_STEP: Duration = Duration::from_millis(10);
/// How long after a request its caller counts as active.
const ACTIVE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct ShareLimits {
    /// Also the most held requests.
    pub watches: usize,
    pub requests_per_second: u32,
}

pub struct Shares {
    limits: ShareLimits,
    table: Mutex<Table>,
    common: Arc<Common>,
}

#[derive(Default)]
struct Table {
    /// Admins' shares come second.
    by_name: [HashMap<Arc<str>, Arc<Share>>; 2],
    additions_until_sweep: usize,
}

/// A caller's name, and a time.
type LastRequest = (Arc<str>, Instant);

struct Common {
    large: Arc<Semaphore>,
    processors: u32,
    /// The last two callers that made a request, and when, the newest first.
    recent: Mutex<[Option<LastRequest>; 2]>,
}

impl Shares {
    pub fn new(limits: ShareLimits) -> Self {
        let processors = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            limits,
            table: Mutex::default(),
            common: Arc::new(Common {
                large: Arc::new(Semaphore::new(LARGE_AT_ONCE)),
                processors: processors.try_into().unwrap_or(u32::MAX),
                recent: Mutex::default(),
            }),
        }
    }

    pub fn of(&self, actor: &Actor) -> Arc<Share> {
        // Or a developer could multiply its share by making bindings.
        let applications = (actor.binding()).map(|it| format!("bindings:{}", it.namespace));
        // Strangers choose their own names, so they have one share between them.
        let own = if actor.is_stranger() {
            "strangers:"
        } else {
            actor.name()
        };
        let name = applications.as_deref().unwrap_or(own);
        let is_admin = actor.is_admin();
        let table = &mut *self.table.lock();
        let shares = &mut table.by_name[usize::from(is_admin)];
        if let Some(share) = shares.get(name) {
            return share.clone();
        }
        if table.additions_until_sweep == 0 {
            shares.retain(|_, share| Arc::strong_count(share) > 1 || share.is_remembered());
            table.additions_until_sweep = 64 + shares.len();
        }
        table.additions_until_sweep -= 1;
        let share = Arc::new(Share::new(name, is_admin, self));
        shares.insert(share.name.clone(), share.clone());
        share
    }
}

pub struct Share {
    pub name: Arc<str>,
    /// Only the limits on watches and on large work apply to an admin.
    pub is_admin: bool,
    limits: ShareLimits,
    common: Arc<Common>,
    usage: Mutex<Usage>,
    watches: Arc<Semaphore>,
    held: Arc<Semaphore>,
    queued: Arc<Semaphore>,
    running: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    large: Arc<Semaphore>,
    /// Held by the one request that runs while the caller is short of processor time.
    alone: Arc<tokio::sync::Mutex<()>>,
    unread_bytes: AtomicUsize,
    reply_read: Notify,
}

struct Usage {
    requests: RateLimit,
    last_request: Instant,
    /// When the processor time used so far is paid for, counted from [`CPU_BURST`] ago.
    cpu_paid_at: Instant,
    has_long_steps_until: Instant,
}

impl Share {
    fn new(name: &str, is_admin: bool, shares: &Shares) -> Self {
        let (limits, now) = (shares.limits, Instant::now());
        let places = |count| Arc::new(Semaphore::new(count));
        let unless_admin = |count| match is_admin {
            true => places(Semaphore::MAX_PERMITS),
            false => places(count),
        };
        Self {
            name: name.into(),
            is_admin,
            limits,
            common: shares.common.clone(),
            usage: Mutex::new(Usage {
                requests: RateLimit::new(limits.requests_per_second, RATE_BURST),
                last_request: now,
                cpu_paid_at: now,
                has_long_steps_until: now,
            }),
            watches: places(limits.watches),
            held: unless_admin(limits.watches),
            queued: unless_admin(MOST_QUEUED),
            running: unless_admin(MOST_RUNNING),
            body_bytes: unless_admin(MOST_BODY_BYTES),
            large: places(if is_admin { LARGE_AT_ONCE } else { 1 }),
            alone: Arc::default(),
            unread_bytes: AtomicUsize::new(0),
            reply_read: Notify::new(),
        }
    }

    fn is_remembered(&self) -> bool {
        self.usage.lock().last_request.elapsed() < RATE_BURST + LONGEST_DEBT
    }

    /// Counts a request against the caller's rate.
    pub fn count_request(&self) -> Result<()> {
        let now = Instant::now();
        {
            let [newest, other] = &mut *self.common.recent.lock();
            match newest {
                Some((name, at)) if *name == self.name => *at = now,
                _ => *other = newest.replace((self.name.clone(), now)),
            }
        }
        let mut usage = self.usage.lock();
        usage.last_request = now;
        if self.is_admin || usage.requests.take(1) {
            return Ok(());
        }
        Err(too_many(format!(
            "this account is past its limit of {} requests a second; slow down",
            self.limits.requests_per_second
        )))
    }

    /// One of its places for open watches.
    pub fn watch_place(&self) -> Result<OwnedSemaphorePermit> {
        self.watches.clone().try_acquire_owned().map_err(|_| {
            too_many(format!(
                "this account has its limit of {} watches open; close one",
                self.limits.watches
            ))
        })
    }

    /// One of its places for requests with `?wait`.
    pub fn held_place(&self) -> Result<OwnedSemaphorePermit> {
        self.held_places(1)
    }

    /// The further places that a held request takes for keeping `bytes` in memory.
    pub fn held_places_for(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        self.held_places((bytes / BYTES_PER_HELD_PLACE).min(self.limits.watches - 1))
    }

    fn held_places(&self, count: usize) -> Result<OwnedSemaphorePermit> {
        let count = count.try_into().unwrap_or(u32::MAX);
        (self.held.clone().try_acquire_many_owned(count)).map_err(|_| {
            too_many(format!(
                "this account has its limit of {} requests with ?wait open, where a large object counts as several; let some end",
                self.limits.watches
            ))
        })
    }

    /// A request whose client has hung up stays queued, so the limit on connections does not bound these.
    pub(super) fn queued_place(&self) -> Result<OwnedSemaphorePermit> {
        self.queued.clone().try_acquire_owned().map_err(|_| {
            too_many(format!(
                "this account has its limit of {MOST_QUEUED} requests waiting for their turn; send fewer at once"
            ))
        })
    }

    pub(super) async fn running_place(&self) -> OwnedSemaphorePermit {
        acquire(&self.running).await
    }

    /// A body longer than the limit takes all of the room.
    pub(super) async fn body_room(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let bytes = NonZero::new(bytes.min(MOST_BODY_BYTES) as u32)?;
        let room = self.body_bytes.clone().acquire_many_owned(bytes.get());
        room.await.ok()
    }

    /// Each caller has one request at most in the line for the server's places, so callers take turns.
    pub(super) async fn large_places(&self) -> Vec<OwnedSemaphorePermit> {
        let mut places = vec![acquire(&self.large).await];
        if !self.is_admin {
            places.push(acquire(&self.common.large).await);
        }
        places
    }

    /// Counts `reply` as unread until the connection lets go of it.
    pub fn until_read(self: &Arc<Self>, reply: impl Into<Bytes>) -> Bytes {
        let reply = reply.into();
        if self.is_admin {
            return reply;
        }
        self.unread_bytes.fetch_add(reply.len(), SeqCst);
        Bytes::from_owner(Unread(reply, self.clone()))
    }

    pub(super) fn may_reply(&self) -> bool {
        self.unread_bytes.load(SeqCst) < MOST_UNREAD_BYTES
    }

    pub(super) async fn until_it_may_reply(&self) {
        while !self.may_reply() {
            let read = pin!(self.reply_read.notified());
            if !self.may_reply() {
                read.await;
            }
        }
    }

    pub(super) fn too_much_unread() -> Error {
        too_many(format!(
            "this account has its limit of {} MiB of replies unread; read them, or close their connections",
            MOST_UNREAD_BYTES >> 20
        ))
    }

    fn has_rivals(&self) -> bool {
        let recent = self.common.recent.lock();
        (recent.iter().flatten()).any(|(name, at)| *name != self.name && at.elapsed() < ACTIVE)
    }

    pub(super) fn charge_step(&self, busy: Duration) {
        if busy >= LONG_STEP && !self.is_admin {
            self.usage.lock().has_long_steps_until = Instant::now() + ACTIVE;
        }
        self.charge(busy * CPU_PARTS / self.common.processors);
    }

    /// All commits go through one writer, however many processors there are.
    pub(super) fn charge_write(&self, bytes: usize) {
        self.charge(Duration::from_secs_f64(
            bytes as f64 / WRITTEN_BYTES_PER_SECOND as f64,
        ));
    }

    /// `cost` is how long its share takes to earn this back. What nobody else wanted leaves no debt.
    fn charge(&self, cost: Duration) {
        if self.is_admin {
            return;
        }
        let debt = match self.has_rivals() {
            true => LONGEST_DEBT,
            false => Duration::ZERO,
        };
        let (now, mut usage) = (Instant::now(), self.usage.lock());
        usage.cpu_paid_at = (usage.cpu_paid_at.max(now) + cost).min(now + CPU_BURST + debt);
    }

    fn cpu_owed(&self) -> Duration {
        (self.usage.lock().cpu_paid_at).saturating_duration_since(Instant::now())
    }

    /// Whether it has used half of its burst, while others are active.
    pub fn is_short_of_time(&self) -> bool {
        self.cpu_owed() >= CPU_BURST / 2 && self.has_rivals()
    }

    /// A caller that is short of time runs one request at a time. So does one with long steps. An admin is never
    /// charged, and so is neither.
    pub async fn cpu_turn(&self) -> Option<OwnedMutexGuard<()>> {
        let has_long_steps = self.usage.lock().has_long_steps_until > Instant::now();
        if !has_long_steps && !self.is_short_of_time() {
            return None;
        }
        let alone = self.alone.clone().lock_owned().await;
        if let Some(debt) = self.cpu_owed().checked_sub(CPU_BURST) {
            tokio::time::sleep(debt).await;
        }
        Some(alone)
    }
}

struct Unread(Bytes, Arc<Share>);

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let Self(reply, share) = self;
        if share.unread_bytes.fetch_sub(reply.len(), SeqCst) >= MOST_UNREAD_BYTES {
            share.reply_read.notify_waiters();
        }
    }
}

async fn acquire(places: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    let place = places.clone().acquire_owned().await;
    place.expect("no semaphore of a share is ever closed")
}

pub(super) fn too_many(message: impl Into<String>) -> Error {
    Error::refused(Refused::TooManyRequests, message)
}
