//! The request or pass that the current task works for, so that the code which meets a cost can ask for its turn.
//!
//! Only whoever reads an object learns that it is large. Outside any request or pass, nothing here waits.

use std::{future::poll_fn, pin::pin, sync::Arc};

use async_trait::async_trait;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
    time::Instant,
};

use super::Share;
use crate::support::error::Result;

/// Work makes several copies of what it parses, so little of it at once may have parsed this many bytes.
pub const LARGE: usize = 256 << 10;

tokio::task_local! {
    static CURRENT: Arc<dyn Work>;
}

#[async_trait]
pub trait Work: Send + Sync {
    /// It is about to hold this many bytes. Gives whether it may, without waiting.
    fn has_room_for(&self, bytes: usize) -> bool;

    /// Gets one of the places for large work.
    async fn make_room(&self) -> Result<()>;

    /// Whether one of its steps may keep a thread for long.
    fn is_slow(&self) -> bool;

    /// Whether somebody waits for it who can be told to ask for less.
    fn may_be_refused(&self) -> bool {
        false
    }

    fn note_commit(&self) {}

    /// Who pays for its time and its writes.
    fn payer(&self) -> Option<&Share>;

    fn pause(&self) {}

    async fn proceed(&self) {}
}

/// Runs `future` as part of `work`.
pub async fn run<T>(work: Arc<dyn Work>, future: impl Future<Output = T>) -> T {
    let _pause_at_end = PauseOnDrop(&*work);
    let mut future = pin!(CURRENT.scope(work.clone(), future));
    poll_fn(|context| {
        let mut step = || {
            let started = Instant::now();
            let outcome = future.as_mut().poll(context);
            if let Some(payer) = work.payer() {
                payer.charge_step(started.elapsed());
            }
            outcome
        };
        // The runtime hands this thread's other tasks, and its sockets, to another thread meanwhile.
        if work.is_slow() && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
            block_in_place(step)
        } else {
            step()
        }
    })
    .await
}

struct PauseOnDrop<'a>(&'a dyn Work);

impl Drop for PauseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.pause();
    }
}

/// Call it after a commit. A refusal for want of room says that nothing was done, so none may follow.
pub fn note_commit() {
    CURRENT
        .try_with(|work| work.note_commit())
        .unwrap_or_default();
}

pub fn charge_write(bytes: usize) {
    let _ = CURRENT.try_with(|work| work.payer().map(|payer| payer.charge_write(bytes)));
}

pub fn may_be_refused() -> bool {
    CURRENT
        .try_with(|work| work.may_be_refused())
        .unwrap_or(false)
}

/// Whether [`reserve`] would return at once.
pub fn has_room_for(bytes: usize) -> bool {
    CURRENT
        .try_with(|work| work.has_room_for(bytes))
        .unwrap_or(true)
}

/// Call it before parsing what takes `bytes` in memory.
pub async fn reserve(bytes: usize) -> Result<()> {
    if !has_room_for(bytes) {
        CURRENT.get().make_room().await?;
        // What follows is then a step of its own, which `run` knows to be slow.
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Gives up the turn, before a wait that may be long.
pub fn pause() {
    CURRENT.try_with(|work| work.pause()).unwrap_or_default();
}

/// Waits for a new turn. Cancel-safe.
pub async fn proceed() {
    if let Ok(work) = CURRENT.try_with(Arc::clone) {
        work.proceed().await;
    }
}
