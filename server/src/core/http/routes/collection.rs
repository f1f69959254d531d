//! Lists and watches. Both are streamed, and read the store only as fast as the caller reads them.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{body::Body, http::StatusCode, response::Response};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use sutler_api::CauseReason;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::presentation::{INCLUDE_OBJECT, Presentation};
use crate::{
    core::{
        access::Actor,
        http::{
            call::Call,
            params::{ANY_COUNT, Form, Param},
            reply::{self, JSON},
        },
        objects::Persist,
        registry::{Listing, Query, Watcher},
    },
    support::error::{Error, Refused, Result},
};

pub const DESCRIPTION: &str = "With `watch=true` the reply is a stream instead: a line of `{type, object}` for each \
    change, where `type` is `ADDED`, `MODIFIED` or `DELETED`. A watch that must end early ends with an `ERROR` line.";

pub const LABELS: Param = Param::new(
    "labelSelector",
    Form::Text,
    "Such as `tier=gold,zone in (eu, us),!legacy`.",
);
pub const FIELDS: Param = Param::new(
    "fieldSelector",
    Form::Text,
    "Such as `metadata.name=orders` or `spec.plan!=small`.",
);
pub const LIMIT: Param = Param::new("limit", ANY_COUNT, "The most objects in one page.");
pub const CONTINUE: Param = Param::new(
    "continue",
    Form::Text,
    "`metadata.continue` of the page before.",
);
pub const WATCH: Param = Param::new(
    "watch",
    Form::Flag,
    "Stream the changes instead of listing.",
);
const RESOURCE_VERSION: Param = Param::new(
    "resourceVersion",
    Form::Text,
    "Watch the changes after this version. Without it, or with `0`, a watch starts with an `ADDED` for each object.",
);
const TIMEOUT: Param = Param::new("timeoutSeconds", ANY_COUNT, "End a watch after this long.");
const INITIAL_EVENTS: Param = Param::new(
    "sendInitialEvents",
    Form::Flag,
    "Answers 422, which makes kubectl list and then watch.",
);
pub const PARAMS: &[Param] = &[
    LABELS,
    FIELDS,
    LIMIT,
    CONTINUE,
    WATCH,
    RESOURCE_VERSION,
    TIMEOUT,
    INITIAL_EVENTS,
    INCLUDE_OBJECT,
];

/// A list is sent in pieces of about this size, and a shorter one whole.
const CHUNK_BYTES: usize = 128 << 10;

pub async fn list<K: Persist>(call: Call) -> Result<Response> {
    let query = query::<K>(&call)?;
    if call.params.is_on(&WATCH) {
        watch(call, query).await
    } else {
        list_once(call, query).await
    }
}

pub fn query<K: Persist>(call: &Call) -> Result<Query> {
    let selector = |param| call.params.text(param).unwrap_or_default();
    Query::new::<K>(&call.key.namespace, selector(&LABELS), selector(&FIELDS))
}

async fn list_once(call: Call, query: Query) -> Result<Response> {
    let presentation = Presentation::asked_for(&call, query.kind);
    let listing = call
        .app
        .registry
        .list(
            call.actor(),
            query,
            call.params.value(&LIMIT),
            call.params.text(&CONTINUE),
        )
        .await?;
    let mut list = ListBody {
        listing,
        presentation,
        has_items: false,
        is_complete: false,
    };
    let mut first = Vec::new();
    presentation.open_list(&mut first);
    list.fill(&mut first).await?;
    if list.is_complete {
        return Ok(reply::typed(StatusCode::OK, JSON, first));
    }
    // A task of its own reads the next chunk while this one is being sent.
    let (chunks, mut received) = mpsc::channel(1);
    tokio::spawn(list.send_rest(chunks));
    let rest = stream::poll_fn(move |context| received.poll_recv(context));
    Ok(reply::typed(
        StatusCode::OK,
        JSON,
        Body::from_stream(stream::iter([Ok(first)]).chain(rest)),
    ))
}

struct ListBody {
    listing: Listing,
    presentation: Presentation,
    has_items: bool,
    is_complete: bool,
}

impl ListBody {
    /// Ends with the list, at an error, or when the client has gone.
    async fn send_rest(mut self, chunks: mpsc::Sender<Result<Vec<u8>>>) {
        while !self.is_complete
            && let Ok(place) = chunks.reserve().await
        {
            let mut chunk = Vec::new();
            match self.fill(&mut chunk).await {
                Ok(()) => place.send(Ok(chunk)),
                Err(error) => return place.send(Err(error)),
            }
        }
    }

