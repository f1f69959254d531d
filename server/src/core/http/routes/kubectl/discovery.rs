//! The lists from which kubectl learns the kinds, their short names and their verbs.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use serde_json::{Value, json};
use sutler_api::{API_PREFIX, API_VERSION, GROUP, KindInfo, Writers};

use crate::{
    core::{
        access::Permission,
        http::{call::Call, reply, route::Route},
    },
    support::error::Result,
};

pub(super) fn routes() -> Vec<Route> {
    let (get, account) = (Method::GET, Permission::AnyAccount);
    vec![
        Route::guarded(get.clone(), "/api", "discoverCore", account, core),
        Route::guarded(
            get.clone(),
            "/api/v1",
            "discoverCoreKinds",
            account,
            core_kinds,
        ),
        Route::guarded(get.clone(), "/apis", "discoverGroups", account, groups),
        Route::guarded(get, API_PREFIX, "discoverKinds", account, kinds),
    ]
}

async fn core(_call: Call) -> Result<Response> {
    let versions = json!({ "kind": "APIVersions", "versions": ["v1"] });
    reply::json(StatusCode::OK, &versions)
}

/// kubectl reads a file of `kind: List` only if core `v1` has some kind. Events are left out, so that
/// `kubectl get events` means ours, which have columns and can be watched.
async fn core_kinds(_call: Call) -> Result<Response> {
    let namespaces = json!({
        "name": "namespaces",
        "singularName": "namespace",
        "kind": "Namespace",
        "namespaced": false,
        "verbs": ["get"],
    });
    resource_list("v1", vec![namespaces])
}

async fn groups(_call: Call) -> Result<Response> {
    let version = json!({ "groupVersion": API_VERSION, "version": "v1" });
    let group = json!({ "name": GROUP, "versions": [version], "preferredVersion": version });
    let list = json!({ "apiVersion": "v1", "kind": "APIGroupList", "groups": [group] });
    reply::json(StatusCode::OK, &list)
}

async fn kinds(call: Call) -> Result<Response> {
    resource_list(
        API_VERSION,
        call.app.registry.features().kinds().map(resource).collect(),
    )
}

fn resource(kind: &KindInfo) -> Value {
    let writes: &[&str] = match kind.writers {
        Writers::Users | Writers::Admins => &["create", "update", "patch", "delete"],
        Writers::ServerAndDeletingAdmins => &["delete"],
        Writers::Server => &[],
    };
    // As in Kubernetes, `kubectl get all` shows what users run, and no Secrets.
    let is_in_all = kind.writers == Writers::Users && kind.has_status;
    json!({
        "name": kind.plural,
        "singularName": kind.kind.to_lowercase(),
        "kind": kind.kind,
        "namespaced": kind.is_namespaced(),
        "verbs": ([&["get", "list", "watch"], writes].concat()),
        "shortNames": kind.short_names,
        "categories": Vec::from_iter(is_in_all.then_some("all")),
    })
}

fn resource_list(group_version: &str, resources: Vec<Value>) -> Result<Response> {
    let list = json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": group_version,
        "resources": resources,
    });
    reply::json(StatusCode::OK, &list)
}
