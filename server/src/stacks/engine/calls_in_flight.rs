//! The `http` calls that are on the wire.
//!
//! A call outlives the pass that started it, so a slow host delays no parallel step, timeout or cancel.
//! Nothing here needs to be durable: a call whose outcome was not noted is sent again with the same key.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use sutler_api::ObjectKey;
use tokio_util::task::AbortOnDropHandle;

use super::progress::TaskPosition;

/// The Stack's uid, the task and the number of the attempt.
pub type Attempt = (String, TaskPosition, u32);
type Calls = HashMap<Attempt, AbortOnDropHandle<()>>;

#[derive(Default)]
pub struct CallsInFlight(Arc<Mutex<HashMap<ObjectKey, Calls>>>);

impl CallsInFlight {
    /// Starts the wanted calls that have not been started, and hangs up on the Stack's others.
    ///
    /// A call gives whether it noted its outcome. If so it is remembered until it is no longer wanted,
    /// since a pass may have read the record just before. If not, the next pass starts it again.
    pub fn set(
        &self,
        stack: &ObjectKey,
        wanted: Vec<(Attempt, impl Future<Output = bool> + Send + 'static)>,
    ) {
        let mut stacks = self.0.lock();
        let mut started = stacks.remove(stack).unwrap_or_default();
        let mut calls = Calls::new();
        for (attempt, call) in wanted {
            let handle = started.remove(&attempt).unwrap_or_else(|| {
                let (stacks, stack, attempt) =
                    (Arc::downgrade(&self.0), stack.clone(), attempt.clone());
                AbortOnDropHandle::new(tokio::spawn(async move {
                    if !call.await
                        && let Some(stacks) = stacks.upgrade()
                        && let Some(calls) = stacks.lock().get_mut(&stack)
                    {
                        calls.remove(&attempt);
                    }
                }))
            });
            calls.insert(attempt, handle);
        }
        if !calls.is_empty() {
            stacks.insert(stack.clone(), calls);
        }
    }
}
