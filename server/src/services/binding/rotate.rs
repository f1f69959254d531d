//! A binding that has credentials: keeping its Secret in step, rotating, and retiring the ids it replaced.
//!
//! An old id is not scheduled for its unbind until the Secret has stopped holding it.

use std::time::Duration;

use sutler_api::{LifecycleReason, ManagementPolicy, Reason, ServiceBindingSpec, Timestamp};

use super::{
    inputs::World,
    issue,
    record::{Bound, Issued, Occasion, Purpose},
    transform, unbind,
};
use crate::{
    core::controller::{Activity, Verdict},
    services::operation::{
        Exchange,
        context::{Decision, Step, Turn, barred},
        creation::{self, Order},
        record::Phase,
    },
    support::clock,
};

const LEAST_GAP_BETWEEN_AUTOMATIC: Duration = Duration::from_mins(1);
/// Rotation starts when a fifth of the credentials' life is left, but no sooner than this before its end.
const LONGEST_LEAD: Duration = Duration::from_hours(24);

pub fn decide(
    spec: &ServiceBindingSpec,
    bound: &mut Bound,
    world: &World,
    turn: &mut Turn<'_>,
) -> Decision {
    follow_adopted_credentials(spec, bound, world);
    // Saved now, since a forced deletion leaves no instance to ask.
    world.follow_plan(&mut bound.issued.target);
    let unpublishable = transform::apply(spec, &bound.issued.credentials, &world.secrets).err();
    if unpublishable.is_none() {
        begin_overlap(spec, bound, turn);
    }
    let has_secret = unpublishable.is_none() || world.published.is_some();
    let mut decision = match unpublishable {
        Some(held) if bound.rotation.active().is_none() => held,
        _ => rotate(spec, bound, world, turn),
    };
    if turn.allows(ManagementPolicy::Delete) && !matches!(decision.step, Step::Ask(_)) {
        bound
            .retiring
            .iter_mut()
            .filter(|it| it.attempts == 0)
            .for_each(|it| world.follow_plan(&mut it.target));
        let (step, unbinding) = unbind::advance(&mut bound.retiring, turn);
        decision.step = decision.step.or_sooner(step);
        if let Some(unbinding) = unbinding.filter(|_| decision.verdict.up_to_date) {
            decision.verdict = unbinding.up_to_date(true);
        }
    }
    with_readiness(decision, spec, bound, has_secret, turn)
}

pub fn absorb(bound: &mut Bound, exchange: &Exchange, turn: &mut Turn<'_>) {
    let Exchange { inquiry, reply } = exchange;
    if bound.rotation.id() != Some(inquiry.target.id()) {
        return unbind::absorb(&mut bound.retiring, exchange, turn);
    }
    let Some(attempt) = creation::absorb(&mut bound.rotation, reply, turn) else {
        return;
    };
    let occasion = attempt.wanted.occasion;
    let replaced = std::mem::replace(
        &mut bound.issued,
        issue::issued_by(&attempt, exchange, turn),
    );
    turn.note(
        LifecycleReason::Rotated,
        format!("{} replaces {}", inquiry.target.id(), replaced.target.id()),
    );
    if occasion != Occasion::Request {
        bound.last_automatic_rotation = Some(turn.now);
    }
    match bound.superseded {
        // The Secret never held these.
        Some(_) => bound
            .retiring
            .push(replaced.deletion(&turn.origin(), turn.now)),
        None => bound.superseded = Some((replaced, occasion)),
    }
}

/// Where the broker cannot be asked, the Secret that an admin named is the only source of truth.
fn follow_adopted_credentials(spec: &ServiceBindingSpec, bound: &mut Bound, world: &World) {
    let source = spec
        .credentials_from
        .as_ref()
        .filter(|_| spec.external_id == bound.issued.target.binding_id);
    if let Some(credentials) = source.and_then(|source| world.secrets.get(&source.secret_ref.name))
    {
        bound.issued.credentials.clone_from(credentials);
    }
}

fn begin_overlap(spec: &ServiceBindingSpec, bound: &mut Bound, turn: &Turn<'_>) {
    if let Some((replaced, occasion)) = bound.superseded.take() {
        let expiry = replaced.expires_at.filter(|_| occasion == Occasion::Expiry);
        let mut deletion = replaced.deletion(&turn.origin(), turn.now);
        deletion.phase =
            Phase::Due(expiry.unwrap_or_else(|| turn.after(spec.rotation_overlap.get())));
        bound.retiring.push(deletion);
    }
}

