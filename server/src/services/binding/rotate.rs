//! A binding that has credentials: keeping its Secret in step, rotating, and retiring the ids it replaced.
//!
//! An old id is not scheduled for its unbind until the Secret has stopped holding it, unless it is revoked.

use std::time::Duration;

use sutler_api::{LifecycleReason, ManagementPolicy, Reason, ServiceBindingSpec, Timestamp};

use super::{
    inputs::Inputs,
    issue, observe,
    record::{Bound, Issued, Purpose, RotationCause},
    revoke, transform, unbind,
};
use crate::{
    core::controller::{Activity, StatusSummary},
    services::operation::{
        Exchange,
        context::{Context, Decision, Step, barred, some_of},
        creation::{self, CreateRequest},
        record::Phase,
    },
    support::clock,
};

const LEAST_GAP_BETWEEN_AUTOMATIC: Duration = Duration::from_mins(1);
/// The wait after the first failed automatic rotation is `--retry-min` doubled this often.
const FIRST_RETRY_DOUBLINGS: u32 = 3;
/// Rotation starts when a fifth of the credentials' life is left, but no sooner than this before its end.
const LONGEST_LEAD: Duration = Duration::from_hours(24);

pub fn decide(
    spec: &ServiceBindingSpec,
    bound: &mut Bound,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    follow_adopted_credentials(spec, bound, inputs);
    // Saved now, since a forced deletion leaves no instance to ask.
    inputs.follow_plan(&mut bound.issued.target);
    revoke::cut_off(spec, bound, context);
    let unpublishable = transform::apply(spec, &bound.issued.credentials, &inputs.secrets).err();
    if unpublishable.is_none() {
        begin_overlap(spec, bound, context);
    }
    let has_secret = unpublishable.is_none() || inputs.published.is_some();
    let mut decision = match unpublishable {
        Some(held) if bound.rotation.active().is_none() => held,
        _ => rotate(spec, bound, inputs, context),
    };
    if context.allows(ManagementPolicy::Delete) && !matches!(decision.step, Step::Call(_)) {
        bound
            .retiring
            .iter_mut()
            .filter(|it| it.attempts == 0)
            .for_each(|it| inputs.follow_plan(&mut it.target));
        let (step, unbinding) =
            unbind::advance_unused(&mut bound.retiring, &bound.revoked_ids, inputs, context);
        decision.step = decision.step.or_sooner(step);
        if let Some(unbinding) = unbinding.filter(|_| decision.summary.up_to_date) {
            decision.summary = unbinding.up_to_date(true);
        }
    }
    let is_retiring_barred =
        !bound.retiring.is_empty() && !context.allows(ManagementPolicy::Delete);
    if is_retiring_barred && decision.summary.up_to_date {
        let ids = some_of(bound.retiring.iter().map(|it| it.target.id().to_owned()));
        decision.summary.message = barred(&format!("unbinding {ids}"), ManagementPolicy::Delete);
    }
    if !bound.in_secret().is_cut_off {
        let observing = observe::next_step(bound.in_secret_mut(), inputs, context);
        decision.step = decision.step.or_sooner(observing);
    }
    with_readiness(decision, spec, bound, has_secret, context)
}

pub fn apply_reply(bound: &mut Bound, exchange: &Exchange, context: &mut Context<'_>) {
    let Exchange { request, reply } = exchange;
    if bound.rotation.id() != Some(request.target.id()) {
        return unbind::apply_reply(&mut bound.retiring, exchange, context);
    }
    let Some(attempt) = creation::apply_reply(&mut bound.rotation, reply, context) else {
        return;
    };
    let cause = attempt.wanted.cause;
    let replaced = std::mem::replace(
        &mut bound.issued,
        issue::issued_by(&attempt, exchange, context),
    );
    let message = format!("{} replaces {}", request.target.id(), replaced.target.id());
    context.note(
        LifecycleReason::Rotated,
        issue::with_last_message(message, &attempt, reply),
    );
    context.transient.next_fetch = None;
    bound.failed_rotations = None;
    if cause != RotationCause::Request {
        bound.last_automatic_rotation = Some(context.now);
    }
    match bound.superseded {
        Some(_) if replaced.is_cut_off => {}
        // The Secret never held these.
        Some(_) => bound
            .retiring
            .push(replaced.deletion(&context.origin(), context.now)),
        None => bound.superseded = Some((replaced, cause)),
    }
}

