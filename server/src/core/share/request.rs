//! One request's use of its caller's share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedMutexGuard, OwnedSemaphorePermit},
    time::timeout,
};

use super::{
    caller::{Share, too_many},
    work::{self, LARGE, Work},
    writers::LastWriters,
};
use crate::support::error::Result;

/// Long enough for a client that does read its replies to catch up.
const LONGEST_WAIT_FOR_READER: Duration = Duration::from_secs(2);
/// It also ends a wait between one who has a key's lock and wants a place, and one who has the reverse.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(30);

pub struct RequestWork {
    pub share: Arc<Share>,
    /// For a write: the namespace, and where to note its caller once it has committed.
    written: Option<(Arc<LastWriters>, String)>,
    turn: Mutex<Turn>,
    /// Kept from before the body is read until the first turn ends.
    body_room: Mutex<Option<OwnedSemaphorePermit>>,
    most_bytes: AtomicUsize,
    has_committed: AtomicBool,
}

/// What a request holds while it runs, and gives up while it waits.
#[derive(Default)]
struct Turn {
    running: Option<OwnedSemaphorePermit>,
    alone: Option<OwnedMutexGuard<()>>,
    large: Vec<OwnedSemaphorePermit>,
}

impl RequestWork {
    pub fn new(share: Arc<Share>, written: Option<(Arc<LastWriters>, String)>) -> Arc<Self> {
        Arc::new(Self {
            share,
            written,
            turn: Mutex::default(),
            body_room: Mutex::default(),
            most_bytes: AtomicUsize::new(0),
            has_committed: AtomicBool::new(false),
        })
    }

    pub fn run<F: Future>(self: &Arc<Self>, future: F) -> impl Future<Output = F::Output> + use<F> {
        work::run(self.clone(), future)
    }

    /// Waits until the request may read its body, which `read` does, and then for its first turn.
    pub async fn start<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let _queued = self.share.queued_place()?;
        let running = loop {
            if !self.share.may_reply() {
                (timeout(LONGEST_WAIT_FOR_READER, self.share.until_it_may_reply()).await)
                    .map_err(|_| Share::too_much_unread())?;
            }
            let running = self.share.running_place().await;
            if self.share.may_reply() {
                break running;
            }
        };
        let body = read.await?;
        self.take_turn(running).await;
        Ok(body)
    }

    /// Waits until the caller may have a body of this length in memory too.
    pub async fn make_room_for_body(&self, bytes: usize) {
        let room = self.share.body_room(bytes).await;
        *self.body_room.lock() = room;
    }

    async fn take_turn(&self, running: OwnedSemaphorePermit) {
        let alone = self.share.cpu_turn().await;
        let is_slow = alone.is_some();
        *self.turn.lock() = Turn {
            running: Some(running),
            alone,
            large: Vec::new(),
        };
        if is_slow {
            tokio::task::yield_now().await;
        }
    }

    /// The most memory that it has asked room for.
    pub fn most_bytes(&self) -> usize {
        self.most_bytes.load(Relaxed)
    }
}

#[async_trait]
impl Work for RequestWork {
    fn has_room_for(&self, bytes: usize) -> bool {
        self.most_bytes.fetch_max(bytes, Relaxed);
        bytes < LARGE || !self.turn.lock().large.is_empty()
    }

    async fn make_room(&self) -> Result<()> {
        match timeout(LONGEST_WAIT_FOR_ROOM, self.share.large_places()).await {
            Ok(places) => self.turn.lock().large = places,
            Err(_) if self.may_be_refused() => {
                return Err(too_many(
                    "too many requests for large objects are waiting; send fewer at once",
                ));
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn is_slow(&self) -> bool {
        let turn = self.turn.lock();
        turn.alone.is_some() || !turn.large.is_empty()
    }

    fn may_be_refused(&self) -> bool {
        !self.has_committed.load(Relaxed)
    }

    fn note_commit(&self) {
        self.has_committed.store(true, Relaxed);
        if let Some((last_writers, namespace)) = &self.written {
            last_writers.note(namespace, &self.share);
        }
    }

    fn payer(&self) -> Option<&Share> {
        Some(&self.share)
    }

    fn pause(&self) {
        *self.turn.lock() = Turn::default();
        *self.body_room.lock() = None;
    }

    async fn proceed(&self) {
        while self.turn.lock().running.is_none() {
            self.share.until_it_may_reply().await;
            let running = self.share.running_place().await;
            if self.share.may_reply() {
                self.take_turn(running).await;
            }
        }
    }
}
