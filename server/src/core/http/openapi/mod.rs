//! The OpenAPI document, made from the table of routes and the kinds' utoipa schemas, and its browser.

mod browser;
mod document;
mod kubectl;
mod operation;
mod schemas;

use std::sync::LazyLock;

use axum::http::StatusCode;
pub(super) use browser::browser;

use super::{
    reply::{self, JSON},
    route::Route,
};

pub(super) fn routes() -> Vec<Route> {
    // Made on first use, to keep start-up quick and an idle server small.
    static TEXT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", document::document()));
    let mut routes = kubectl::routes();
    routes.push(Route::public("/openapi.json", "getOpenApi", |_| async {
        Ok(reply::typed(StatusCode::OK, JSON, TEXT.as_str()))
    }));
    routes
}
