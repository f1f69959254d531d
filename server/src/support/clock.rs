//! The time, from one place, so that a simulation can run the server in virtual time.

use std::time::Duration;

use sutler_api::Timestamp;

/// Sleeps are cut into stretches, so that a wall clock that jumps is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's clock, which a test can pause.
    #[cfg(test)]
    Virtual {
        start: Timestamp,
        at: tokio::time::Instant,
    },
}

impl Clock {
    #[cfg(test)]
    pub fn virtual_from(start: Timestamp) -> Self {
        Self::Virtual {
            start,
            at: tokio::time::Instant::now(),
        }
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            #[cfg(test)]
            Self::Virtual { start, at } => after(*start, at.elapsed()),
        }
    }

    pub async fn sleep_until(&self, time: Timestamp) {
        while let left = between(self.now(), time)
            && !left.is_zero()
        {
            tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
        }
    }
}

/// `time` plus `length`, or the end of time.
pub fn after(time: Timestamp, length: Duration) -> Timestamp {
    time.checked_add(length).unwrap_or(Timestamp::MAX)
}

/// How long it is from one time to another; zero if `to` is not later.
pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