/// Where the broker cannot be asked, the Secret that an admin named is the only source of truth.
fn follow_adopted_credentials(spec: &ServiceBindingSpec, bound: &mut Bound, inputs: &Inputs) {
    let source = spec
        .credentials_from
        .as_ref()
        .filter(|_| spec.external_id == bound.issued.target.binding_id);
    if let Some(credentials) = source.and_then(|source| inputs.secrets.get(&source.secret_ref.name))
    {
        bound.issued.credentials.clone_from(credentials);
    }
}

fn begin_overlap(spec: &ServiceBindingSpec, bound: &mut Bound, context: &Context<'_>) {
    if let Some((replaced, cause)) = bound.superseded.take()
        && !replaced.is_cut_off
    {
        let expiry = replaced
            .expires_at
            .filter(|_| cause == RotationCause::Expiry);
        let mut deletion = replaced.deletion(&context.origin(), context.now);
        deletion.phase =
            Phase::Due(expiry.unwrap_or_else(|| context.after(spec.rotation_overlap.get())));
        bound.retiring.push(deletion);
    }
}

fn rotate(
    spec: &ServiceBindingSpec,
    bound: &mut Bound,
    inputs: &Inputs,
    context: &mut Context<'_>,
) -> Decision {
    retry_automatic(spec, bound, context);
    let automatic = next_automatic(spec, bound, context);
    let issued = &bound.issued;
    let create_request = |context: &Context<'_>| -> Result<CreateRequest<Purpose>, Decision> {
        let current = StatusSummary::current(origin_of(spec, issued), "");
        let cause = match automatic {
            _ if spec.rotation_requests != issued.rotation_requests => RotationCause::Request,
            Some((at, cause)) if at <= context.now => cause,
            Some((at, _)) => {
                return Err(Decision {
                    step: Step::WaitUntil(at),
                    summary: current,
                });
            }
            None => return Err(Decision::idle(current)),
        };
        if !context.allows(ManagementPolicy::Create) {
            let message = barred("rotating", ManagementPolicy::Create);
            return Err(Decision::idle(StatusSummary::idle(
                true,
                LifecycleReason::BarredByPolicy,
                message,
            )));
        }
        issue::create_request(spec, inputs, Some(issued), cause, context)
    };
    let mut decision = creation::advance(&mut bound.rotation, create_request, context);
    if decision.summary.reason == LifecycleReason::Binding.as_str() {
        decision.summary.reason = LifecycleReason::Rotating.as_str();
    }
    // Time may cure a refusal, but it more likely needs a person.
    if let Some((_, failure)) = &bound.failed_rotations
        && matches!(
            failure.reason,
            LifecycleReason::BrokerRefused | LifecycleReason::MalformedReply
        )
        && bound.rotation.active().is_some()
    {
        decision.summary.activity = Activity::Stalled;
        decision.summary.reason = failure.reason.as_str();
    }
    decision
}

/// Nobody asked for an automatic rotation, so nobody has to ask again when it fails.
fn retry_automatic(spec: &ServiceBindingSpec, bound: &mut Bound, context: &Context<'_>) {
    let generation = context.generation();
    (bound.failed_rotations).take_if(|(_, failure)| failure.generation != generation);
    let is_automatic = spec.rotation_requests == bound.issued.rotation_requests;
    let failure =
        (bound.rotation.failure()).filter(|it| is_automatic && it.generation == generation);
    let Some(failure) = failure.cloned() else {
        return;
    };
    let earlier = bound
        .failed_rotations
        .as_ref()
        .map_or(0, |(count, _)| *count);
    let delay = (context.settings.retry).delay(earlier.saturating_add(FIRST_RETRY_DOUBLINGS));
    bound.failed_rotations = Some((earlier.saturating_add(1), failure));
    creation::try_again(&mut bound.rotation, context.after(delay));
}

