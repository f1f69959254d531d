//! What kubectl asks of a server beside the kinds' own routes. Its tables are in `presentation`, and the
//! schemas that it reads are in `openapi`.
//!
//! None of these routes has a summary, which keeps them out of the OpenAPI document.

mod core_v1;
mod discovery;

use crate::http::route::Route;

pub(super) fn routes() -> Vec<Route> {
    let mut routes = discovery::routes();
    routes.extend(core_v1::routes());
    routes
}
