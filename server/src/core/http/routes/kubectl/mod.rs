//! What kubectl asks of a server beside the kinds' own routes. Its tables are in `presentation`, and the
//! schemas that it reads are in `openapi`.
//!
//! None of these routes has a summary, which keeps them out of the OpenAPI document.

mod discovery;

use crate::core::http::route::Route;

pub(super) fn routes() -> Vec<Route> {
    discovery::routes()
}
