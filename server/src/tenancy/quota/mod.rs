//! Quotas: limits on the instances in some namespaces.

pub mod admission;
pub mod controller;
pub mod footprint;

use futures_util::future::BoxFuture;
use sutler_api::Quota;

use crate::{
    core::{
        access::Actor,
        registry::{Filter, Registry},
    },
    support::error::Result,
};

/// A caller sees the Quotas that cover one of its namespaces.
pub fn of_own_namespaces<'a>(_: &'a Registry, actor: &'a Actor) -> BoxFuture<'a, Result<Filter>> {
    let actor = actor.clone();
    let filter: Filter =
        Box::new(move |object| Ok(actor.reaches_any(&object.parse::<Quota>()?.spec.namespaces)));
    Box::pin(async { Ok(filter) })
}
