//! The times that reconcilers keep to, and the delays that they draw from them.

use std::time::Duration;

/// The flags of `sutler serve` that concern reconcilers.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The longest that one call to a broker may take.
    pub broker_timeout: Duration,
    /// Between polls of an operation.
    pub poll: Backoff,
    /// Between attempts.
    pub retry: Backoff,
    /// The longest polling or retrying of one create or update.
    pub operation_deadline: Duration,
    /// Between drift checks; zero turns them off.
    pub observe_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            broker_timeout: Duration::from_secs(60),
            poll: Backoff {
                min: Duration::from_millis(250),
                max: Duration::from_secs(30),
            },
            retry: Backoff {
                min: Duration::from_millis(500),
                max: Duration::from_mins(5),
            },
            operation_deadline: Duration::from_hours(168),
            observe_interval: Duration::from_mins(10),
        }
    }
}

/// Delays that double from `min` up to `max`.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub min: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The delay that follows `earlier` other delays: `min` for the first.
    pub fn plain(&self, earlier: u32) -> Duration {
        // Doubling zero would retry in a tight loop for ever.
        let first = self.min.max(Duration::from_millis(1));
        let doubled = first.saturating_mul(2_u32.saturating_pow(earlier));
        doubled.min(self.max.max(first))
    }

    /// As [`Self::plain`], with jitter, and still between `min` and `max`.
    pub fn delay(&self, earlier: u32) -> Duration {
        let (shortest, longest) = (self.plain(0), self.plain(u32::MAX));
        let plain = self.plain(earlier);
        let low = (plain - plain / 5).max(shortest);
        between(low, plain.saturating_add(plain / 5).min(longest))
    }
}

/// `period`, give or take a tenth, so that objects made together drift apart.
pub fn jitter(period: Duration) -> Duration {
    between(period - period / 10, period.saturating_add(period / 10))
}

fn between(low: Duration, high: Duration) -> Duration {
    low + high.saturating_sub(low) / 1000 * fastrand::u32(..=1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_and_stay_within_their_bounds() {
        let retry = Settings::default().retry;
        assert_eq!(retry.plain(0), retry.min);
        assert_eq!(retry.plain(3), 8 * retry.min);
        for earlier in [0, 1, 9, 10, 64, u32::MAX] {
            let delays: Vec<_> = (0..100).map(|_| retry.delay(earlier)).collect();
            assert!(delays.iter().all(|it| (retry.min..=retry.max).contains(it)));
            assert!(delays.iter().any(|it| *it != delays[0]), "no jitter");
        }
    }
}
