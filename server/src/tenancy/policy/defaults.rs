//! What Policies give a new instance.

use sutler_api::{Kind, PolicySpec, ServiceInstance};

use super::index;
use crate::{core::admission::Write, support::error::Result};

/// Notes in `spec.resolved` what the Policies give a new instance, once its class is known. The first by name wins.
pub async fn apply_defaults(write: &mut Write<ServiceInstance>) -> Result<()> {
    let (txn, instance) = (&write.txn, &mut write.new.object);
    let (namespace, spec) = (&instance.metadata.namespace, &mut instance.spec);
    // An adopted instance is what it is; a default would only misdescribe it.
    if spec.external_id.is_some() {
        return Ok(());
    }
    for policy in index::covering(txn, ServiceInstance::INFO, namespace).await? {
        let PolicySpec {
            match_, defaults, ..
        } = &policy.stored.object.spec;
        if !match_.covers_class(Some(&spec.class)) {
            continue;
        }
        if spec.plan.is_empty() {
            // A Policy for several classes may name a plan that only some of them have.
            let plans = txn.plans_of(&spec.broker, &spec.resolved.class_id).await?;
            if plans
                .iter()
                .any(|plan| plan.object.spec.external_name == defaults.plan)
            {
                spec.plan.clone_from(&defaults.plan);
                spec.resolved.defaults.plan.clone_from(&defaults.plan);
            }
        }
        for (key, value) in &defaults.parameters {
            spec.resolved
                .defaults
                .parameters
                .entry(key)
                .or_insert_with(|| value.clone());
        }
    }
    Ok(())
}
