//! The passes that take turns: those over large objects, since each holds several copies of its object, and those
//! of an account that is short of processor time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::slots::{Slot, Slots, Waiter};
use crate::{
    core::share::{
        Share,
        work::{LARGE, Work},
    },
    support::error::Result,
};

/// No Broker can have this name, nor one that ends with it.
const PEER: &str = " large objects";
/// Before an account's name, it names the line of its passes. No Broker's name starts so.
const PAID_BY: &str = " paid by ";
const PASSES_AT_ONCE: u32 = 1;
const CALLS_AT_ONCE: u32 = 2;

pub(super) struct PassWork {
    slots: Slots,
    waiter: Waiter,
    payer: Option<Arc<Share>>,
    is_charged: AtomicBool,
    /// Its turn among its payer's passes, until it leaves its worker.
    turn: Mutex<Option<Slot>>,
    place: Mutex<Place>,
    is_large: AtomicBool,
    is_parked: AtomicBool,
}

enum Place {
    /// On a worker, with the slot for large passes once it has met a large object.
    Working { _slot: Option<Slot> },
    /// It has left its worker for a call. From here on it is never stopped, since it must save the reply.
    Calling { slot: Option<Slot> },
}

impl PassWork {
    pub fn new(slots: Slots, waiter: Waiter, payer: Option<Arc<Share>>) -> Self {
        Self {
            slots,
            waiter,
            payer,
            is_charged: AtomicBool::new(true),
            turn: Mutex::default(),
            place: Mutex::new(Place::Working { _slot: None }),
            is_large: AtomicBool::new(false),
            is_parked: AtomicBool::new(false),
        }
    }

    /// Waits until its payer can afford the pass, or parks it behind another that waits. Only the start is put off,
    /// since a pass that has begun may have a call to make in time.
    pub async fn wait_for_turn(&self) {
        let is_line = |peer: &str| peer.starts_with(PAID_BY);
        // A pass for which a broker keeps a slot goes at once. To wait would idle that slot, and to park would lose it.
        let payer = (self.payer.as_ref()).filter(|payer| {
            payer.is_short_of_time()
                && !(self.slots).is_kept(&self.waiter, |peer| !is_line(peer) && peer != PEER)
        });
        let Some(payer) = payer else {
            return self.slots.withdraw(&self.waiter, is_line);
        };
        let line = format!("{PAID_BY}{}", payer.name);
        self.slots.withdraw(&self.waiter, |peer| {
            peer == PEER || is_line(peer) && peer != line
        });
        let Some(turn) = self.slots.take(&line, PASSES_AT_ONCE, "", &self.waiter) else {
            return self.is_parked.store(true, Relaxed);
        };
        *self.turn.lock() = Some(turn);
        payer.cpu_turn().await;
    }

    pub fn stop_charging(&self) {
        self.is_charged.store(false, Relaxed);
    }

    /// Whether the pass was stopped for want of room. Its key is woken when there is some.
    pub fn is_parked(&self) -> bool {
        self.is_parked.load(Relaxed)
    }

    /// One of `peer`'s slots. A large pass also takes one of that peer's few for large objects, in place of the
    /// server's, so that a peer that hangs holds up no others.
    pub fn take_slot(&self, peer: &str, limit: u32, account: &str) -> Option<Slot> {
        let take = |peer: &str, limit| self.slots.take(peer, limit, account, &self.waiter);
        let mut place = self.place.lock();
        if !self.is_large.load(Relaxed) || matches!(*place, Place::Calling { slot: Some(_) }) {
            return take(peer, limit);
        }
        let large = take(&format!("{peer}{PEER}"), CALLS_AT_ONCE)?;
        let slot = take(peer, limit)?;
        *place = Place::Calling { slot: Some(large) };
        Some(slot)
    }

    pub fn leave_worker(&self) {
        self.turn.lock().take();
        let mut place = self.place.lock();
        if matches!(*place, Place::Working { .. }) {
            *place = Place::Calling { slot: None };
        }
    }
}

#[async_trait]
impl Work for PassWork {
    fn has_room_for(&self, bytes: usize) -> bool {
        bytes < LARGE || self.is_large.load(Relaxed)
    }

    async fn make_room(&self) -> Result<()> {
        let mut place = self.place.lock();
        if matches!(*place, Place::Working { .. }) {
            let slot = self.slots.take(PEER, PASSES_AT_ONCE, "", &self.waiter);
            if slot.is_none() {
                self.is_parked.store(true, Relaxed);
                let why = "the pass waits for its turn among large objects".to_owned();
                return Err(sutler_store::Error::Unavailable(why).into());
            }
            *place = Place::Working { _slot: slot };
        }
        self.is_large.store(true, Relaxed);
        Ok(())
    }

    fn is_slow(&self) -> bool {
        self.is_large.load(Relaxed)
    }

    fn payer(&self) -> Option<&Share> {
        (self.payer.as_deref()).filter(|_| self.is_charged.load(Relaxed))
    }

    fn pause(&self) {
        self.turn.lock().take();
        *self.place.lock() = Place::Calling { slot: None };
    }
}
