//! Which classes and plans a caller sees.

use std::collections::HashSet;

use futures_util::future::BoxFuture;
use serde_json::Value;
use sutler_api::Broker;

use crate::{
    core::{
        access::Actor,
        registry::{Filter, Registry},
    },
    support::error::Result,
};

/// Those of the Brokers that are visible in one of its namespaces.
pub(super) fn of_visible_brokers<'a>(
    registry: &'a Registry,
    actor: &'a Actor,
) -> BoxFuture<'a, Result<Filter>> {
    Box::pin(async move {
        let brokers = registry.view().await?.all::<Broker>().await?;
        let visible: HashSet<_> = (brokers.iter().map(|broker| &broker.object))
            .filter(|it| it.spec.visible_to.is_empty() || actor.reaches_any(&it.spec.visible_to))
            .map(|broker| broker.metadata.name.clone())
            .collect();
        let filter: Filter = Box::new(move |object| {
            let object: Value = object.parse()?;
            Ok(object["spec"]["broker"]
                .as_str()
                .is_some_and(|broker| visible.contains(broker)))
        });
        Ok(filter)
    })
}
