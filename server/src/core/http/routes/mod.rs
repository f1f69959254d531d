//! Every route of the API, with its handler.

mod backup;
pub mod collection;
pub mod kind;
mod kubectl;
pub mod object;
mod operations;
mod presentation;
mod revisions;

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
        crate::stacks::routes::routes(),
        kind::routes::<Event>(),
        kind::routes::<Account>(),
        kind::routes::<Policy>(),
        kind::routes::<Quota>(),
        crate::services::binding::credentials::routes(),
        crate::services::operation::routes::routes(),
        crate::tenancy::tokens::routes::routes(),
        crate::tenancy::usage::routes::routes(),
        operations::routes(),
        backup::routes(),
        kubectl::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
