//! Between a connection and the routes. Hanging up cancels no write, only the wait for its outcome.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use futures_util::future::Either;
use hyper::{Request, body::Incoming};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{connections::Connection, dispatch::has_caller, reply::error_response};
use crate::support::error::Error;

/// A refusal is logged and audited, so it counts as this many plain replies.
const REFUSAL_COST: u32 = 20;
const PAUSE_IN_A_FLOOD: Duration = Duration::from_secs(1);

/// In the extensions of a write. Cancelled once nobody waits for its reply.
#[derive(Clone, Default)]
pub(super) struct HungUp(pub CancellationToken);

/// Routes a request. A write starts in a task of its own before this returns, since hyper drops the
/// reply unpolled if the client has hung up already.
pub fn respond(
    routes: &Router,
    connection: Arc<Connection>,
    mut request: Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> + use<> {
    connection.is_busy.store(true, Relaxed);
    request.extensions_mut().insert(connection.clone());
    let answering = route(routes, request);
    async move {
        let Ok(mut response) = answering.await;
        connection.is_busy.store(false, Relaxed);
        let code = response.status();
        if connection.is_refused.load(Relaxed) {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(header::CONNECTION, close);
        }
        // Refusing a client that ignores refusals would cost as much as serving it.
        if (code == StatusCode::TOO_MANY_REQUESTS || !has_caller(&response))
            && connection.is_flooding(if code.is_client_error() {
                REFUSAL_COST
            } else {
                1
            })
        {
            // Or all its connections would come back at the same moment, and queue up before other callers.
            tokio::time::sleep(PAUSE_IN_A_FLOOD.mul_f32(1.0 + fastrand::f32())).await;
        }
        Ok(response)
    }
}

fn route(
    routes: &Router,
    mut request: Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> + use<> {
    if request.method().is_safe() {
        return Either::Left(routes.clone().oneshot(request));
    }
    let hung_up = HungUp::default();
    let on_hang_up = hung_up.0.clone().drop_guard();
    request.extensions_mut().insert(hung_up);
    let answering = tokio::spawn(routes.clone().oneshot(request));
    Either::Right(async move {
        let _on_hang_up = on_hang_up;
        let answered = answering.await;
        answered.unwrap_or_else(|panic| Ok(error_response(&Error::internal(panic))))
    })
}
