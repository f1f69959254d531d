//! The id that follows a request into the reply, the logs and the calls to brokers.

use axum::http::{HeaderName, Request};
use tower_http::request_id::{MakeRequestId, RequestId};

pub(super) const HEADER: HeaderName = HeaderName::from_static("x-request-id");
const LONGEST: usize = 128;

/// tower-http's own maker would ask the kernel for random bytes on every request.
#[derive(Clone)]
pub(super) struct RandomUuid;

impl MakeRequestId for RandomUuid {
    fn make_request_id<B>(&mut self, _request: &Request<B>) -> Option<RequestId> {
        let uuid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        uuid.to_string().try_into().ok().map(RequestId::new)
    }
}

/// Drops the caller's own id unless it is fit to log and to pass on.
pub(super) fn drop_unfit<B>(mut request: Request<B>) -> Request<B> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let id = of(&request);
    if !(1..=LONGEST).contains(&id.len()) || !id.bytes().all(is_plain) {
        request.headers_mut().remove(HEADER);
    }
    request
}

pub(super) fn of<B>(request: &Request<B>) -> &str {
    let id = request.headers().get(HEADER);
    id.and_then(|id| id.to_str().ok()).unwrap_or_default()
}
