//! A queue for each contended key, so that transactions which conflict take turns and each gets through.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub(super) type KeyLock = OwnedMutexGuard<()>;

#[derive(Default)]
pub(super) struct KeyLocks(Mutex<HashMap<Arc<str>, Weak<tokio::sync::Mutex<()>>>>);

impl KeyLocks {
    pub async fn take(&self, contended: Arc<str>) -> KeyLock {
        let queue = {
            let mut queues = self.0.lock();
            queues
                .get(&contended)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| {
                    let queue = Arc::default();
                    queues.retain(|_, queue| queue.strong_count() > 0);
                    queues.insert(contended, Arc::downgrade(&queue));
                    queue
                })
        };
        queue.lock_owned().await
    }
}
