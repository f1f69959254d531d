//! What a reconciler implements, and what it is given for one pass.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::Extensions;
use parking_lot::Mutex;
use sutler_api::{ObjectKey, Timestamp};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

use super::{
    Gate,
    settings::Settings,
    slots::{Slot, Slots, Waiter},
    trigger::Trigger,
    turns::PassWork,
};
use crate::{
    core::{admission::Rules, objects::Authors, registry::Registry},
    support::error::Result,
};

/// Brings the objects of one kind to what they ask for.
///
/// Each object gets a pass at start and after each change to it, its removal included, unless
/// its own pass marked that change as an echo. A pass is told nothing of why it runs, so a restart and a
/// wake-up are the same to it.
#[async_trait]
pub trait Controller: Send + Sync + 'static {
    type Kind: Rules;

    /// What metrics call it, if it is not its kind's own controller.
    const NAME: Option<&'static str> = None;

    /// Whether an object that is stored as these bytes may need a pass of its own. It must be quick.
    fn concerns(_stored: &[u8]) -> bool {
        true
    }

    /// The changes to other objects that also call for a pass.
    fn triggers(&self) -> Vec<Trigger> {
        Vec::new()
    }

    /// A pass that fails or panics is run again, with backoff.
    async fn reconcile(&self, pass: &Pass) -> Result<Requeue>;
}

/// When a key's next pass is due, unless it is woken sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    /// Not until something changes.
    OnChange,
    Now,
    At(Timestamp),
}

/// What all passes share for as long as this replica holds the lease.
pub struct LeaderContext {
    /// Fenced by the lease.
    pub registry: Registry,
    pub settings: Settings,
    pub gate: Arc<Gate>,
    pub slots: Slots,
    /// What features keep between passes, by its type.
    pub shared: Mutex<Extensions>,
    pub organization_guid: Uuid,
    pub shutdown: CancellationToken,
    /// Work that outlasts a pass. It ends by itself at a shutdown, which waits for it, or with the lease.
    pub background: TaskTracker,
}

/// One run of a controller for one key.
pub struct Pass {
    key: ObjectKey,
    waiter: Waiter,
    leader: Arc<LeaderContext>,
    worker: Mutex<Option<OwnedSemaphorePermit>>,
    account: Mutex<String>,
    pub(super) work: Arc<PassWork>,
}

impl Pass {
    pub fn new(waiter: Waiter, leader: Arc<LeaderContext>, worker: OwnedSemaphorePermit) -> Self {
        let payer = leader.registry.last_writers().of(waiter.key.namespace());
        Self {
            key: ObjectKey::from(&waiter.key),
            work: Arc::new(PassWork::new(leader.slots.clone(), waiter.clone(), payer)),
            account: Mutex::default(),
            waiter,
            leader,
            worker: Mutex::new(Some(worker)),
        }
    }

    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Its commits fail once the lease is lost.
    pub fn registry(&self) -> &Registry {
        &self.leader.registry
    }

    pub fn settings(&self) -> &Settings {
        &self.leader.settings
    }

    pub fn now(&self) -> Timestamp {
        self.registry().clock().now()
    }

    pub fn organization_guid(&self) -> Uuid {
        self.leader.organization_guid
    }

    /// The one `T` of all passes, which goes with the lease.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut shared = self.leader.shared.lock();
        shared.get_or_insert_default::<Arc<T>>().clone()
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.leader.gate
    }

    /// Says whose request the pass carries out, since accounts take turns at a busy peer.
    pub fn work_for(&self, authors: &Authors) {
        let author = authors.deletion.as_ref().unwrap_or(&authors.spec);
        self.account.lock().clone_from(&author.name);
    }

    /// Puts the pass in its account's second line at a busy peer, which is for bulk work that nobody waits for.
    pub fn work_in_background(&self) {
        self.account.lock().push_str(" in the background");
    }

    /// Call it before long work that has a limit of its own. A pass that has begun is never slowed, so a charge
    /// for that work would only hold up its account's requests for as long as it lasts.
    pub fn stop_charging(&self) {
        self.work.stop_charging();
    }

    /// One of the `limit` slots for calls to `peer`. From here on the pass counts against that peer and not
    /// against the workers, so a peer that hangs can use up only its own.
    ///
    /// `None` means that no call may start now. The key is woken when one may: answer [`Requeue::OnChange`].
    pub fn take_slot(&self, peer: &str, limit: u32) -> Option<Slot> {
        // A call that the shutdown cut short would have an unknown outcome.
        if self.leader.shutdown.is_cancelled() {
            return None;
        }
        let slot = self.work.take_slot(peer, limit, &self.account.lock())?;
        self.release_worker();
        Some(slot)
    }

    /// Gives the worker back, so that a slow call holds up no other key.
    pub fn release_worker(&self) {
        self.worker.lock().take();
        self.work.leave_worker();
    }

    pub fn leader(&self) -> &LeaderContext {
        &self.leader
    }

    /// Wakes this key, for work that outlasts the pass.
    pub fn waker(&self) -> impl FnOnce() + Send + use<> {
        let Waiter { queue, key } = self.waiter.clone();
        move || queue.wake(key)
    }

    /// Waits until this key is woken. That wake-up is used up, so the pass must then read afresh.
    pub async fn woken(&self) {
        self.waiter.queue.take_wake_up(&self.waiter.key).await;
    }
}
