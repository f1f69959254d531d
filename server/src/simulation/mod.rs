//! A seeded simulation in virtual time.
//!
//! Admission, the store, the queue and the reconcilers are the production ones; only the clock and the
//! transport are replaced. A user edits and deletes at random while the broker fails and the server
//! dies. Then the faults stop, and everything must come right. `Check` names each guarantee.
//!
//! `SUTLER_SIMULATION_RUNS=1000` tries more seeds. `SUTLER_SIMULATION_SEED=7` replays one, and prints its trace.

mod broker;
mod check;
mod history;
mod network;
mod objects;
mod scenario;
mod server;
mod user;
mod world;

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use self::{check::Check, network::Bug, scenario::Report};

const DEFAULT_RUNS: u64 = 40;
/// A planted bug must show within this many seeds.
const SEEDS_FOR_A_BUG: u64 = 200;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number")),
    )
}

/// Runs the seeds on every core, and gives the runs that broke a check.
fn failures(seeds: Range<u64>) -> Vec<Report> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        mine.take_while(|seed| seeds.contains(seed))
            .map(|seed| scenario::run(seed, None))
            .filter(|report| report.broken.is_some())
            .collect::<Vec<_>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut failures: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    failures.sort_by_key(|report| report.seed);
    failures
}

#[test]
fn every_guarantee_holds_under_random_edits_faults_and_restarts() {
    if let Some(seed) = setting("SUTLER_SIMULATION_SEED") {
        let report = scenario::run(seed, None);
        println!("{}", report.trace.join("\n"));
        return assert_eq!(report.broken, None);
    }
    let failures = failures(0..setting("SUTLER_SIMULATION_RUNS").unwrap_or(DEFAULT_RUNS));
    let lines: Vec<_> = failures
        .iter()
        .map(|it| format!("seed {}: {:?}", it.seed, it.broken))
        .collect();
    assert!(
        failures.is_empty(),
        "replay one with SUTLER_SIMULATION_SEED:\n{}",
        lines.join("\n")
    );
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        assert_eq!(
            scenario::run(seed, None).trace,
            scenario::run(seed, None).trace
        );
    }
}

#[test]
fn each_planted_bug_is_caught_by_the_check_for_it() {
    for (bug, check) in [
        (
            Bug::MitigatesFailedUpdates,
            Check::NothingIsDestroyedUnasked,
        ),
        (Bug::TakesSilenceForRefusal, Check::NothingLeaks),
        (Bug::TakesFailedUpdatesForDone, Check::UpToDateIsTrue),
    ] {
        let caught = |seed| {
            scenario::run(seed, Some(bug))
                .broken
                .is_some_and(|it| it.0 == check)
        };
        assert!((0..SEEDS_FOR_A_BUG).any(caught), "{bug:?} went unnoticed");
    }
}
