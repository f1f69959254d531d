//! The table of routes as an axum router.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, Method, Uri, header},
    response::Response,
    routing::{MethodFilter, MethodRouter},
};
use sutler_api::{API_PREFIX, nearest};
use tower::ServiceBuilder;
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{AllowHeaders, AllowMethods, CorsLayer},
    request_id::{PropagateRequestIdLayer, SetRequestIdLayer},
    sensitive_headers::SetSensitiveRequestHeadersLayer,
    trace::TraceLayer,
};

use super::{
    app::App,
    dispatch::{dispatch, log_reply},
    openapi, reply, request_id, routes,
};
use crate::{
    core::feature::Features,
    support::error::{Error, Refused},
};

/// `extra` holds the routes that check no token: the console's files and the demo broker.
pub fn router(app: Arc<App>, extra: Router) -> Router {
    let mut paths = BTreeMap::<String, MethodRouter>::new();
    let features = app.registry.features();
    for route in routes::all(features).chain(openapi::routes()) {
        let filter =
            MethodFilter::try_from(route.method.clone()).expect("routes use the standard methods");
        let methods = paths.entry(route.path.clone()).or_default();
        let app = app.clone();
        let handler = move |request: Request| dispatch(app, route, request);
        *methods = std::mem::take(methods).on(filter, handler);
    }
    let api = paths
        .into_iter()
        .fold(Router::new(), |router, (path, methods)| {
            router.route(&path, methods)
        });
    // The default span would hold the query, and a failure has been logged where it arose.
    let trace = TraceLayer::new_for_http()
        .make_span_with(|request: &Request| {
            tracing::debug_span!("request", id = request_id::of(request))
        })
        .on_request(())
        .on_response(log_reply)
        .on_body_chunk(())
        .on_eos(())
        .on_failure(());
    let middleware = ServiceBuilder::new()
        .layer(SetSensitiveRequestHeadersLayer::new([
            header::AUTHORIZATION,
        ]))
        .map_request(request_id::drop_unfit)
        .layer(SetRequestIdLayer::new(
            request_id::HEADER,
            request_id::RandomUuid,
        ))
        .layer(PropagateRequestIdLayer::new(request_id::HEADER))
        .layer(trace)
        .layer(CatchPanicLayer::custom(|_| {
            reply::error_response(&Error::internal("the request's handler panicked"))
        }));
    api.merge(openapi::browser())
        .merge(extra)
        .method_not_allowed_fallback(method_not_allowed)
        .fallback(move |uri| not_found(features, uri))
        .layer(middleware)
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
            request_id::HEADER,
        ])
}

async fn method_not_allowed(method: Method) -> Response {
    let one_by_one = if method == Method::DELETE {
        ", and objects are deleted one by one, by name"
    } else {
        ""
    };
    let message = format!(
        "{method} is not allowed here{one_by_one}; the Allow header lists what is, and namespaced kinds are written under {API_PREFIX}/namespaces/NAMESPACE"
    );
    reply::error_response(&Error::refused(Refused::MethodNotAllowed, message))
}

async fn not_found(features: &Features, uri: Uri) -> Response {
    let plural = uri.path().strip_prefix(API_PREFIX).and_then(|rest| {
        match rest.split('/').collect::<Vec<_>>()[..] {
            ["", "namespaces", _, plural, ..] | ["", plural, ..] => Some(plural),
            _ => None,
        }
    });
    let meant = plural.and_then(|plural| nearest(plural, features.kinds().map(|kind| kind.plural)));
    let cure = match features.kinds().find(|kind| Some(kind.plural) == meant) {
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
