//! Finds out whether writes can commit. A database that is read-only, full or waiting for a
//! synchronous standby still answers reads.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{connection::LazyConnection, health::Health};
use crate::error::{Error, Result};

const INTERVAL: Duration = Duration::from_secs(2);
const INTERVAL_WHILE_FAILING: Duration = Duration::from_millis(500);

/// Changes nothing, but commits as any write does.
const COMMIT: &str = "UPDATE sutler_lease SET epoch = epoch";
/// That needs neither the write lock nor new space. This needs both, so it runs after a write has failed.
const TRIAL_WRITE: &str = r"
    BEGIN;
    UPDATE sutler_head SET logged = logged;
    INSERT INTO sutler_entries (key, revision, value)
        SELECT '\xFF'::bytea || int4send(n), 0, repeat('x', 1024)::bytea FROM generate_series(1, 64) n;
    INSERT INTO sutler_log (revision, logged, changes) VALUES (0, 0, repeat('x', 1048576)::bytea);
    ROLLBACK";

pub(super) struct WriteProbe(Mutex<State>);

struct State {
    due: Instant,
    /// Only a probe ends this, since a small write can fit where others do not.
    has_failed: bool,
    needs_trial_write: bool,
}

impl WriteProbe {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            due: Instant::now() + INTERVAL,
            has_failed: false,
            needs_trial_write: false,
        }))
    }

    pub fn due(&self) -> Instant {
        self.0.lock().due
    }

    /// A real commit is as good as a probe, so a busy replica makes none.
    pub fn note_commit(&self) {
        let mut state = self.0.lock();
        if !state.has_failed {
            state.due = Instant::now() + INTERVAL;
        }
    }

    pub fn note_failed_write(&self) {
        let mut state = self.0.lock();
        if !state.has_failed {
            state.due = Instant::now();
        }
        (state.has_failed, state.needs_trial_write) = (true, true);
    }

    /// No write may be using `database`.
    pub async fn run(&self, database: &LazyConnection, health: &Health) {
        // While reads fail too, that is the better reason, and a probe would only hold up the queue.
        let mut has_passed = false;
        if health.can_read() {
            let outcome = self.attempt(database).await.map_err(explain);
            has_passed = outcome.is_ok();
            health.report_write(&outcome);
            if !has_passed {
                database.reset().await;
            }
        }
        let mut state = self.0.lock();
        state.has_failed = !has_passed;
        state.needs_trial_write &= !has_passed;
        state.due = Instant::now()
            + if has_passed {
                INTERVAL
            } else {
                INTERVAL_WHILE_FAILING
            };
    }

    async fn attempt(&self, database: &LazyConnection) -> Result<()> {
        let connection = database.connection().await?;
        if self.0.lock().needs_trial_write {
            connection.session.execute(TRIAL_WRITE).await?;
        }
        connection.session.execute(COMMIT).await
    }
}

fn explain(error: Error) -> Error {
    match error {
        Error::Unavailable(cause) => Error::Unavailable(format!(
            "a test write failed ({cause}); check that the database is up and not read-only, \
             and that its synchronous standby, if it has one, is up"
        )),
        other => other,
    }
}