fn rotate(
    spec: &ServiceBindingSpec,
    bound: &mut Bound,
    world: &World,
    turn: &mut Turn<'_>,
) -> Decision {
    let automatic = next_automatic(spec, bound, turn);
    let issued = &bound.issued;
    let order = |turn: &Turn<'_>| -> Result<Order<Purpose>, Decision> {
        let current = Verdict::current(origin_of(spec, issued), "");
        let occasion = match automatic {
            _ if spec.rotation_requests != issued.rotation_requests => Occasion::Request,
            Some((at, occasion)) if at <= turn.now => occasion,
            Some((at, _)) => {
                return Err(Decision {
                    step: Step::WaitUntil(at),
                    verdict: current,
                });
            }
            None => return Err(Decision::rest(current)),
        };
        if !turn.allows(ManagementPolicy::Create) {
            let message = barred("rotating", ManagementPolicy::Create);
            return Err(Decision::rest(Verdict::idle(
                true,
                LifecycleReason::BarredByPolicy,
                message,
            )));
        }
        issue::order(spec, world, Some(issued), occasion, turn)
    };
    let mut decision = creation::advance(&mut bound.rotation, order, turn);
    if decision.verdict.reason == LifecycleReason::Binding.as_str() {
        decision.verdict.reason = LifecycleReason::Rotating.as_str();
    }
    decision
}

/// When the next rotation that nobody asked for is due, and why.
fn next_automatic(
    spec: &ServiceBindingSpec,
    bound: &Bound,
    turn: &Turn<'_>,
) -> Option<(Timestamp, Occasion)> {
    let issued = &bound.issued;
    let by_interval = (spec.rotation_interval.as_ref()).map(|interval| {
        (
            clock::after(issued.issued_at, interval.get()),
            Occasion::Interval,
        )
    });
    // The broker's dates are no wish of the spec's, so a binding that may not rotate is up to date without.
    let limit = issued
        .renew_before
        .into_iter()
        .chain(issued.expires_at)
        .min()
        .filter(|_| turn.allows(ManagementPolicy::Create));
    let by_expiry = limit.map(|limit| {
        let life = clock::between(issued.issued_at, limit);
        (
            clock::after(issued.issued_at, life - (life / 5).min(LONGEST_LEAD)),
            Occasion::Expiry,
        )
    });
    let (at, occasion) = by_expiry
        .into_iter()
        .chain(by_interval)
        .min_by_key(|(at, _)| *at)?;
    let earliest = bound
        .last_automatic_rotation
        .map(|last| clock::after(last, LEAST_GAP_BETWEEN_AUTOMATIC));
    Some((earliest.map_or(at, |earliest| at.max(earliest)), occasion))
}

/// It is ready for as long as its Secret holds credentials that work, whatever else is going on.
fn with_readiness(
    decision: Decision,
    spec: &ServiceBindingSpec,
    bound: &Bound,
    has_secret: bool,
    turn: &Turn<'_>,
) -> Decision {
    let Decision {
        mut step,
        mut verdict,
    } = decision;
    let in_secret = bound
        .superseded
        .as_ref()
        .map_or(&bound.issued, |(issued, _)| issued);
    verdict.ready = has_secret && !in_secret.has_expired(turn.now);
    match in_secret.expires_at {
        Some(expiry) if expiry <= turn.now => {
            let message = format!("the credentials expired at {expiry:.0}");
            if verdict.up_to_date && verdict.activity == Activity::Idle {
                verdict = if turn.allows(ManagementPolicy::Create) {
                    Verdict::reconciling(
                        false,
                        LifecycleReason::Expired,
                        format!("{message}; the next rotation is due within a minute"),
                    )
                } else {
                    Verdict::stalled(
                        false,
                        LifecycleReason::Expired,
                        format!(
                            "{message}; {}",
                            barred("rotating", ManagementPolicy::Create)
                        ),
                    )
                };
            }
            verdict = verdict.ready_because(LifecycleReason::Expired, message);
        }
        Some(expiry) => step = step.or_sooner(Step::WaitUntil(expiry)),
        None => {}
    }
    if verdict.ready {
        verdict = verdict.ready_because(origin_of(spec, in_secret), "");
    }
    Decision { step, verdict }
}

fn origin_of(spec: &ServiceBindingSpec, issued: &Issued) -> LifecycleReason {
    if spec.external_id == issued.target.binding_id {
        LifecycleReason::Adopted
    } else {
        LifecycleReason::Bound
    }
}
