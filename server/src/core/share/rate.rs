//! A token bucket.

use std::time::{Duration, Instant};

pub struct RateLimit {
    /// The time in which one token comes back.
    interval: Duration,
    burst: Duration,
    /// When the bucket is full again.
    full_at: Instant,
}

impl RateLimit {
    /// The bucket holds the tokens of `burst`.
    pub fn new(per_second: u32, burst: Duration) -> Self {
        Self {
            interval: Duration::from_secs(1) / per_second.max(1),
            burst,
            full_at: Instant::now(),
        }
    }

    /// Takes `tokens` if they are there.
    pub fn take(&mut self, tokens: u32) -> bool {
        let now = Instant::now();
        let full_at = self.full_at.max(now) + self.interval * tokens;
        let are_there = full_at <= now + self.burst;
        if are_there {
            self.full_at = full_at;
        }
        are_there
    }
}
