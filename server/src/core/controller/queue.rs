//! The keyed delay queue.
//!
//! A key is in one state at a time, so it never runs twice at once and any number of wake-ups
//! fold into one pass. A waiting key is a map entry and a timer entry, not a task.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sutler_api::ObjectKey;
use tokio::{sync::Notify, time::Instant};

use crate::core::share::FairQueue;

/// An object's key in one allocation, shared by the queue's tables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }
}

impl From<&ObjectKey> for Key {
    fn from(key: &ObjectKey) -> Self {
        Self(format!("{}/{}", key.namespace, key.name).into())
    }
}

impl From<&Key> for ObjectKey {
    fn from(key: &Key) -> Self {
        let (namespace, name) = key.0.split_once('/').unwrap_or_default();
        Self::new(namespace, name)
    }
}

/// Milliseconds since the queue was made: half the size of an `Instant`.
type Tick = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Waiting(Tick),
    Ready,
    Running { woken: bool },
}

#[derive(Default)]
struct Tables {
    states: HashMap<Key, State>,
    /// Namespaces take turns. May hold a key again after it jumped the line; `states` says whether it is still ready.
    line: FairQueue<Key>,
    timers: BTreeSet<(Tick, Key)>,
    /// How many keys have left `line`.
    served: u64,
    running: usize,
}

impl Tables {
    fn line_up(&mut self, key: &Key) {
        self.line.push(&[key.namespace()], key.clone());
    }

    fn admit_due(&mut self, now: Tick) {
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.states.insert(key.clone(), State::Ready);
            self.line_up(&key);
        }
    }

    fn start_next(&mut self) -> Option<Key> {
        while let Some(key) = self.line.pop() {
            self.served += 1;
            if let Some(state @ State::Ready) = self.states.get_mut(&key) {
                *state = State::Running { woken: false };
                self.running += 1;
                return Some(key);
            }
        }
        None
    }
}

/// How many keys are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Depth {
    pub ready: usize,
    pub running: usize,
    pub waiting: usize,
}

pub struct Queue {
    started: Instant,
    tables: Mutex<Tables>,
    /// Tells the one consumer to look again.
    has_news: Notify,
    line_moved: Notify,
    running_key_woken: Notify,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            tables: Mutex::default(),
            has_news: Notify::new(),
            line_moved: Notify::new(),
            running_key_woken: Notify::new(),
        }
    }
}

impl Queue {
    /// Asks for a pass that starts after this call.
    pub fn wake(&self, key: Key) {
        self.make_ready(key, false);
    }

    /// As [`Self::wake`], ahead of the other ready keys.
    pub fn wake_first(&self, key: Key) {
        self.make_ready(key, true);
    }

    fn make_ready(&self, key: Key, first: bool) {
        let mut tables = self.tables.lock();
        match tables.states.get_mut(&key) {
            Some(State::Running { woken }) => {
                *woken = true;
                self.running_key_woken.notify_waiters();
                return;
            }
            Some(State::Ready) if !first => return,
            Some(&mut State::Waiting(due)) => {
                tables.timers.remove(&(due, key.clone()));
            }
            Some(State::Ready) | None => {}
        }
        tables.states.insert(key.clone(), State::Ready);
        if first {
            tables.line.push_front(key);
        } else {
            tables.line_up(&key);
        }
        self.has_news.notify_one();
    }

    /// Waits for a ready key, which then runs until [`Self::finish`]. Cancel-safe.
    pub async fn next(&self) -> Key {
        loop {
            let (key, due) = {
                let mut tables = self.tables.lock();
                tables.admit_due(ticks(self.started.elapsed().as_millis()));
                (tables.start_next(), tables.timers.first().map(|it| it.0))
            };
            self.line_moved.notify_waiters();
            if let Some(key) = key {
                return key;
            }
            match due.and_then(|due| self.started.checked_add(Duration::from_millis(due))) {
                Some(due) => drop(tokio::time::timeout_at(due, self.has_news.notified()).await),
                None => self.has_news.notified().await,
            }
        }
    }

