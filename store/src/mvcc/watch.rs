//! Hands each change to the watches whose prefix it matches, and touches no others.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    entry::{Change, Page, Revision},
    error::{Error, Result},
};

/// How much a watch may leave unread once the history has moved past its oldest unread change.
/// Until then its queue only shares what the history holds anyway.
const OVERDUE_BYTES: usize = 1 << 20;

/// The durable changes under one prefix, in order, with no gap or repeat.
pub struct Watch {
    subscriber: Arc<Subscriber>,
}

impl Watch {
    /// Waits for at least one change. Cancel-safe. Fails with `TooOld` once it has fallen behind.
    pub async fn next(&mut self) -> Result<Vec<Arc<Change>>> {
        loop {
            let changes = self.try_next()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            self.subscriber.arrived.notified().await;
        }
    }

    /// As [`Self::next`], but it gives no changes if none are waiting.
    pub fn try_next(&mut self) -> Result<Vec<Arc<Change>>> {
        self.subscriber.queue.lock().take()
    }

    /// Whether [`Self::next`] would wait.
    pub fn is_idle(&self) -> bool {
        let queue = self.subscriber.queue.lock();
        queue.changes.is_empty() && queue.ended.is_none()
    }
}

#[derive(Default)]
struct Subscriber {
    queue: Mutex<Queue>,
    arrived: Notify,
}

#[derive(Default)]
struct Queue {
    changes: VecDeque<Arc<Change>>,
    weight: usize,
    ended: Option<Error>,
}

impl Queue {
    fn take(&mut self) -> Result<Vec<Arc<Change>>> {
        let (mut taken, mut weight) = (Vec::new(), 0);
        while let Some(change) = self.changes.pop_front_if(|_| weight < Page::BYTES) {
            weight += change.weight();
            taken.push(change);
        }
        self.weight -= weight;
        match &self.ended {
            Some(error) if taken.is_empty() => Err(error.clone()),
            _ => Ok(taken),
        }
    }
}

impl Subscriber {
    fn deliver(&self, change: &Arc<Change>) {
        let mut queue = self.queue.lock();
        if queue.ended.is_none() {
            queue.weight += change.weight();
            queue.changes.push_back(change.clone());
            self.arrived.notify_one();
        }
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    by_prefix: BTreeMap<Box<[u8]>, Vec<Weak<Subscriber>>>,
    /// Dropped watches are swept out after this many more have been added.
    adds_until_sweep: usize,
}

impl Watchers {
    pub fn add<'a>(
        &mut self,
        prefix: &str,
        backlog: impl Iterator<Item = &'a Arc<Change>>,
    ) -> Watch {
        let subscriber = Arc::new(Subscriber::default());
        backlog
            .filter(|change| change.key.starts_with(prefix))
            .for_each(|change| subscriber.deliver(change));
        if self.adds_until_sweep == 0 {
            self.sweep();
        }
        self.adds_until_sweep -= 1;
        self.by_prefix
            .entry(prefix.as_bytes().into())
            .or_default()
            .push(Arc::downgrade(&subscriber));
        Watch { subscriber }
    }

    fn sweep(&mut self) {
        self.by_prefix.retain(|_, subscribers| {
            subscribers.retain(|subscriber| subscriber.strong_count() > 0);
            !subscribers.is_empty()
        });
        self.adds_until_sweep = 16 + self.by_prefix.values().map(Vec::len).sum::<usize>() / 4;
    }

    pub fn deliver(&self, change: &Arc<Change>) {
        self.each_matching(&change.key, |subscriber| subscriber.deliver(change));
    }

    /// Cuts off the watches that hold too much, from `evicted` on, unread.
    pub fn end_slow_watches(&self, evicted: &Change) {
        let overdue = |revision: Revision| revision <= evicted.revision;
        self.each_matching(&evicted.key, |subscriber| {
            let mut queue = subscriber.queue.lock();
            if queue.weight > OVERDUE_BYTES
                && queue
                    .changes
                    .front()
                    .is_some_and(|oldest| overdue(oldest.revision))
            {
                *queue = Queue {
                    ended: Some(Error::TooOld),
                    ..Queue::default()
                };
            }
        });
    }

    /// Each watch gets `error` after the changes that it already has.
    pub fn end_all(&mut self, error: &Error) {
        for subscriber in std::mem::take(&mut self.by_prefix)
            .values()
            .flatten()
            .filter_map(Weak::upgrade)
        {
            subscriber
                .queue
                .lock()
                .ended
                .get_or_insert_with(|| error.clone());
            subscriber.arrived.notify_one();
        }
    }

    /// Walks from the longest watched prefix of `key` to the shortest, in a few lookups.
    fn each_matching(&self, key: &str, mut visit: impl FnMut(&Subscriber)) {
        let key = key.as_bytes();
        let mut end = Bound::Included(key);
        while let Some((prefix, subscribers)) = self
            .by_prefix
            .range::<[u8], _>((Bound::Unbounded, end))
            .next_back()
        {
            let shared = prefix.iter().zip(key).take_while(|(a, b)| a == b).count();
            if shared == prefix.len() {
                subscribers
                    .iter()
                    .filter_map(Weak::upgrade)
                    .for_each(|subscriber| visit(&subscriber));
                end = Bound::Excluded(prefix);
            } else {
                end = Bound::Included(&key[..shared]);
            }
        }
    }
}
