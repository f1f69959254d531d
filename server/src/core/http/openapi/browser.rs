//! Swagger UI at `/docs`, from files inside the binary.
//!
//! The page is our own, since the bundled one works only at `/docs/` and so needs a redirect.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, rejection::PathRejection},
    http::header,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use utoipa_swagger_ui::Config;

use crate::{
    core::http::reply,
    support::error::{Error, Refused},
};

pub fn browser() -> Router {
    let page = get(async || Html(include_str!("browser.html")));
    Router::new()
        .route("/docs", page.clone())
        .route("/docs/", page)
        .route("/docs/{file}", get(file))
}

async fn file(name: Result<Path<String>, PathRejection>) -> Response {
    // The default validator would send the document's address to a third party.
    let config = Config::new(["/openapi.json"])
        .validator_url("none")
        .use_base_layout()
        .doc_expansion("none")
        .filter(true);
    let found = name
        .ok()
        .and_then(|name| utoipa_swagger_ui::serve(&name, Arc::new(config)).ok()?);
    match found {
        Some(file) => ([(header::CONTENT_TYPE, file.content_type)], file.bytes).into_response(),
        None => reply::error_response(&Error::refused(
            Refused::NotFound,
            "no such file; open /docs",
        )),
    }
}