    /// Ends a key's pass. It runs again after `again_in`, or at once if it was woken meanwhile.
    pub fn finish(&self, key: Key, again_in: Option<Duration>) {
        let mut tables = self.tables.lock();
        tables.running -= 1;
        let woken = tables.states.remove(&key) == Some(State::Running { woken: true });
        match again_in.filter(|_| !woken) {
            None if !woken => return,
            None | Some(Duration::ZERO) => {
                tables.states.insert(key.clone(), State::Ready);
                tables.line_up(&key);
            }
            Some(delay) => {
                let due = self.started.elapsed().saturating_add(delay);
                let due = ticks(due.as_nanos().div_ceil(1_000_000));
                tables.states.insert(key.clone(), State::Waiting(due));
                tables.timers.insert((due, key));
            }
        }
        self.has_news.notify_one();
    }

    /// Waits until a running key is woken, and uses that wake-up.
    pub async fn take_wake_up(&self, key: &Key) {
        until(&self.running_key_woken, || {
            match self.tables.lock().states.get_mut(key) {
                Some(State::Running { woken }) => std::mem::take(woken),
                _ => false,
            }
        })
        .await;
    }

    /// Waits until as many keys have started as are ready now, so that a bulk producer keeps pace.
    pub async fn catch_up(&self) {
        let goal = {
            let tables = self.tables.lock();
            tables.served + tables.line.len() as u64
        };
        until(&self.line_moved, || self.tables.lock().served >= goal).await;
    }

    pub fn depth(&self) -> Depth {
        let tables = self.tables.lock();
        Depth {
            ready: tables.states.len() - tables.timers.len() - tables.running,
            running: tables.running,
            waiting: tables.timers.len(),
        }
    }
}

fn ticks(milliseconds: u128) -> Tick {
    Tick::try_from(milliseconds).unwrap_or(Tick::MAX)
}

async fn until(signal: &Notify, mut holds: impl FnMut() -> bool) {
    loop {
        let signalled = pin!(signal.notified());
        if holds() {
            return;
        }
        signalled.await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn key(name: &str) -> Key {
        Key::from(&ObjectKey::new("shop", name))
    }

    fn ready(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next().now_or_never())
            .map(|key| ObjectKey::from(&key).name)
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn wake_ups_during_a_pass_fold_into_one_pass_after_it() {
        let queue = Queue::default();
        queue.wake(key("a"));
        queue.wake(key("a"));
        assert_eq!(ready(&queue), ["a"]);
        queue.wake(key("a"));
        queue.wake_first(key("a"));
        assert!(ready(&queue).is_empty());
        queue.finish(key("a"), Some(MINUTE));
        assert_eq!(ready(&queue), ["a"]);
        queue.finish(key("a"), None);
        assert_eq!(queue.depth(), Depth::default());
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiting_key_runs_when_it_is_due() {
        let (queue, start) = (Queue::default(), Instant::now());
        for (name, delay) in [
            ("never", Duration::MAX),
            ("late", 2 * MINUTE),
            ("soon", MINUTE),
        ] {
            queue.wake(key(name));
            queue.finish(queue.next().await, Some(delay));
        }
        assert_eq!((queue.next().await, start.elapsed()), (key("soon"), MINUTE));
        assert_eq!(
            (queue.next().await, start.elapsed()),
            (key("late"), 2 * MINUTE)
        );
        assert_eq!(queue.depth().waiting, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wake_up_replaces_the_timer() {
        let queue = Queue::default();
        queue.wake(key("a"));
        queue.finish(queue.next().await, Some(MINUTE));
        queue.wake(key("a"));
        assert_eq!(ready(&queue), ["a"]);
        queue.finish(key("a"), None);
        tokio::time::advance(2 * MINUTE).await;
        assert!(ready(&queue).is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_jumps_the_line_runs_once() {
        let queue = Queue::default();
        queue.wake(key("a"));
        queue.wake(key("b"));
        queue.wake_first(key("b"));
        assert_eq!(ready(&queue), ["b", "a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_bulk_producer_waits_for_the_keys_that_it_added() {
        let queue = Queue::default();
        queue.wake(key("a"));
        let mut caught_up = pin!(queue.catch_up());
        assert!(caught_up.as_mut().now_or_never().is_none());
        queue.wake(key("b"));
        queue.next().await;
        assert!(caught_up.now_or_never().is_some());
    }
}
