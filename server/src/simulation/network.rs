//! The transport between the server and the model broker, and all that goes wrong on the way.
//!
//! A fault may hide or garble the truth, but a 2xx always means that the broker acted, and a 4xx that it did not.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    broker::{Call, Interruption, Manner, Verb, busy},
    check::{Check, require},
    world::{Shared, World},
};
use crate::osb::{Answer, Outcome, Request, RetryAfter, Transport};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub const LONGEST_LATENCY_MILLIS: u64 = 200;
/// Past the polling limit, and within the ten timeouts after which a DELETE is repeated.
const LONGEST_WORK_MILLIS: u64 = 40_000;

/// A mistake that a server could make, planted to show that the checks would notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// Deprovisions an instance whose update got a 5xx.
    MitigatesFailedUpdates,
    /// Owes no clean-up for a create that got no answer.
    TakesSilenceForRefusal,
    /// Reads a refused update as applied.
    TakesFailedUpdatesForDone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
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
    Misnumbered(u16),
    /// Accepted, and later reported as failed.
    FailsSlowly,
}

impl Fault {
    fn draw(world: &mut World, call: &Call) -> Option<Self> {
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
                Self::Misnumbered(200),
                Self::Misnumbered(204),
                Self::FailsSlowly,
            ],
            Verb::Update => vec![
                Self::Unrepeatable,
                Self::Misnumbered(204),
                Self::FailsSlowly,
            ],
            Verb::Delete => vec![Self::Misnumbered(204), Self::FailsSlowly],
            Verb::Poll | Verb::Fetch => Vec::new(),
        });
        // No platform can track a create that both its DELETE and its poll deny.
        let denies = world.broker.temper.interruption == Interruption::Denies;
        faults
            .retain(|fault| !(denies && call.verb == Verb::Poll && *fault == Self::Rejected(404)));
        rng.choice(faults)
    }

    /// Whether a create that meets it surely made nothing.
    fn is_clear(self) -> bool {
        matches!(self, Self::Unreachable | Self::Rejected(400..) | Self::Busy)
    }
}

/// The transport of one run of the server.
pub struct Network {
    pub world: Shared,
    pub killed: CancellationToken,
    pub bug: Option<Bug>,
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request) -> Outcome {
        let Some(call) = parse(&request) else {
            return answered((200, self.world.lock().broker.catalog()));
        };
        self.may_die().await;
        let outcome = self.exchange(call.clone()).await;
        self.may_die().await;
        match (self.bug, call.verb, &outcome) {
            (
                Some(Bug::MitigatesFailedUpdates),
                Verb::Update,
                Outcome::Answer(Answer { status: 500.., .. }),
            ) => {
                self.exchange(Call {
                    verb: Verb::Delete,
                    ..call
                })
                .await;
                outcome
            }
            (Some(Bug::TakesSilenceForRefusal), Verb::Create, Outcome::NoAnswer(_)) => {
                answered((400, json!({})))
            }
            (Some(Bug::TakesFailedUpdatesForDone), Verb::Update, _) => answered((200, json!({}))),
            _ => outcome,
        }
    }
}

/// Counts a call against the broker's limit for as long as the server waits for it.
struct Awaited(Shared);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.lock().awaited -= 1;
    }
}

impl Network {
    /// A dead server sends and hears nothing.
    async fn may_die(&self) {
        self.world.lock().crash_point();
        if self.killed.is_cancelled() {
            std::future::pending().await
        }
    }

    async fn exchange(&self, call: Call) -> Outcome {
        let (fault, latency) = depart(&mut self.world.lock(), &call);
        let _awaited = Awaited(self.world.clone());
        // A task of its own, because a request travels on when its sender dies.
        let world = self.world.clone();
        let delivery = tokio::spawn(async move {
            sleep(latency).await;
            let outcome = arrive(&mut world.lock(), &call, fault);
            let silence = if matches!(fault, Some(Fault::Silent { .. })) {
                TIMEOUT
            } else {
                Duration::ZERO
            };
            sleep(latency + silence).await;
            outcome
        });
        timeout(TIMEOUT, delivery).await.map_or_else(
            |_| Outcome::NoAnswer("timed out".to_owned()),
            Result::unwrap,
        )
    }
}

fn depart(world: &mut World, call: &Call) -> (Option<Fault>, Duration) {
    let verdict = world.history.sent(call);
    world.judge(verdict);
    world.awaited += 1;
    world.under_way += 1;
    world.judge(require(
        world.awaited <= world.call_limit,
        Check::LimitHolds,
        || format!("{call:?}"),
    ));
    let fault = Fault::draw(world, call);
    if fault.is_some_and(|fault| call.verb != Verb::Create || !fault.is_clear()) {
        world.history.cast_doubt(&call.id);
    }
    let latency = match fault {
        Some(Fault::Late) => TIMEOUT * world.rng.u32(2..10),
        _ => Duration::from_millis(world.rng.u64(1..=LONGEST_LATENCY_MILLIS)),
    };
    (fault, latency)
}

