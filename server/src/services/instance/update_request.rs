//! What one update carries: always the plan, only the parameters that need to go, and an upgrade alone.
//!
//! That is what Cloud Foundry sends, and so what brokers are tested against.

use sutler_api::ServiceInstanceSpec;

use super::{
    consent,
    inputs::Inputs,
    observe,
    record::{Fields, Live, Properties, Update},
};
use crate::{
    osb::{Changes, MAY_DESTROY, SensitiveValues, Target},
    services::operation::{
        context::Context,
        record::{Action, Operation},
    },
};

/// The next update on the way to `wanted`, which differs from what is applied in `asked`.
pub fn next(
    spec: &ServiceInstanceSpec,
    live: &Live,
    wanted: Properties,
    mut asked: Fields,
    inputs: &Inputs,
    context: &Context<'_>,
) -> Update {
    let applied = &live.applied;
    let offered = inputs.offered_version(&applied.plan_id);
    let version = wanted.maintenance_version.as_deref();
    // A broker may refuse every change while `previous_values` has a version that the plan has not.
    let drops_version = applied.maintenance_version.is_some()
        && offered.is_none()
        && inputs.plan(&applied.plan_id).is_some();
    let upgrades = asked.maintenance && version.is_some() && (!asked.plan || version == offered);
    if !drops_version && !upgrades {
        let drift = observe::drift(spec, live);
        drift.parameters.keys().for_each(|key| asked.add_key(key));
        return update_to(spec, live, wanted, asked, inputs, context);
    }
    let rest = if asked.keys().next().is_some() {
        applied
    } else {
        &wanted
    };
    let upgraded = Properties {
        plan: applied.plan.clone(),
        plan_id: applied.plan_id.clone(),
        maintenance_version: version.filter(|_| !drops_version).map(str::to_owned),
        asked_version: wanted.asked_version.clone(),
        ..rest.clone()
    };
    update_to(spec, live, upgraded, Fields::VERSION, inputs, context)
}

fn update_to(
    spec: &ServiceInstanceSpec,
    live: &Live,
    properties: Properties,
    fields: Fields,
    inputs: &Inputs,
    context: &Context<'_>,
) -> Update {
    let applied = &live.applied;
    // A broker that recorded a plan which it then failed to reach would see no change in a retry.
    let is_retry = live.failed_plan_id.as_ref() == Some(&properties.plan_id);
    let present_plan = observe::drift(spec, live).plan_id.filter(|_| !is_retry);
    let target = Target {
        plan_id: present_plan.unwrap_or_else(|| applied.plan_id.clone()),
        ..live.target.clone()
    };
    let version = properties.maintenance_version.as_deref();
    let restates_version = (fields.plan || fields.maintenance)
        && version == inputs.offered_version(&properties.plan_id);
    let changes = Changes {
        plan_id: if fields.plan {
            &properties.plan_id
        } else {
            &target.plan_id
        },
        parameters: properties.parameters_of_update(
            &fields,
            inputs.plan(&properties.plan_id),
            &spec.ignore_drift,
        ),
        maintenance_version: version
            .filter(|_| restates_version || version != applied.maintenance_version.as_deref()),
    };
    let mut body =
        (context.bodies()).update(&target, applied.maintenance_version.as_deref(), changes);
    if let Some(consent) = consent::to_send(live, context) {
        body.insert(MAY_DESTROY.to_owned(), serde_json::json!(consent));
    }
    let sensitive_values =
        SensitiveValues::of(&properties.parameters.secret).and(&applied.parameters.secret);
    let operation = Operation::new(
        Action::Update,
        target,
        sensitive_values,
        context.origin(),
        context.now,
    );
    Update {
        operation: Operation {
            body: Some(body),
            ..operation
        },
        properties,
        fields,
        offered_version: (inputs.offered_version(&spec.resolved.plan_id)).map(str::to_owned),
    }
}
