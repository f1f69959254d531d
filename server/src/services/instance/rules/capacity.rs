//! A driver's `maxInstances`.

use std::collections::BTreeSet;

use sutler_api::{Broker, ObjectKey, ServiceInstance};

use crate::{catalog::record::class_use, core::admission::Write, support::error::Result};

/// The count is read in the create's own transaction, so two creates cannot both take the last place.
pub async fn check(write: &mut Write<ServiceInstance>) -> Result<()> {
    let spec = &write.new.object.spec;
    let key = ObjectKey::server_wide(&spec.broker);
    let broker = write.txn.get::<Broker>(&key).await?;
    let limit = broker.and_then(|it| it.object.spec.driver.as_ref()?.max_instances);
    let Some(limit) = limit else { return Ok(()) };
    let term = class_use(&spec.broker, &spec.resolved.class_id);
    // One that is changing plans is listed under both.
    let listed = write.txn.lookup(&term, usize::MAX).await?;
    let instances = BTreeSet::from_iter(listed.into_iter().map(|instance| instance.key));
    if instances.len() >= limit as usize {
        let message = format!(
            "broker {} is full, with {limit} instances; delete one, or ask an admin to raise its spec.driver.maxInstances",
            spec.broker
        );
        write.faults.invalid("spec.broker", message);
    }
    Ok(())
}
