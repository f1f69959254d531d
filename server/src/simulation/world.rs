//! Everything outside the server, and the record of a run.

use std::{fmt::Display, sync::Arc};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    broker::{Broker, Interruption, Temper},
    check::Violation,
    history::History,
    objects::Objects,
};

pub type Shared = Arc<Mutex<World>>;

pub struct World {
    pub rng: Rng,
    pub broker: Broker,
    pub history: History,
    pub objects: Objects,
    /// The chance, in percent, that a call goes wrong.
    pub fault_rate: u8,
    pub call_limit: u32,
    /// The calls that the server waits for, and those that the broker has yet to receive.
    pub awaited: u32,
    pub under_way: u32,
    /// The server dies after this many more commits, calls and replies.
    pub fuse: Option<u32>,
    /// Cancelled to kill the running server, and to stop it cleanly.
    pub kill: CancellationToken,
    pub terminate: CancellationToken,
    pub trace: Vec<String>,
    pub broken: Option<Violation>,
    /// Cancelled by the first violation.
    pub over: CancellationToken,
    started: Instant,
}

impl World {
    pub fn new(mut rng: Rng) -> Self {
        let interruptions = [
            Interruption::Refuses,
            Interruption::Cancels,
            Interruption::Denies,
        ];
        let temper = Temper {
            is_retrievable: rng.u8(..3) > 0,
            shows_credentials_once: rng.u8(..3) == 0,
            calls_replays_conflicts: rng.u8(..4) == 0,
            interruption: interruptions[rng.usize(..3)],
            answers_unknown_deletes_with_200: rng.u8(..4) == 0,
        };
        Self {
            broker: Broker::new(temper),
            history: History::default(),
            objects: Objects::default(),
            fault_rate: rng.u8(5..50),
            call_limit: rng.u32(1..=4),
            awaited: 0,
            under_way: 0,
            fuse: None,
            kill: CancellationToken::new(),
            terminate: CancellationToken::new(),
            trace: vec![format!("{temper:?}")],
            broken: None,
            over: CancellationToken::new(),
            started: Instant::now(),
            rng,
        }
    }

    pub fn log(&mut self, line: impl Display) {
        self.trace.push(format!(
            "{:8.3} {line}",
            self.started.elapsed().as_secs_f64()
        ));
    }

    /// Ends the run at the first violation.
    pub fn judge(&mut self, verdict: Result<(), Violation>) {
        if let (Err(violation), None) = (verdict, &self.broken) {
            self.log(format_args!("BROKEN {violation:?}"));
            self.broken = Some(violation);
            self.over.cancel();
        }
    }

    /// Marks a point at which the server may die.
    pub fn crash_point(&mut self) {
        if self.fuse == Some(0) {
            self.kill.cancel();
        }
        self.fuse = self.fuse.and_then(|left| left.checked_sub(1));
    }
}
