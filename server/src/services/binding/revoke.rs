//! Ending leaked credentials: a rotation whose old ids are unbound at once, whether or not new ones can be had.

use axum::{http::Method, response::Response};
use sutler_api::{
    CauseReason, Kind, LifecycleReason, ManagementPolicy, ObjectKey, ServiceBinding,
    ServiceBindingSpec,
};

use super::record::Bound;
use crate::{
    core::{
        access::Permission,
        admission::{Outcome, Writer},
        http::{
            call::Call,
            route::Route,
            routes::{
                kind::{CHANGE, UNSETTLED},
                object::answer_write,
            },
        },
        registry::Goal,
    },
    services::operation::{
        context::{Context, barred},
        record::Phase,
    },
    support::error::{Error, Result},
};

pub fn routes() -> Vec<Route> {
    let info = ServiceBinding::INFO;
    let route = Route::on_object(Method::POST, info, "/revoke", "revokeServiceBinding", Permission::Operate(info), revoke)
        .described(
            "Replace a binding's credentials, with no overlap",
            "Rotates, and unbinds every older id at once, even if the new bind fails. Raises `spec.rotationRequests` and `spec.revokedBelow`.",
        )
        .params(CHANGE)
        .gives::<ServiceBinding>(200, "The revocation was asked for.")
        .gives::<ServiceBinding>(202, UNSETTLED);
    vec![route]
}

async fn revoke(call: Call) -> Result<Response> {
    let (key, options) = (&call.key, call.edit_options());
    let stage = |writer| raise_counters(writer, key);
    let applied = (call.app.registry.apply(call.actor(), key, options, stage)).await?;
    answer_write(&call, ServiceBinding::INFO, Goal::Settled, applied, options).await
}

async fn raise_counters(writer: Writer, key: &ObjectKey) -> Result<Outcome<ServiceBinding>> {
    let mut binding = writer.require::<ServiceBinding>(key).await?.object.clone();
    let (spec, is_paused) = (&mut binding.spec, binding.metadata.is_paused());
    for action in [ManagementPolicy::Create, ManagementPolicy::Delete] {
        if !action.is_allowed_by(&spec.management_policies) {
            let message = barred("revoking", action);
            return Err(Error::conflict(
                "spec.managementPolicies",
                CauseReason::Forbidden,
                message,
            ));
        }
    }
    spec.rotation_requests = spec.rotation_requests.checked_add(1).ok_or_else(|| {
        let message = "cannot be raised any further; delete the binding to end its credentials";
        Error::conflict("spec.rotationRequests", CauseReason::LimitExceeded, message)
    })?;
    spec.revoked_below = spec.rotation_requests;
    let mut outcome = writer.update(binding).await?;
    if is_paused {
        let warning =
            "the old credentials keep working until the annotation sutler/paused is removed";
        outcome.warnings.push(warning.to_owned());
    }
    Ok(outcome)
}

/// Makes the DELETE of every id from before `spec.revokedBelow` due now.
pub(super) fn cut_off(spec: &ServiceBindingSpec, bound: &mut Bound, context: &mut Context<'_>) {
    let retiring = &mut bound.retiring;
    (bound.revoked_ids).retain(|id| retiring.iter().any(|it| it.target.id() == id));
    if !context.allows(ManagementPolicy::Delete) {
        return;
    }
    if bound.revoked_below < spec.revoked_below {
        bound.revoked_below = spec.revoked_below;
        for deletion in retiring.iter_mut() {
            if let Phase::Due(due) = &mut deletion.phase
                && deletion.attempts == 0
            {
                *due = context.now;
            }
            bound.revoked_ids.insert(deletion.target.id().to_owned());
        }
    }
    // Also what a bind gives that was under way already.
    let superseded = bound.superseded.as_mut().map(|(issued, _)| issued);
    for issued in superseded.into_iter().chain([&mut bound.issued]) {
        if issued.rotation_requests < spec.revoked_below && !issued.is_cut_off {
            let id = issued.target.id().to_owned();
            context.note(
                LifecycleReason::Revoked,
                format!("{id} is unbound with no overlap"),
            );
            retiring.push(issued.deletion(&context.origin(), context.now));
            bound.revoked_ids.insert(id);
            issued.is_cut_off = true;
        }
    }
}
