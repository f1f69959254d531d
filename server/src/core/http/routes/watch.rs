//! Watches: a line for each change, read from the store only as fast as the caller reads them.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{body::Body, http::StatusCode, response::Response};
use futures_util::{FutureExt, future::BoxFuture, stream};
use serde_json::json;
use sutler_api::CauseReason;
use sutler_store::Revision;
use tokio::{sync::OwnedSemaphorePermit, time::sleep};

use super::presentation::Presentation;
use crate::{
    core::{
        access::Actor,
        http::{
            call::Call,
            params::{ANY_COUNT, Form, Param},
            reply::{self, JSON},
        },
        registry::{Query, Watcher},
    },
    support::error::{Error, Refused, Result},
};

pub(super) const TIMEOUT: Param =
    Param::new("timeoutSeconds", ANY_COUNT, "End a watch after this long.");
pub(super) const INITIAL_EVENTS: Param = Param::new(
    "sendInitialEvents",
    Form::Flag,
    "Answers 422, which makes kubectl list and then watch.",
);
pub(super) const BOOKMARKS: Param = Param::new(
    "allowWatchBookmarks",
    Form::Flag,
    "Add a `BOOKMARK` line after 30 quiet seconds and at the end. Its object has only a `resourceVersion` to resume from.",
).for_kubernetes_clients();

const BOOKMARK_AFTER: Duration = Duration::from_secs(30);

pub(super) async fn watch(call: Call, query: Query, after: Option<Revision>) -> Result<Response> {
    if call.params.is_on(&INITIAL_EVENTS) {
        let message = "is not supported; list, then watch from the list's resourceVersion";
        return Err(Error::because(
            Refused::Invalid,
            INITIAL_EVENTS.name,
            CauseReason::Invalid,
            message,
        ));
    }
    let slot = call.work.share.watch_place()?;
    let presentation = Presentation::asked_for(&call, query.kind);
    let watcher = call.app.registry.watch(call.actor(), query, after).await?;
    let call = Arc::new(call);
    let feed = Feed {
        end: Some(end_of_watch(call.clone()).boxed()),
        wants_bookmarks: call.params.is_on(&BOOKMARKS),
        call,
        watcher,
        presentation,
        _slot: slot,
    };
    let lines = stream::unfold(Some(feed), |feed| async move {
        let mut feed = feed?;
        let work = feed.call.work.clone();
        match work.run(feed.next()).await {
            Ok(lines) => Some((
                Ok::<_, Infallible>(work.share.until_read(lines?)),
                Some(feed),
            )),
            Err(error) => {
                let line = json!({ "type": "ERROR", "object": reply::status_of(&error) });
                Some((Ok(format!("{line}\n").into()), None))
            }
        }
    });
    Ok(reply::typed(StatusCode::OK, JSON, Body::from_stream(lines)))
}

struct Feed {
    call: Arc<Call>,
    watcher: Watcher,
    presentation: Presentation,
    /// `None` once it has come.
    end: Option<BoxFuture<'static, Result<()>>>,
    wants_bookmarks: bool,
    _slot: OwnedSemaphorePermit,
}

impl Feed {
    /// The next lines, or `None` at an orderly end.
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let changes = loop {
            let Some(end) = &mut self.end else {
                return Ok(None);
            };
            tokio::select! {
                biased;
                ended = end => {
                    ended?;
                    self.end = None;
                }
                changes = self.watcher.next() => break changes?,
                () = sleep(BOOKMARK_AFTER), if self.wants_bookmarks => {}
            }
            if self.wants_bookmarks
                && let Some(revision) = self.watcher.bookmark().await
            {
                let line =
                    json!({"type": "BOOKMARK", "object": self.presentation.bookmark(revision)});
                return Ok(Some(format!("{line}\n").into_bytes()));
            }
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
        () = sleep(timeout) => Ok(()),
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
