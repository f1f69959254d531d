//! Tests wait for conditions, never for fixed times.

use std::time::{Duration, Instant};

/// The longest wait for anything. Only a failing test spends it, so it can be generous.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Paces a loop that looks for a condition: quick at first, then easy on a busy machine.
pub(super) struct Pace {
    started: Instant,
    pause: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            pause: Duration::from_millis(2),
        }
    }

    /// Pauses before the next look. False once patience has run out.
    pub(super) async fn again(&mut self) -> bool {
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(Duration::from_millis(50));
        self.started.elapsed() < PATIENCE
    }
}

/// Asks `probe` until it gives a value. `what` ends the sentence "gave up waiting until".
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let mut pace = Pace::new();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(pace.again().await, "gave up waiting until {what}");
    }
}
