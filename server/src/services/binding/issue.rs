//! The request for a set of credentials, first or rotated, and what is kept of its reply.

use sutler_api::{
    Faults, JsonObject, LifecycleReason, ManagementPolicy, SchemaUse, ServiceBindingSpec, Timestamp,
};

use super::{
    inputs::World,
    record::{Issued, Occasion, Purpose},
};
use crate::{
    osb::{Confidences, Target},
    services::{
        operation::{
            Exchange,
            attempts::Attempt,
            context::{Decision, Turn, barred, in_words},
            creation::Order,
            engine,
            record::BindTerms,
        },
        parameters::{Parameters, check_schema},
    },
};

/// The bind to send, or why none can be. `replaced` is given for a rotation.
pub fn order(
    spec: &ServiceBindingSpec,
    world: &World,
    replaced: Option<&Issued>,
    occasion: Occasion,
    turn: &Turn<'_>,
) -> Result<Order<Purpose>, Decision> {
    let host = world.host(spec)?;
    if !turn.allows(ManagementPolicy::Create) {
        return Err(Decision::stalled(
            LifecycleReason::BarredByPolicy,
            barred("binding", ManagementPolicy::Create),
        ));
    }
    let parameters = Parameters::merge(
        &JsonObject::new(),
        &spec.parameters,
        &spec.parameters_from,
        &world.secrets,
    )
    .map_err(|causes| Decision::waiting_for_secrets(&causes))?;
    let plan = world.plan.as_ref().map(|plan| &plan.object.spec);
    // Admission cannot check a binding whose instance is not there yet.
    if let Some(plan) = plan {
        if !plan.bindable {
            let message = format!(
                "plan {:?} allows no bindings; move the instance to one that does, or delete this binding",
                plan.external_name
            );
            return Err(Decision::stalled(LifecycleReason::NotBindable, message));
        }
        let mut faults = Faults::default();
        if replaced.is_none() {
            check_schema(plan, SchemaUse::Bind, parameters.revealed(), &mut faults);
        }
        if !faults.is_empty() {
            let message = format!(
                "{}; delete this binding and create it anew",
                in_words(&faults.into_causes())
            );
            return Err(Decision::stalled(
                LifecycleReason::InvalidParameters,
                message,
            ));
        }
    }
    let replaced_id = replaced.map(|issued| issued.target.id());
    let is_rotatable = plan.is_some_and(|plan| plan.binding_rotatable)
        && replaced.is_some_and(|issued| !issued.has_expired(turn.now));
    let mut confidences = Confidences::of(&parameters.secret).and(&host.applied.parameters.secret);
    if let Some(issued) = replaced {
        confidences = confidences.and(&issued.credentials);
    }
    Ok(Order {
        body: turn.sender().bind(
            &host.target,
            &spec.instance_ref.name,
            parameters.revealed(),
            replaced_id.filter(|_| is_rotatable),
        ),
        target: Target {
            binding_id: Some(replaced_id.unwrap_or_default().to_owned()),
            ..host.target.clone()
        },
        confidences,
        bind_terms: BindTerms {
            can_fetch: world.can_fetch,
            needs_credentials: replaced.is_some_and(|issued| !issued.credentials.is_empty()),
        },
        wanted: Purpose {
            occasion,
            rotation_requests: spec.rotation_requests,
        },
    })
}

/// What a bind that has succeeded gave.
pub fn issued_by(attempt: &Attempt<Purpose>, exchange: &Exchange, turn: &Turn<'_>) -> Issued {
    Issued {
        late_create_until: engine::late_create_until(&attempt.operation, turn),
        ..issued(exchange, attempt.wanted.rotation_requests, turn.now)
    }
}

pub fn issued(exchange: &Exchange, rotation_requests: u64, now: Timestamp) -> Issued {
    let Exchange { inquiry, reply } = exchange;
    Issued {
        secret_parameters: inquiry.confidences.parameters.clone(),
        endpoints: reply.endpoints.clone(),
        renew_before: reply.binding_time("renew_before"),
        expires_at: reply.binding_time("expires_at"),
        ..Issued::new(
            inquiry.target.clone(),
            reply.credentials(),
            rotation_requests,
            now,
        )
    }
}