fn arrive(world: &mut World, call: &Call, fault: Option<Fault>) -> Outcome {
    world.under_way -= 1;
    let manner = manner(world, fault);
    let acts = match fault {
        Some(Fault::Unreachable | Fault::Rejected(_) | Fault::Busy | Fault::Unrepeatable) => false,
        Some(Fault::Error { acts } | Fault::Dropped { acts } | Fault::Silent { acts }) => acts,
        _ => true,
    };
    if call.verb == Verb::Delete {
        world.broker.catch_up();
        world.judge(world.history.delete_arrived(call, &world.broker));
    }
    let truth = acts.then(|| world.broker.answer(call, manner));
    let is_confirmed = call.verb == Verb::Delete && matches!(truth, Some((200 | 410, _)));
    if is_confirmed || world.broker.has_deleted(&call.id) {
        world.history.denied(&call.id);
    }
    let what = if call.parent.is_some() {
        "binding"
    } else {
        "instance"
    };
    let (plan, parameters) = (&call.body["plan_id"], &call.body["parameters"]);
    let sent = if call.body.is_null() {
        String::new()
    } else {
        format!(" {plan} {parameters}")
    };
    let told = truth
        .as_ref()
        .map_or("no effect".to_owned(), |(status, body)| {
            format!("{status} {body}")
        });
    let fault_text = fault
        .map(|fault| format!(" but {fault:?}"))
        .unwrap_or_default();
    world.log(format_args!(
        "broker  {:?} {what} {:.8}{sent} -> {told}{fault_text}",
        call.verb, call.id
    ));
    distort(truth, fault)
}

fn manner(world: &mut World, fault: Option<Fault>) -> Manner {
    let may_be_slow = match fault {
        Some(Fault::Error { .. } | Fault::Late | Fault::Misnumbered(_)) => false,
        // After a garbled 202 a 410 is believed, so it must be true.
        Some(Fault::Garbled) => world.broker.temper.interruption != Interruption::Denies,
        _ => true,
    };
    let fails = fault == Some(Fault::FailsSlowly);
    if !(fails || may_be_slow && world.rng.u8(..3) == 0) {
        return Manner::AtOnce;
    }
    let is_very_slow = world.rng.u8(..100) < world.fault_rate;
    let millis = world.rng.u64(
        ..if is_very_slow {
            LONGEST_WORK_MILLIS
        } else {
            4000
        },
    );
    Manner::Slowly {
        ends: Instant::now() + Duration::from_millis(millis),
        fails,
    }
}

fn distort(truth: Option<(u16, Value)>, fault: Option<Fault>) -> Outcome {
    match (fault, truth) {
        (Some(Fault::Unreachable), _) => Outcome::NotReached("connection refused".to_owned()),
        (Some(Fault::Rejected(status)), _) => answered((status, json!({"description": "no"}))),
        (Some(Fault::Busy), _) => answered(busy()),
        (Some(Fault::Unrepeatable), _) => answered((500, json!({"update_repeatable": false}))),
        (Some(Fault::Error { .. }), _) => answered((500, json!({}))),
        (Some(Fault::Dropped { .. } | Fault::Silent { .. }), _) | (_, None) => {
            Outcome::NoAnswer("connection reset".to_owned())
        }
        (Some(Fault::Misnumbered(status)), Some((200 | 201, _)))
        | (Some(Fault::Garbled), Some((status @ ..300, _))) => answered((status, json!("garbled"))),
        (_, Some(truth)) => answered(truth),
    }
}

fn answered((status, body): (u16, Value)) -> Outcome {
    Outcome::Answer(Answer {
        status,
        body: Ok(body.to_string().into()),
        retry_after: (status == 429).then_some(RetryAfter::Delay(Duration::from_secs(3))),
        location: None,
    })
}

/// `None` for the catalog.
fn parse(request: &Request) -> Option<Call> {
    let (_, path) = request
        .url
        .split('?')
        .next()?
        .split_once("/v2/service_instances/")?;
    let polled = path.strip_suffix("/last_operation");
    let path = polled.unwrap_or(path);
    let binding = path.split_once("/service_bindings/");
    Some(Call {
        verb: match request.method {
            Method::PUT => Verb::Create,
            Method::PATCH => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ if polled.is_some() => Verb::Poll,
            _ => Verb::Fetch,
        },
        id: binding.map_or(path, |(_, id)| id).to_owned(),
        parent: binding.map(|(instance, _)| instance.to_owned()),
        body: request
            .body
            .as_ref()
            .map_or(Value::Null, |body| serde_json::from_slice(body).unwrap()),
    })
}
