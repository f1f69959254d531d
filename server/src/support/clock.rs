//! The time, from one place, so that a simulation can run the server in virtual time.
//!
//! It never goes back, since every retry, poll and deadline would then wait for as long as the step. After the system's
//! clock has stepped back, it goes on a tenth slower until that has caught up.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sutler_api::Timestamp;

/// Sleeps are cut into stretches, so that a wall clock that jumps is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

static LATEST: Mutex<Option<Reading>> = Mutex::new(None);

/// The last time that was not held above the system's.
#[derive(Clone, Copy)]
struct Reading {
    time: Timestamp,
    at: Instant,
}

impl Reading {
    /// The time to give now, which is `system` unless that has stepped back.
    fn advance(latest: &mut Option<Self>, system: Timestamp, at: Instant) -> Timestamp {
        let floor = latest.map(|last| after(last.time, (at - last.at) / 10 * 9));
        floor.filter(|floor| *floor > system).unwrap_or_else(|| {
            *latest = Some(Self { time: system, at });
            system
        })
    }
}

/// How far the server's time is ahead of the system's. A date that comes from outside is due that much later.
pub fn lead() -> Duration {
    let (mut latest, system) = (LATEST.lock(), Timestamp::now());
    between(
        system,
        Reading::advance(&mut latest, system, Instant::now()),
    )
}

/// When a date from outside comes, by the server's time.
pub fn by_server(date: Timestamp) -> Timestamp {
    after(date, lead())
}

/// For a time that an earlier run had reached.
pub fn never_before(time: Timestamp) {
    Reading::advance(&mut LATEST.lock(), time, Instant::now());
}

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
            Self::System => {
                let (mut latest, system) = (LATEST.lock(), Timestamp::now());
                Reading::advance(&mut latest, system, Instant::now())
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_step_back_time_goes_on_and_then_follows_the_system_again() {
        let (start, mut latest) = (Instant::now(), None);
        let mut read = |elapsed, system| {
            let system = Timestamp::from_second(system).unwrap();
            Reading::advance(&mut latest, system, start + Duration::from_secs(elapsed)).as_second()
        };
        assert_eq!([read(0, 5000), read(10, 5010)], [5000, 5010]);
        assert_eq!([read(20, 4920), read(110, 5010)], [5019, 5100]);
        assert_eq!([read(1010, 5910), read(1020, 9000)], [5910, 9000]);
    }
}