/// When the next rotation that nobody asked for is due, and why.
fn next_automatic(
    spec: &ServiceBindingSpec,
    bound: &Bound,
    context: &Context<'_>,
) -> Option<(Timestamp, RotationCause)> {
    let issued = &bound.issued;
    let by_interval = (spec.rotation_interval.as_ref()).map(|interval| {
        (
            clock::after(issued.issued_at, interval.get()),
            RotationCause::Interval,
        )
    });
    // The broker's dates are no wish of the spec's, so a binding that may not rotate is up to date without.
    let limit = issued
        .renew_before
        .into_iter()
        .chain(issued.expires_at)
        .min()
        .filter(|_| context.allows(ManagementPolicy::Create));
    let by_expiry = limit.map(|limit| {
        let life = clock::between(issued.issued_at, limit);
        (
            clock::after(issued.issued_at, life - (life / 5).min(LONGEST_LEAD)),
            RotationCause::Expiry,
        )
    });
    let (at, cause) = by_expiry
        .into_iter()
        .chain(by_interval)
        .min_by_key(|(at, _)| *at)?;
    let earliest = bound
        .last_automatic_rotation
        .map(|last| clock::after(last, LEAST_GAP_BETWEEN_AUTOMATIC));
    Some((earliest.map_or(at, |earliest| at.max(earliest)), cause))
}

/// It is ready for as long as its Secret holds credentials that work, whatever else is going on.
fn with_readiness(
    decision: Decision,
    spec: &ServiceBindingSpec,
    bound: &Bound,
    has_secret: bool,
    context: &Context<'_>,
) -> Decision {
    let Decision {
        mut step,
        mut summary,
    } = decision;
    let in_secret = bound.in_secret();
    summary.ready = has_secret && in_secret.works(context.now);
    match in_secret.expires_at {
        Some(expiry) if expiry <= context.now => {
            let message = format!("the credentials expired at {expiry:.0}");
            if summary.up_to_date && summary.activity == Activity::Idle {
                summary = if context.allows(ManagementPolicy::Create) {
                    StatusSummary::reconciling(
                        false,
                        LifecycleReason::Expired,
                        format!("{message}; the next rotation is due within a minute"),
                    )
                } else {
                    StatusSummary::stalled(
                        false,
                        LifecycleReason::Expired,
                        format!(
                            "{message}; {}",
                            barred("rotating", ManagementPolicy::Create)
                        ),
                    )
                };
            }
            summary = summary.ready_because(LifecycleReason::Expired, message);
        }
        Some(expiry) => step = step.or_sooner(Step::WaitUntil(expiry)),
        None => {}
    }
    if in_secret.is_revoked && !in_secret.has_expired(context.now) {
        let reason = LifecycleReason::NotFoundAtBroker;
        if summary.up_to_date {
            summary = StatusSummary::stalled(false, reason, observe::REVOKED);
        }
        summary = summary.ready_because(reason, observe::REVOKED);
    }
    if in_secret.is_cut_off {
        let message = "the credentials in the Secret were revoked, and have yet to be replaced";
        summary = summary.ready_because(LifecycleReason::Revoked, message);
    }
    if summary.ready {
        summary = summary.ready_because(origin_of(spec, in_secret), "");
    }
    Decision { step, summary }
}

fn origin_of(spec: &ServiceBindingSpec, issued: &Issued) -> LifecycleReason {
    if spec.external_id == issued.target.binding_id {
        LifecycleReason::Adopted
    } else {
        LifecycleReason::Bound
    }
}
