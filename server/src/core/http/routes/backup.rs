//! The whole store as one download, streamed so that its size costs no memory.

use axum::{
    body::Body,
    http::{HeaderValue, Method, StatusCode, header},
    response::Response,
};
use futures_util::TryStreamExt;
use serde_json::json;

use crate::{
    core::{
        access::Permission,
        http::{
            call::Call,
            reply,
            route::{Route, api_path},
        },
    },
    support::error::Result,
};

const BINARY: &str = "application/octet-stream";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::guarded(
            Method::GET,
            api_path("backup"),
            "getBackup",
            Permission::Admin,
            download,
        )
        .revealing_secrets()
        .described(
            "Download a backup",
            "Admins only. One snapshot of the store, with Secrets still sealed, for `sutler restore`.",
        )
        .gives_as(
            200,
            "The backup. If it cannot be finished, the connection is cut.",
            BINARY,
            |_| json!({"type": "string", "format": "binary"}),
        ),
    ]
}

async fn download(call: Call) -> Result<Response> {
    let registry = &call.app.registry;
    let backup = sutler_migrations::backup(registry.store(), registry.codec().keys().sealing())
        .await?
        .inspect_err(|error| tracing::warn!(%error, "a backup was cut short"));
    let mut response = reply::typed(StatusCode::OK, BINARY, Body::from_stream(backup));
    response.headers_mut().insert(
        header::CONTENT_DISPOSITION,
        HeaderValue::from_static("attachment; filename=\"sutler.backup\""),
    );
    Ok(response)
}
