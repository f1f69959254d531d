//! What stands before a route that needs a token: authentication, the caller's share, authorization and the body.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, Method, request::Parts},
    response::Response,
};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use sutler_api::ObjectKey;

use super::{
    app::App,
    body,
    call::Call,
    connections::Connection,
    params::{CASCADE, DRY_RUN, FORCE, Params, SKIP_CLEANUP, WAIT},
    request_head::{refuse_impersonation, target, token},
    request_log::RequestLog,
    route::Route,
    session::Session,
};
use crate::{
    core::{
        access::Permission,
        share::{RequestWork, Share, work},
    },
    support::{
        document::Size,
        error::{Error, Result},
    },
};

/// A shorter reply goes straight into the socket's buffer.
const SHORTEST_COUNTED_REPLY: u64 = 4 << 10;

pub(super) async fn answer<Reply: Future<Output = Result<Response>>>(
    app: &Arc<App>,
    route: &Route,
    request: Request,
    request_log: &Arc<RequestLog>,
    permission: Permission,
    handler: impl FnOnce(Call) -> Reply,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let target = target(&mut parts).await;
    if let Ok((key, _)) = &target {
        request_log.line().name.clone_from(&key.name);
        request_log.line().namespace.clone_from(&key.namespace);
    }
    let session = authenticate(app, &parts.headers, request_log).await?;
    let share = charge(app, &session, &parts)?;
    let (key, item) = target?;
    refuse_impersonation(&parts.headers)?;
    permission.require(&session.actor, &key)?;

    body::refuse_server_side_apply(&parts.headers)?;
    let params = Params::parse(parts.uri.query(), &route.params, route.is_write())?;
    let options = [DRY_RUN, FORCE, CASCADE, SKIP_CLEANUP]
        .into_iter()
        .filter(|option| params.is_on(option));
    (request_log.line().options).extend(options.map(|option| option.name));
    let waits = (params.value::<u64>(&WAIT)).is_some_and(|seconds| seconds > 0);
    let _held = waits.then(|| share.held_place()).transpose()?;

    let written =
        (route.is_write()).then(|| (app.registry.last_writers().clone(), key.namespace.clone()));
    let request_work = RequestWork::new(share, written);
    let answering = async {
        let reading = read_body(app, route, &key, &parts.headers, body, &request_work);
        let (body, body_limit) = request_work.start(reading).await?;
        work::reserve(body::memory(&body, &parts.headers)).await?;
        let response = handler(Call {
            app: app.clone(),
            key,
            item,
            params,
            headers: parts.headers,
            body,
            body_limit,
            is_write: route.is_write(),
            work: request_work.clone(),
            session,
            permission,
            request_log: request_log.clone(),
        })
        .await?;
        counted_until_read(response, &request_work.share).await
    };
    request_work.run(answering).await
}

async fn authenticate(app: &App, headers: &HeaderMap, request_log: &RequestLog) -> Result<Session> {
    let token = token(headers)?;
    let mut session = (app.authenticator.authenticate(&app.registry, &token)).await?;
    let (author, mut line) = (&mut session.actor.author, request_log.line());
    author.request_id.clone_from(&line.request_id);
    line.account.clone_from(&author.name);
    Ok(session)
}

/// Counts the request and its connection towards the caller's share.
fn charge(app: &App, session: &Session, parts: &Parts) -> Result<Arc<Share>> {
    let share = app.shares.of(&session.actor);
    if let Some(connection) = parts.extensions.get::<Arc<Connection>>() {
        connection.claim(&share)?;
    }
    share.count_request()?;
    Ok(share)
}

/// The body of a write, and the limit that it was held to.
async fn read_body(
    app: &App,
    route: &Route,
    key: &ObjectKey,
    headers: &HeaderMap,
    body: Body,
    request_work: &RequestWork,
) -> Result<(Bytes, Size)> {
    let announced = body.size_hint().exact();
    let limit = match route.kind.filter(|_| route.method == Method::PUT) {
        Some(kind) => body::limit_for_replacing(&app.registry, kind, key, announced).await?,
        None => Size::BODY,
    };
    let longest = announced.map_or(limit.bytes, |it| it.min(limit.bytes as u64) as usize);
    request_work.make_room_for_body(longest).await;
    let body = body::read(body, headers, limit, app.limits.body_timeout).await?;
    // A watch or a held read would keep it for as long as it lasts.
    let body = Some(body).filter(|_| route.is_write()).unwrap_or_default();
    Ok((body, limit))
}

/// A stream counts its own pieces.
async fn counted_until_read(response: Response, share: &Arc<Share>) -> Result<Response> {
    if response.body().size_hint().exact() < Some(SHORTEST_COUNTED_REPLY) {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let bytes = body.collect().await.map_err(Error::internal)?.to_bytes();
    Ok(Response::from_parts(
        parts,
        Body::from(share.until_read(bytes)),
    ))
}
