//! The triggers that instances, bindings and Orphans share.

use sutler_api::{Broker, Orphan, SYSTEM_NAMESPACE, Secret, ServiceBinding};

use super::record::{id_holder, retrying_at};
use crate::{
    core::controller::{Trigger, Wake},
    osb::Target,
    secrets::record::readers,
};

/// A changed Secret wakes its readers. A corrected Broker or auth Secret cuts the backoff of failed calls short.
pub fn on_secrets_and_brokers() -> Vec<Trigger> {
    vec![
        Trigger::on::<Secret>(|change| {
            let may_be_auth = change.key.namespace == SYSTEM_NAMESPACE;
            let terms = [readers(&change.key)]
                .into_iter()
                .chain(may_be_auth.then(|| retrying_at(None)));
            terms.map(Wake::Indexed).collect()
        }),
        Trigger::on::<Broker>(|change| match change.before().zip(change.after()) {
            Some((before, after)) if before.object.spec == after.object.spec => Vec::new(),
            _ => vec![Wake::Indexed(retrying_at(Some(&change.key.name)))],
        }),
    ]
}

/// A binding or binding Orphan that goes wakes whoever answers for its instance's id.
pub fn on_dependants_going() -> Vec<Trigger> {
    let holder = |target: &Target| Wake::Indexed(id_holder(false, &target.instance_id));
    vec![
        Trigger::on::<ServiceBinding>(move |change| {
            let is_going = change
                .after()
                .is_none_or(|after| after.object.metadata.is_deleting());
            let before = is_going.then(|| change.before()).flatten();
            before
                .iter()
                .flat_map(|before| before.record.targets())
                .map(holder)
                .collect()
        }),
        Trigger::on::<Orphan>(move |change| {
            let before = change
                .before()
                .filter(|before| before.record.blocks().is_some());
            before
                .iter()
                .filter_map(|before| before.record.operation())
                .map(|operation| holder(&operation.target))
                .collect()
        }),
    ]
}
