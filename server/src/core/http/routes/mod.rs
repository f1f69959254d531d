//! The routes that every kind has, and those about the server itself.

mod backup;
pub mod batch_preview;
pub mod collection;
mod delete_options;
pub mod kind;
mod kubectl;
pub mod object;
mod operations;
mod presentation;
mod revisions;
mod watch;

use std::sync::LazyLock;

use super::route::Route;
use crate::core::feature::Features;

/// Every route of the API.
pub(super) fn all(features: &'static Features) -> impl Iterator<Item = &'static Route> {
    static OWN: LazyLock<[Vec<Route>; 4]> = LazyLock::new(|| {
        [
            operations::routes(),
            backup::routes(),
            batch_preview::routes(),
            kubectl::routes(),
        ]
    });
    features.routes().chain(OWN.iter().flatten())
}
