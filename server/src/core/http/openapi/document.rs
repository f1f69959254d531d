//! The document as a whole.

use serde_json::{Value, json};
use sutler_api::{CauseReason, JsonObject, Status};

use super::{operation, schemas};
use crate::core::{
    feature::Features,
    http::{
        route::{Named, schema_of},
        routes,
    },
};

const INTRODUCTION: &str = "Sutler provisions and binds services at Open Service Brokers. Objects are declarative: \
    write a `spec`, then read `status`, or add `?wait=SECONDS` to have the reply held until the object has settled. \
    Bodies may be JSON or YAML. Every error is a `Status`, whose `details.causes` give one of these reasons:";

pub(super) fn document(features: &'static Features) -> Value {
    let mut named = Named::new();
    let status = schema_of::<Status>(&mut named);
    let mut paths = JsonObject::new();
    for route in routes::all(features).filter(|route| route.summary.is_some()) {
        let methods = paths.entry(route.path.clone()).or_insert_with(|| json!({}));
        methods[route.method.as_str().to_lowercase()] = operation::describe(route, &mut named);
    }
    let schemas = schemas::publish(features, named);
    let kind_tags = features.kinds().map(|kind| {
        let description = schemas
            .get(kind.kind)
            .and_then(|schema| schema["description"].as_str()?.split("\n\n").next());
        json!({ "name": kind.plural, "description": description.unwrap_or_default() })
    });
    let server_tag = json!({ "name": operation::SERVER_TAG, "description": "The server itself." });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Sutler",
            "version": env!("CARGO_PKG_VERSION"),
            "description": format!("{INTRODUCTION}\n\n{}", schemas::reason_list(CauseReason::ALL)),
            "license": { "name": "Apache-2.0", "identifier": "Apache-2.0" },
        },
        "tags": kind_tags.chain([server_tag]).collect::<Value>(),
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": operation::error_responses(&status),
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "The admin token, or one made for an Account or a binding." },
            },
        },
    })
}
