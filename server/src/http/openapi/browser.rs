//! Swagger UI at `/docs`, from files inside the binary.

use axum::Router;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub fn browser() -> Router {
    // The default validator would send the document's address to a third party.
    let config = Config::new(["/openapi.json"])
        .validator_url("none")
        .doc_expansion("none")
        .filter(true);
    SwaggerUi::new("/docs").config(config).into()
}
