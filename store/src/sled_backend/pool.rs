//! Threads for disk work.
//!
//! sled's garbage and the allocator's free lists stay with each thread that has touched sled, and tokio's
//! shared pool grows to dozens under load. So sled gets a few threads of its own.

use std::io;

use tokio::{
    runtime::{Builder, Handle, Runtime},
    task::JoinHandle,
};

pub(super) struct Pool {
    handle: Handle,
    /// Never driven: only its blocking threads are used.
    runtime: Option<Runtime>,
}

impl Pool {
    /// Threads start when there is work, and end when there has been none for a while.
    pub fn new(name: &str, most_threads: usize) -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .thread_name(name)
            .max_blocking_threads(most_threads)
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.handle.spawn_blocking(work)
    }
}

impl Drop for Pool {
    /// A plain drop would block, which tokio forbids on an async thread.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
