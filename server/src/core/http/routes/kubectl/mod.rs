//! What kubectl asks of a server beside the kinds' own routes. Its tables are in `presentation`, and the
//! schemas that it reads are in `openapi`.
//!
//! None of these routes has a summary, which keeps them out of the OpenAPI document.

mod discovery;

use crate::{core::http::route::Route, events::core_v1};

pub(super) fn routes() -> Vec<Route> {
    let mut routes = discovery::routes();
    routes.extend(core_v1::routes());
    routes
}
