//! All that can go wrong with a call to the broker.
//!
//! A fault may hide or garble the truth, but a 2xx always means that the broker acted, and a 4xx that it did not.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    broker::{Call, DeleteDuringCreate, Timing, Verb, busy},
    world::World,
};
use crate::osb::{Answer, Outcome, RetryAfter};

/// Past the polling limit, and within the ten timeouts after which a DELETE is repeated.
const LONGEST_WORK_MILLIS: u64 = 40_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Unreachable,
    /// This 4xx or 3xx, and no effect.
    Rejected(u16),
    Busy,
    Unrepeatable,
    Error {
        acts: bool,
    },
    Dropped {
        acts: bool,
    },
    Silent {
        acts: bool,
    },
    /// A create that arrives long after the server gave up on it.
    Late,
    /// The true status, with a broken body.
    Garbled,
    /// This 2xx in place of the true one, with a broken body.
    WrongStatus(u16),
    /// Accepted, and later reported as failed.
    FailsSlowly,
}

impl Fault {
    pub fn draw(world: &mut World, call: &Call) -> Option<Self> {
        let rng = &mut world.rng;
        if rng.u8(..100) >= world.fault_rate {
            return None;
        }
        let acts = rng.bool();
        let status = rng.choice([302, 400, 401, 403, 404, 408, 409, 422, 429])?;
        let mut faults = vec![
            Self::Unreachable,
            Self::Rejected(status),
            Self::Rejected(status),
            Self::Busy,
            Self::Error { acts },
            Self::Dropped { acts },
            Self::Silent { acts },
            Self::Garbled,
        ];
        faults.extend(match call.verb {
            Verb::Create => vec![
                Self::Late,
                Self::WrongStatus(200),
                Self::WrongStatus(204),
                Self::FailsSlowly,
            ],
            Verb::Update => vec![
                Self::Unrepeatable,
                Self::WrongStatus(204),
                Self::FailsSlowly,
            ],
            Verb::Delete => vec![Self::WrongStatus(204), Self::FailsSlowly],
            Verb::Poll | Verb::Fetch => Vec::new(),
        });
        // No platform can track a create that both its DELETE and its poll deny.
        let denies = world.broker.habits.delete_during_create == DeleteDuringCreate::Denies;
        faults
            .retain(|fault| !(denies && call.verb == Verb::Poll && *fault == Self::Rejected(404)));
        rng.choice(faults)
    }

    /// Whether a create that meets it surely made nothing.
    pub fn is_clear(self) -> bool {
        matches!(self, Self::Unreachable | Self::Rejected(400..) | Self::Busy)
    }
}

pub fn timing(world: &mut World, fault: Option<Fault>) -> Timing {
    let may_be_slow = match fault {
        Some(Fault::Error { .. } | Fault::Late | Fault::WrongStatus(_)) => false,
        // After a garbled 202 a 410 is believed, so it must be true.
        Some(Fault::Garbled) => {
            world.broker.habits.delete_during_create != DeleteDuringCreate::Denies
        }
        _ => true,
    };
    let fails = fault == Some(Fault::FailsSlowly);
    if !(fails || may_be_slow && world.rng.u8(..3) == 0) {
        return Timing::AtOnce;
    }
    let is_very_slow = world.rng.u8(..100) < world.fault_rate;
    let millis = world.rng.u64(
        ..if is_very_slow {
            LONGEST_WORK_MILLIS
        } else {
            4000
        },
    );
    Timing::Slowly {
        ends: Instant::now() + Duration::from_millis(millis),
        fails,
    }
}

pub fn distort(truth: Option<(u16, Value)>, fault: Option<Fault>) -> Outcome {
    match (fault, truth) {
        (Some(Fault::Unreachable), _) => Outcome::NotReached("connection refused".to_owned()),
        (Some(Fault::Rejected(status)), _) => answered((status, json!({"description": "no"}))),
        (Some(Fault::Busy), _) => answered(busy()),
        (Some(Fault::Unrepeatable), _) => answered((500, json!({"update_repeatable": false}))),
        (Some(Fault::Error { .. }), _) => answered((500, json!({}))),
        (Some(Fault::Dropped { .. } | Fault::Silent { .. }), _) | (_, None) => {
            Outcome::NoAnswer("connection reset".to_owned())
        }
        (Some(Fault::WrongStatus(status)), Some((200 | 201, _)))
        | (Some(Fault::Garbled), Some((status @ ..300, _))) => answered((status, json!("garbled"))),
        (_, Some(truth)) => answered(truth),
    }
}

pub fn answered((status, body): (u16, Value)) -> Outcome {
    Outcome::Answer(Answer {
        status,
        body: Ok(body.to_string().into()),
        retry_after: (status == 429).then_some(RetryAfter::Delay(Duration::from_secs(3))),
        location: None,
    })
}
