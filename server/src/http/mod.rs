//! The HTTP API. One table of routes yields the router, the permission checks and the OpenAPI document,
//! so no route can exist without a permission and a description.

mod app;
mod audit;
mod body;
mod call;
mod detach;
mod dispatch;
mod meters;
mod openapi;
mod params;
mod reply;
mod route;
mod router;
mod routes;
mod trail;

pub use app::{App, Limits};
pub use audit::AuditLog;
pub use detach::respond;
pub use reply::error_response;
pub use router::{cors, router};
