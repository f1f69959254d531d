//! The request for a set of credentials, first or rotated, and what is kept of its reply.

use sutler_api::{
    Faults, JsonObject, LifecycleReason, ManagementPolicy, SchemaUse, ServiceBindingSpec, Timestamp,
};

use super::{
    inputs::Inputs,
    record::{Issued, Purpose, RotationCause},
};
use crate::{
    osb::{HOLDER_MARK, Redactor, Reply, SensitiveValues, Target, secrets_among},
    services::{
        operation::{
            Exchange,
            attempts::Attempt,
            context::{Context, Decision, barred, in_words},
            creation::CreateRequest,
            engine,
            record::BindTerms,
            report,
        },
        parameters::{Parameters, check_schema},
    },
    support::clock,
};

const LONGEST_HOLDER: usize = 40;

/// The bind to send, or why none can be. `replaced` is given for a rotation.
pub fn create_request(
    spec: &ServiceBindingSpec,
    inputs: &Inputs,
    replaced: Option<&Issued>,
    cause: RotationCause,
    context: &Context<'_>,
) -> Result<CreateRequest<Purpose>, Decision> {
    let instance = inputs.instance(spec)?;
    if !context.allows(ManagementPolicy::Create) {
        return Err(Decision::stalled(
            LifecycleReason::BarredByPolicy,
            barred("binding", ManagementPolicy::Create),
        ));
    }
    let parameters = Parameters::merge(
        &JsonObject::new(),
        &spec.parameters,
        &spec.parameters_from,
        &inputs.secrets,
    )
    .map_err(|causes| Decision::waiting_for_secrets(&causes))?;
    let plan = inputs.plan.as_ref().map(|plan| &plan.object.spec);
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
        && replaced.is_some_and(|issued| issued.works(context.now));
    let mut sensitive_values =
        SensitiveValues::of(&parameters.secret).and(&instance.applied.parameters.secret);
    if let Some(issued) = replaced {
        sensitive_values = sensitive_values.and_credentials(&issued.credentials);
    }
    Ok(CreateRequest {
        body: context.bodies().bind(
            &instance.target,
            &spec.instance_ref,
            parameters.revealed(),
            replaced_id.filter(|_| is_rotatable),
        ),
        target: Target {
            binding_id: (replaced_id.map(str::to_owned)).or_else(|| Some(holder_suffix(inputs))),
            ..instance.target.clone()
        },
        sensitive_values,
        bind_terms: BindTerms {
            can_fetch: inputs.can_fetch,
            needs_credentials: replaced.is_some_and(|issued| !issued.credentials.is_empty()),
        },
        wanted: Purpose {
            cause,
            rotation_requests: spec.rotation_requests,
        },
    })
}

/// How the ids of a personal binding end. A short name at a server has no room for the identity provider's.
fn holder_suffix(inputs: &Inputs) -> String {
    let Some(holder) = &inputs.holder else {
        return String::new();
    };
    let person = holder
        .split_once(':')
        .map_or(holder.as_str(), |(_, person)| person);
    let plain = |letter: char| match letter.is_ascii_alphanumeric() {
        true => letter.to_ascii_lowercase(),
        false => '-',
    };
    (HOLDER_MARK.chars())
        .chain(person.chars().take(LONGEST_HOLDER).map(plain))
        .collect()
}

/// What a bind that has succeeded gave.
pub fn issued_by(attempt: &Attempt<Purpose>, exchange: &Exchange, context: &Context<'_>) -> Issued {
    Issued {
        late_create_until: engine::late_create_until(&attempt.operation, context),
        ..issued(exchange, attempt.wanted.rotation_requests, context.now)
    }
}

/// `message`, and what the broker said of the bind. A poll said that before the credentials were known.
pub fn with_last_message(message: String, attempt: &Attempt<Purpose>, reply: &Reply) -> String {
    let words = attempt.operation.last_message.as_ref().map(|words| {
        let mut redactor = Redactor::default();
        secrets_among(&reply.credentials()).for_each(|value| redactor.add(value));
        redactor.redact(words)
    });
    report::with_last_message(message, words.as_deref())
}

pub fn issued(exchange: &Exchange, rotation_requests: u64, now: Timestamp) -> Issued {
    let Exchange { request, reply } = exchange;
    Issued {
        secret_parameters: request.sensitive_values.parameters.clone(),
        endpoints: reply.endpoints.clone(),
        renew_before: reply.binding_time("renew_before").map(clock::by_server),
        expires_at: reply.binding_time("expires_at").map(clock::by_server),
        ..Issued::new(
            request.target.clone(),
            reply.credentials(),
            rotation_requests,
            now,
        )
    }
}
