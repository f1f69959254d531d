//! Hanging up cancels no write, only the wait for its outcome.

use std::convert::Infallible;

use axum::{Router, response::Response};
use futures_util::future::Either;
use hyper::{Request, body::Incoming};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::reply::error_response;
use crate::support::error::Error;

/// In the extensions of a write. Cancelled once nobody waits for its reply.
#[derive(Clone, Default)]
pub(super) struct HungUp(pub CancellationToken);

/// Routes a request. A write starts in a task of its own before this returns, since hyper drops the
/// reply unpolled if the client has hung up already.
pub fn respond(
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
