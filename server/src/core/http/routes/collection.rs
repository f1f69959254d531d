//! Lists. They are streamed, and read the store only as fast as the caller reads them.

use std::sync::Arc;

use axum::{body::Body, http::StatusCode, response::Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use sutler_store::Revision;
use tokio::sync::mpsc;

use super::{
    presentation::{INCLUDE_OBJECT, Presentation},
    watch,
};
use crate::{
    core::{
        http::{
            call::Call,
            params::{ANY_COUNT, Form, Param},
            reply::{self, JSON},
        },
        objects::Persist,
        registry::{Listing, Query},
        share::RequestWork,
    },
    support::error::Result,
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
    "`metadata.continue` of the page before. All pages show one version, and 410 says that it is too old.",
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
const VERSION_MATCH: Param = Param::new(
    "resourceVersionMatch",
    Form::Choice(&["Exact", "NotOlderThan"]),
    "`Exact` lists the objects as they were at `resourceVersion`, or answers 410. Any other list is of the newest.",
).for_kubernetes_clients();
pub const PARAMS: &[Param] = &[
    LABELS,
    FIELDS,
    LIMIT,
    CONTINUE,
    WATCH,
    RESOURCE_VERSION,
    VERSION_MATCH,
    watch::TIMEOUT,
    watch::BOOKMARKS,
    watch::INITIAL_EVENTS,
    INCLUDE_OBJECT,
];

/// A list is sent in pieces of about this size, and a shorter one whole.
const CHUNK_BYTES: usize = 128 << 10;

pub async fn list<K: Persist>(call: Call) -> Result<Response> {
    let query = query::<K>(&call)?;
    if call.params.is_on(&WATCH) {
        let after = resource_version(&call)?;
        watch::watch(call, query, after).await
    } else {
        list_once(call, query).await
    }
}

pub fn query<K: Persist>(call: &Call) -> Result<Query> {
    let selector = |param| call.params.text(param).unwrap_or_default();
    Query::new::<K>(&call.key.namespace, selector(&LABELS), selector(&FIELDS))
}

/// `0` stands for any version.
fn resource_version(call: &Call) -> Result<Option<Revision>> {
    let given = call.params.text(&RESOURCE_VERSION).map(str::parse);
    let revision = given.transpose().map_err(|_| {
        RESOURCE_VERSION.refuse("must be the resourceVersion of a list or an object")
    })?;
    Ok(revision.filter(|revision| *revision > 0))
}

async fn list_once(call: Call, mut query: Query) -> Result<Response> {
    if call.params.text(&VERSION_MATCH) == Some("Exact") {
        let missing = || VERSION_MATCH.refuse("Exact needs a resourceVersion other than 0");
        query.revision = Some(resource_version(&call)?.ok_or_else(missing)?);
    }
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
    tokio::spawn(list.send_rest(chunks, call.work.clone()));
    let first = call.work.share.until_read(first);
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
    async fn send_rest(mut self, chunks: mpsc::Sender<Result<Bytes>>, work: Arc<RequestWork>) {
        while !self.is_complete
            && let Ok(place) = chunks.reserve().await
        {
            let mut chunk = Vec::new();
            let filled = tokio::select! {
                filled = work.run(self.fill(&mut chunk)) => filled,
                () = chunks.closed() => return,
            };
            match filled {
                Ok(()) => place.send(Ok(work.share.until_read(chunk))),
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
