//! A driver's `maxInstances`.

use std::collections::BTreeSet;

use sutler_api::{Broker, ObjectKey, ServiceInstance};

use crate::{
    catalog::record::class_use,
    core::{admission::Write, objects::Txn},
    support::error::Result,
};

/// The count is read in the create's own transaction, so two creates cannot both take the last place.
pub async fn check(write: &mut Write<ServiceInstance>) -> Result<()> {
    let spec = &write.new.object.spec;
    let key = ObjectKey::server_wide(&spec.broker);
    let broker = write.txn.get::<Broker>(&key).await?;
    let Some(limit) = broker.and_then(|it| limit_of(&it.object)) else {
        return Ok(());
    };
    if instances_on(&write.txn, &spec.broker, &spec.resolved.class_id).await? >= limit {
        let message = format!(
            "broker {} is full, with {limit} instances; delete one, or ask an admin to raise its spec.driver.maxInstances",
            spec.broker
        );
        write.faults.invalid("spec.broker", message);
    }
    Ok(())
}

pub fn limit_of(broker: &Broker) -> Option<usize> {
    Some(broker.spec.driver.as_ref()?.max_instances? as usize)
}

pub async fn instances_on(txn: &Txn, broker: &str, class_id: &str) -> Result<usize> {
    // One that is changing plans is listed under both.
    let listed = txn.lookup(&class_use(broker, class_id), usize::MAX).await?;
    Ok(BTreeSet::from_iter(listed.into_iter().map(|instance| instance.key)).len())
}
