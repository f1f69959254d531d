//! The two parts of Kubernetes' core group that kubectl asks for by itself: the Events under
//! `kubectl describe`, and the namespace of an object that it did not find.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use serde_json::{Value, json};
use sutler_api::{Event, GROUP, Kind, SYSTEM_NAMESPACE, selector::Selector};

use super::READERS;
use crate::{
    core::{
        access::Permission,
        http::{
            call::Call,
            reply,
            route::Route,
            routes::collection::{self, CONTINUE, FIELDS, LABELS, LIMIT, WATCH},
        },
    },
    support::error::Result,
};

/// A page is held in memory. This is also the size that kubectl asks for.
const LARGEST_PAGE: usize = 500;

pub fn routes() -> Vec<Route> {
    let events = |path, id| {
        Route::guarded(
            Method::GET,
            path,
            id,
            Permission::Read(Event::INFO, READERS),
            events,
        )
        .about(Event::INFO)
        .params(&[LABELS, FIELDS, LIMIT, CONTINUE, WATCH])
    };
    vec![
        events("/api/v1/events", "listCoreEventsForAllNamespaces"),
        events("/api/v1/namespaces/{namespace}/events", "listCoreEvents"),
        Route::guarded(
            Method::GET,
            "/api/v1/namespaces/{namespace}",
            "getCoreNamespace",
            Permission::AnyAccount,
            namespace,
        ),
    ]
}

/// Namespaces need no creating, so every one exists.
async fn namespace(call: Call) -> Result<Response> {
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": { "name": call.key.namespace },
        "status": { "phase": "Active" },
    });
    reply::json(StatusCode::OK, &namespace)
}

async fn events(mut call: Call) -> Result<Response> {
    if call.params.is_on(&WATCH) {
        return Err(WATCH.refuse("is not served here; use kubectl get events --watch"));
    }
    // This spares `kubectl describe broker` a scan of every namespace.
    if call.key.namespace.is_empty() && asks_about_server_wide_objects(&call) {
        SYSTEM_NAMESPACE.clone_into(&mut call.key.namespace);
    }
    let limit = (call.params.value(&LIMIT))
        .filter(|limit| (1..LARGEST_PAGE).contains(limit))
        .unwrap_or(LARGEST_PAGE);
    let (query, after) = (
        collection::query::<Event>(&call)?,
        call.params.text(&CONTINUE),
    );
    let mut listing = call
        .app
        .registry
        .list(call.actor(), query, Some(limit), after)
        .await?;
    let mut items = Vec::new();
    loop {
        let page = listing.next().await?;
        if page.is_empty() {
            break;
        }
        for event in page {
            let mut event: Value = event.parse()?;
            event["apiVersion"] = "v1".into();
            event["source"] = json!({ "component": GROUP });
            items.push(event);
        }
    }
    let list = json!({ "apiVersion": "v1", "kind": "EventList", "items": items, "metadata": listing.metadata() });
    reply::json(StatusCode::OK, &list)
}

fn asks_about_server_wide_objects(call: &Call) -> bool {
    (call.params.value::<Selector>(&FIELDS))
        .is_some_and(|fields| fields.pinned("involvedObject.namespace") == Some(""))
}
