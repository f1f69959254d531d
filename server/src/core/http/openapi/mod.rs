//! The OpenAPI document, made from the table of routes and the kinds' utoipa schemas, and its browser.

mod browser;
mod document;
mod kubectl;
mod operation;
mod schemas;

use std::sync::{LazyLock, OnceLock};

use axum::http::StatusCode;
pub(super) use browser::browser;

use super::{
    reply::{self, JSON},
    route::Route,
};

pub(super) fn routes() -> &'static [Route] {
    // Made on first use, to keep start-up quick and an idle server small.
    static TEXT: OnceLock<String> = OnceLock::new();
    static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
        let mut routes = kubectl::routes();
        routes.push(Route::public(
            "/openapi.json",
            "getOpenApi",
            |app| async move {
                let features = app.registry.features();
                let text = TEXT.get_or_init(|| format!("{:#}\n", document::document(features)));
                Ok(reply::typed(StatusCode::OK, JSON, text.as_str()))
            },
        ));
        routes
    });
    &ROUTES
}