    async fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<()> {
        while !self.is_complete && chunk.len() < CHUNK_BYTES {
            let objects = self.listing.next().await?;
            chunk.reserve(objects.iter().map(|object| object.json.len() + 48).sum());
            for object in &objects {
                if std::mem::replace(&mut self.has_items, true) {
                    chunk.push(b',');
                }
                self.presentation.write_item(object, chunk)?;
            }
            if objects.is_empty() {
                self.is_complete = true;
                Presentation::close_list(&self.listing.metadata(), chunk)?;
            }
        }
        Ok(())
    }
}

async fn watch(call: Call, query: Query) -> Result<Response> {
    if call.params.is_on(&INITIAL_EVENTS) {
        let message = "is not supported; list, then watch from the list's resourceVersion";
        return Err(Error::because(
            Refused::Invalid,
            INITIAL_EVENTS.name,
            CauseReason::Invalid,
            message,
        ));
    }
    let after = call
        .params
        .text(&RESOURCE_VERSION)
        .map(str::parse)
        .transpose();
    let after = after.map_err(|_| {
        RESOURCE_VERSION.refuse("must be the resourceVersion of a list or an object")
    })?;
    let slot = call.app.watch_slot(call.actor())?;
    let presentation = Presentation::asked_for(&call, query.kind);
    let watcher = call
        .app
        .registry
        .watch(call.actor(), query, after.filter(|revision| *revision > 0))
        .await?;
    let call = Arc::new(call);
    let feed = Feed {
        end: end_of_watch(call.clone()).boxed(),
        call,
        watcher,
        presentation,
        _slot: slot,
    };
    let lines = stream::unfold(Some(feed), |feed| async move {
        let mut feed = feed?;
        match feed.next().await {
            Ok(lines) => Some((Ok::<_, Infallible>(lines?), Some(feed))),
            Err(error) => {
                let line =
                    serde_json::json!({ "type": "ERROR", "object": reply::status_of(&error) });
                Some((Ok(format!("{line}\n").into_bytes()), None))
            }
        }
    });
    Ok(reply::typed(StatusCode::OK, JSON, Body::from_stream(lines)))
}

struct Feed {
    call: Arc<Call>,
    watcher: Watcher,
    presentation: Presentation,
    end: BoxFuture<'static, Result<()>>,
    _slot: OwnedSemaphorePermit,
}

impl Feed {
    /// The next lines, or `None` at an orderly end.
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let changes = tokio::select! {
            biased;
            end = &mut self.end => return end.map(|()| None),
            changes = self.watcher.next() => changes?,
        };
        // A change that follows a revocation may get here before the news of the revocation does.
        may_go_on(
            &self.call,
            &self.call.session.recheck(&self.call.app.registry).await?,
        )?;
        let presentation = self.presentation.at(self.call.app.registry.clock().now());
        let mut lines = Vec::new();
        for (change, object) in changes {
            lines.extend_from_slice(
                [r#"{"type":""#, change.as_str(), r#"","object":"#]
                    .concat()
                    .as_bytes(),
            );
            presentation.write_object(&object, &mut lines)?;
            lines.extend_from_slice(b"}\n");
        }
        Ok(Some(lines))
    }
}

async fn end_of_watch(call: Arc<Call>) -> Result<()> {
    let timeout = call
        .params
        .value(&TIMEOUT)
        .filter(|seconds| *seconds > 0)
        .map_or(Duration::MAX, Duration::from_secs);
    tokio::select! {
        reason = call.session.until_revoked(&call.app.registry, |actor| may_go_on(&call, actor)) => Err(reason),
        () = tokio::time::sleep(timeout) => Ok(()),
        () = call.app.shutdown.cancelled() => Ok(()),
    }
}

/// What a watch across namespaces has shown depends on the grants, so it cannot outlive a change to them.
fn may_go_on(call: &Call, actor: &Actor) -> Result<()> {
    call.permission.require(actor, &call.key)?;
    if call.key.namespace.is_empty() && actor.grants() != call.actor().grants() {
        return Err(Error::forbidden(
            "",
            "this account's grants have changed; list again, and watch from there",
        ));
    }
    Ok(())
}
