//! Crash points, for the tests that stop the server at each commit and each broker call.
//!
//! `SUTLER_CRASH_AT=after-commit:3` kills the process when it passes the point `after-commit` for
//! the third time. A release build has no crash points, and does not read the variable.

/// Kills the process, as `kill -9` would, if this is the passing that `SUTLER_CRASH_AT` names.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    };

    use rustix::process::{Signal, getpid, kill_process};

    static CHOSEN: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
        let setting = std::env::var("SUTLER_CRASH_AT").ok()?;
        let (name, passing) = setting.split_once(':')?;
        Some((name.to_owned(), passing.parse().ok()?))
    });
    static PASSED: AtomicU64 = AtomicU64::new(0);

    if let Some((chosen, passing)) = &*CHOSEN
        && chosen == name
        && PASSED.fetch_add(1, Ordering::Relaxed) + 1 == *passing
    {
        eprintln!("crashing at {name}:{passing}");
        kill_process(getpid(), Signal::KILL).expect("a process may signal itself");
    }
}

#[cfg(not(debug_assertions))]
#[inline]
pub fn point(_name: &str) {}
