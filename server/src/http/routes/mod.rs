//! Every route of the API, with its handler.

mod backup;
mod collection;
mod credentials;
mod kind;
mod kubectl;
mod object;
mod operations;
mod presentation;
mod preview;
mod revisions;
mod stacks;
mod tokens;
mod usage;
mod variables;

use sutler_api::{
    Account, Blueprint, Broker, Event, Orphan, Policy, Quota, Secret, ServiceBinding, ServiceClass,
    ServiceInstance, ServicePlan, Stack,
};

use super::route::Route;

pub(super) fn all() -> Vec<Route> {
    [
        kind::routes::<Broker>(),
        kind::routes::<ServiceClass>(),
        kind::routes::<ServicePlan>(),
        kind::routes::<ServiceInstance>(),
        kind::routes::<ServiceBinding>(),
        kind::routes::<Secret>(),
        kind::routes::<Orphan>(),
        kind::routes::<Blueprint>(),
        kind::routes::<Stack>(),
        stacks::routes(),
        kind::routes::<Event>(),
        kind::routes::<Account>(),
        kind::routes::<Policy>(),
        kind::routes::<Quota>(),
        credentials::routes(),
        preview::routes(),
        tokens::routes(),
        usage::routes(),
        operations::routes(),
        backup::routes(),
        kubectl::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
