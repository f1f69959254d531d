//! How the broker departs from good behaviour for one kind of call. What it says and what it does
//! are chosen apart, because the faults that matter are those where the two disagree.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// Holds replies back until the test opens it.
#[derive(Clone, Debug, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.cancel();
    }

    pub(super) async fn opened(&self) {
        self.0.cancelled().await;
    }
}

#[derive(Clone, Debug)]
pub(super) enum Answer {
    /// Whatever a well-behaved broker would say.
    Honest,
    Fixed(u16, String),
    DropConnection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Never,
    OnArrival,
    OnRelease,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub(super) answer: Answer,
    pub(super) effect: Effect,
    pub(super) headers: Vec<(String, String)>,
    pub(super) gate: Option<Gate>,
}

impl Script {
    /// The well-behaved reply and its effect, to be held or given headers.
    pub fn normal() -> Self {
        Self::new(Answer::Honest).takes_effect()
    }

    /// This status and body. Like those below, it changes nothing unless it `takes_effect`.
    pub fn raw(status: u16, body: &str) -> Self {
        Self::new(Answer::Fixed(status, body.into()))
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::raw(status, &body.to_string())
    }

    /// This status with the body `{}`.
    pub fn status(status: u16) -> Self {
        Self::raw(status, "{}")
    }

    /// This status with the broker's own words.
    pub fn error(status: u16, description: &str) -> Self {
        Self::json(status, json!({"description": description}))
    }

    pub fn concurrency_error() -> Self {
        Self::json(
            422,
            json!({"error": "ConcurrencyError", "description": "busy"}),
        )
    }

    /// The reply to a poll: `in progress`, `succeeded` or `failed`.
    pub fn state(state: &str, description: &str) -> Self {
        Self::json(200, json!({"state": state, "description": description}))
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::drop_connection().held(&Gate::new())
    }

    /// Reads the request, then closes the connection without a reply.
    pub fn drop_connection() -> Self {
        Self::new(Answer::DropConnection)
    }

    /// The ledger changes as the call arrives, whatever the reply says.
    pub fn takes_effect(self) -> Self {
        Self {
            effect: Effect::OnArrival,
            ..self
        }
    }

    /// The ledger changes only when the gate opens, even if the caller has long given up.
    pub fn takes_effect_late(self, gate: &Gate) -> Self {
        Self {
            effect: Effect::OnRelease,
            ..self.held(gate)
        }
    }

    /// The reply waits for the gate.
    pub fn held(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    fn new(answer: Answer) -> Self {
        Self {
            answer,
            effect: Effect::Never,
            headers: Vec::new(),
            gate: None,
        }
    }
}
