//! Each broker's limit on calls in flight. The lines of `turns` are kept here too, under names that no Broker has.
//!
//! A key that finds no slot is parked: it holds no worker, and no request that could go stale. A
//! freed slot is kept for the next parked key until the end of that key's next pass, so a key
//! that no longer wants it hands it on, and nobody waits for ever. Accounts take turns, and so do
//! the namespaces of each.

use std::{
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    sync::Arc,
};

use parking_lot::Mutex;

use super::queue::{Key, Queue};
use crate::core::share::FairQueue;

/// A key, and the queue that runs it.
#[derive(Clone)]
pub struct Waiter {
    pub queue: Arc<Queue>,
    pub key: Key,
}

impl PartialEq for Waiter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue) && self.key == other.key
    }
}

impl Eq for Waiter {}

impl Hash for Waiter {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key.hash(hasher);
    }
}

#[derive(Default)]
struct BrokerSlots {
    limit: usize,
    in_flight: usize,
    reserved: HashSet<Waiter>,
    /// May still hold a key that has withdrawn; `is_parked` says.
    parked: FairQueue<Waiter>,
    is_parked: HashSet<Waiter>,
}

impl BrokerSlots {
    fn has_room(&self) -> bool {
        self.in_flight + self.reserved.len() < self.limit
    }

    fn reserve_for_parked(&mut self) {
        while self.has_room()
            && let Some(waiter) = self.parked.pop()
        {
            if self.is_parked.remove(&waiter) {
                waiter.queue.wake_first(waiter.key.clone());
                self.reserved.insert(waiter);
            }
        }
    }

    fn hand_on(&mut self, waiter: &Waiter) {
        if self.reserved.remove(waiter) {
            self.reserve_for_parked();
        }
    }

    fn is_unused(&self) -> bool {
        self.in_flight == 0 && self.reserved.is_empty() && self.parked.is_empty()
    }
}

/// The slots of every broker that has calls in flight or waiting.
#[derive(Clone, Default)]
pub struct Slots(Arc<Mutex<HashMap<String, BrokerSlots>>>);

impl Slots {
    /// Takes a slot, or else parks `waiter` until there is one. `account` is whom the call is for.
    pub fn take(&self, broker: &str, limit: u32, account: &str, waiter: &Waiter) -> Option<Slot> {
        let mut brokers = self.0.lock();
        let broker_slots = brokers.entry(broker.to_owned()).or_default();
        broker_slots.limit = limit as usize;
        broker_slots.reserve_for_parked();
        broker_slots.reserved.remove(waiter);
        if !broker_slots.has_room() {
            if broker_slots.is_parked.insert(waiter.clone()) {
                broker_slots
                    .parked
                    .push(&[account, waiter.key.namespace()], waiter.clone());
            }
            return None;
        }
        broker_slots.in_flight += 1;
        Some(Slot {
            slots: self.clone(),
            broker: broker.to_owned(),
        })
    }

    /// Lets parked keys use a raised limit without waiting for a call to end.
    pub fn set_limit(&self, broker: &str, limit: u32) {
        if let Some(broker_slots) = self.0.lock().get_mut(broker) {
            broker_slots.limit = limit as usize;
            broker_slots.reserve_for_parked();
        }
    }

    /// Hands on any slot that was kept for a pass that did not take it.
    pub fn pass_ended(&self, waiter: &Waiter) {
        self.0.lock().retain(|_, broker_slots| {
            broker_slots.hand_on(waiter);
            !broker_slots.is_unused()
        });
    }

    /// Whether any of the `chosen` brokers keeps a slot for `waiter`.
    pub fn is_kept(&self, waiter: &Waiter, chosen: impl Fn(&str) -> bool) -> bool {
        (self.0.lock().iter()).any(|(name, it)| chosen(name) && it.reserved.contains(waiter))
    }

    /// Gives up `waiter`'s place at the `chosen` brokers at once, so that nobody there waits for its pass to end.
    pub fn withdraw(&self, waiter: &Waiter, chosen: impl Fn(&str) -> bool) {
        for (_, broker_slots) in self.0.lock().iter_mut().filter(|(name, _)| chosen(name)) {
            broker_slots.is_parked.remove(waiter);
            broker_slots.hand_on(waiter);
        }
    }

    pub fn parked(&self) -> usize {
        self.0
            .lock()
            .values()
            .map(|broker_slots| broker_slots.is_parked.len())
            .sum()
    }
}

/// A permit for one call at a time, until dropped.
pub struct Slot {
    slots: Slots,
    broker: String,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(broker_slots) = self.slots.0.lock().get_mut(&self.broker) {
            broker_slots.in_flight -= 1;
            broker_slots.reserve_for_parked();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use sutler_api::ObjectKey;

    use super::*;

    fn waiters<const N: usize>() -> [Waiter; N] {
        let queue = Arc::new(Queue::default());
        std::array::from_fn(|index| Waiter {
            queue: queue.clone(),
            key: Key::from(&ObjectKey::server_wide(index.to_string())),
        })
    }

    fn is_next(waiter: &Waiter) -> bool {
        waiter.queue.next().now_or_never().as_ref() == Some(&waiter.key)
    }

    #[tokio::test]
    async fn a_freed_slot_is_kept_for_the_key_that_waited_longest() {
        let (slots, [holder, patient, newcomer]) = (Slots::default(), waiters());
        let slot = slots.take("acme", 1, "", &holder).unwrap();
        assert!(slots.take("acme", 1, "", &patient).is_none());
        assert!(slots.take("other", 1, "", &newcomer).is_some());
        drop(slot);
        assert!(slots.take("acme", 1, "", &newcomer).is_none());
        assert!(is_next(&patient));
        assert!(slots.take("acme", 1, "", &patient).is_some());
    }

    #[tokio::test]
    async fn a_key_that_no_longer_wants_its_slot_hands_it_on() {
        let (slots, [holder, fickle, patient]) = (Slots::default(), waiters());
        let slot = slots.take("acme", 1, "", &holder).unwrap();
        assert!(slots.take("acme", 1, "", &fickle).is_none());
        assert!(slots.take("acme", 1, "", &patient).is_none());
        drop(slot);
        assert!(is_next(&fickle));
        slots.pass_ended(&fickle);
        assert!(is_next(&patient));
    }

    #[tokio::test]
    async fn a_key_that_has_withdrawn_is_passed_over() {
        let (slots, [holder, gone, patient]) = (Slots::default(), waiters());
        let slot = slots.take("acme", 1, "", &holder).unwrap();
        assert!(slots.take("acme", 1, "", &gone).is_none());
        assert!(slots.take("acme", 1, "", &patient).is_none());
        slots.withdraw(&gone, |broker| broker == "acme");
        drop(slot);
        assert!(is_next(&patient) && !is_next(&gone));
        assert!(slots.is_kept(&patient, |_| true));
    }

    #[tokio::test]
    async fn raising_the_limit_wakes_a_parked_key() {
        let (slots, [holder, patient]) = (Slots::default(), waiters());
        let _slot = slots.take("acme", 1, "", &holder).unwrap();
        assert!(slots.take("acme", 1, "", &patient).is_none());
        slots.set_limit("acme", 2);
        assert!(is_next(&patient));
    }
}
