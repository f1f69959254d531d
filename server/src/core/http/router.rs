//! The table of routes as an axum router.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, Method, Uri, header},
    response::Response,
    routing::{MethodFilter, MethodRouter},
};
use sutler_api::{API_PREFIX, KINDS, nearest};
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{AllowHeaders, AllowMethods, CorsLayer},
};

use super::{
    app::App,
    dispatch::{REQUEST_ID, dispatch},
    openapi, reply, routes,
};
use crate::support::error::{Error, Refused};

/// `extra` holds the routes that check no token: the console's files and the demo broker.
pub fn router(app: Arc<App>, extra: Router) -> Router {
    let mut paths = BTreeMap::<String, MethodRouter>::new();
    for route in routes::all().into_iter().chain(openapi::routes()) {
        let filter =
            MethodFilter::try_from(route.method.clone()).expect("routes use the standard methods");
        let methods = paths.entry(route.path.clone()).or_default();
        let (app, route) = (app.clone(), Arc::new(route));
        let handler = move |request: Request| dispatch(app, route, request);
        *methods = std::mem::take(methods).on(filter, handler);
    }
    let api = paths
        .into_iter()
        .fold(Router::new(), |router, (path, methods)| {
            router.route(&path, methods)
        });
    api.merge(openapi::browser())
        .merge(extra)
        .method_not_allowed_fallback(method_not_allowed)
        .fallback(not_found)
        .layer(CatchPanicLayer::custom(|_| {
            reply::error_response(&Error::internal("the request's handler panicked"))
        }))
}

/// Lets pages from these origins call the API.
pub fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            header::ETAG,
            header::WARNING,
            header::RETRY_AFTER,
            REQUEST_ID,
        ])
}

async fn method_not_allowed(method: Method) -> Response {
    let message = format!(
        "{method} is not allowed here; the Allow header lists what is, and namespaced kinds are written under {API_PREFIX}/namespaces/NAMESPACE"
    );
    reply::error_response(&Error::refused(Refused::MethodNotAllowed, message))
}

async fn not_found(uri: Uri) -> Response {
    let plural = uri.path().strip_prefix(API_PREFIX).and_then(|rest| {
        match rest.split('/').collect::<Vec<_>>()[..] {
            ["", "namespaces", _, plural, ..] | ["", plural, ..] => Some(plural),
            _ => None,
        }
    });
    let meant = plural.and_then(|plural| nearest(plural, KINDS.iter().map(|kind| kind.plural)));
    let cure = match KINDS.iter().find(|kind| Some(kind.plural) == meant) {
        Some(kind) => format!(
            "{} are at {}, and /docs lists every route",
            kind.plural,
            kind.collection_path(Some("NAMESPACE"))
        ),
        None => "/docs lists every route".to_owned(),
    };
    reply::error_response(&Error::refused(
        Refused::NotFound,
        format!("no such route; {cure}"),
    ))
}
