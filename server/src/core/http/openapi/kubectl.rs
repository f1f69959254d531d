//! The document as kubectl wants it: the same schemas, marked with their group, version and kind.
//!
//! It serves `kubectl explain`, and tells `kubectl apply` that the server checks fields itself.

use std::sync::OnceLock;

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use serde_json::{Value, json};
use sutler_api::{API_PREFIX, API_VERSION, GROUP, JsonObject};

use super::{document, schemas};
use crate::{
    core::{
        access::Permission,
        feature::Features,
        http::{
            call::Call,
            reply::{self, JSON},
            route::{Route, collection_path},
        },
    },
    support::error::Result,
};

const MARK: &str = "x-kubernetes-group-version-kind";

pub(super) fn routes() -> Vec<Route> {
    let (get, account) = (Method::GET, Permission::AnyAccount);
    vec![
        Route::guarded(
            get.clone(),
            "/openapi/v2",
            "getKubectlSwagger",
            account,
            swagger,
        ),
        Route::guarded(
            get.clone(),
            "/openapi/v3",
            "listKubectlSchemas",
            account,
            index,
        ),
        Route::guarded(get, group_path(), "getKubectlSchemas", account, group),
    ]
}

fn group_path() -> String {
    format!("/openapi/v3{API_PREFIX}")
}

/// An empty protobuf message. With a 404 here, kubectl refuses a file of `kind: List`.
async fn swagger(_call: Call) -> Result<Response> {
    Ok(reply::typed(StatusCode::OK, "application/octet-stream", ""))
}

async fn index(_call: Call) -> Result<Response> {
    let paths = json!({ format!("apis/{API_VERSION}"): { "serverRelativeURL": group_path() } });
    reply::json(StatusCode::OK, &json!({ "paths": paths }))
}

async fn group(call: Call) -> Result<Response> {
    static TEXT: OnceLock<String> = OnceLock::new();
    let text = TEXT.get_or_init(|| group_document(call.app.registry.features()).to_string());
    Ok(reply::typed(StatusCode::OK, JSON, text.as_str()))
}

fn group_document(features: &'static Features) -> Value {
    let mut public = document::document(features);
    let mut schemas = public["components"]["schemas"].take();
    for schema in schemas
        .as_object_mut()
        .into_iter()
        .flat_map(JsonObject::values_mut)
    {
        schemas::walk(schema, keep_unknown_fields);
    }
    let mut paths = JsonObject::new();
    for kind in features.kinds() {
        let mark = json!({ "group": GROUP, "version": "v1", "kind": kind.kind });
        schemas[kind.kind][MARK] = json!([mark]);
        let validation =
            json!({ "name": "fieldValidation", "in": "query", "schema": { "type": "string" } });
        paths.insert(
            format!("{}/{{name}}", collection_path(kind)),
            json!({ "patch": { MARK: mark, "parameters": [validation] } }),
        );
    }
    json!({
        "openapi": "3.0.0",
        "info": { "title": public["info"]["title"], "version": public["info"]["version"] },
        "paths": paths,
        "components": { "schemas": schemas },
    })
}

/// Kubernetes has its own way to say that an object may hold anything.
fn keep_unknown_fields(schema: &mut JsonObject) {
    if schema.get("additionalProperties") == Some(&Value::Bool(true)) {
        schema.remove("additionalProperties");
        schema.insert(
            "x-kubernetes-preserve-unknown-fields".to_owned(),
            true.into(),
        );
    }
}
