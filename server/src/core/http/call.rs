//! One request, as a handler gets it: authenticated, authorized, and with its body read.

use std::{sync::Arc, time::Duration};

use axum::http::HeaderMap;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sutler_api::{Faults, ObjectKey, shape::Shape};
use utoipa::ToSchema;

use super::{
    app::App,
    body,
    params::{DRY_RUN, IF_GENERATION, Params, WAIT},
    request_log::RequestLog,
    session::Session,
};
use crate::{
    core::{
        access::{Actor, Permission},
        registry::{EditOptions, Patch},
        share::{RequestWork, work},
    },
    support::{
        document::Size,
        error::{Error, Result, refuse_faults},
    },
};

pub struct Call {
    pub app: Arc<App>,
    /// From the path. Either part may be empty.
    pub key: ObjectKey,
    /// The path's `{generation}` or `{id}`.
    pub item: String,
    pub params: Params,
    pub headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) body_limit: Size,
    pub(super) is_write: bool,
    pub(super) work: Arc<RequestWork>,
    pub(super) session: Session,
    pub(super) permission: Permission,
    pub request_log: Arc<RequestLog>,
}

impl Call {
    pub fn actor(&self) -> &Actor {
        &self.session.actor
    }

    pub fn has_body(&self) -> bool {
        !self.body.trim_ascii().is_empty()
    }

    /// The body, as JSON or YAML.
    pub fn document(&self) -> Result<Value> {
        body::document(&self.body, &self.headers, self.body_limit)
    }

    pub fn patch(&self) -> Result<Patch> {
        body::patch(&self.body, &self.headers)
    }

    /// The body of an action, checked against its schema. No body reads as `{}`.
    pub fn request<T: ToSchema + DeserializeOwned>(&self) -> Result<T> {
        action_body(&self.body, &self.headers, self.body_limit)
    }

    pub fn edit_options(&self) -> EditOptions {
        EditOptions {
            dry_run: self.params.is_on(&DRY_RUN),
            if_generation: self.params.value(&IF_GENERATION),
        }
    }

    /// How long `?wait` allows the reply to be held.
    pub fn wait(&self) -> Option<Duration> {
        self.params.value(&WAIT).map(Duration::from_secs)
    }

    /// Holds the reply for `event`, for as long as `?wait` allows: `None` if time ran out or the server is
    /// stopping. The caller's rights are checked again, since they may have gone in the meantime.
    pub async fn hold<T>(&self, event: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        self.hold_keeping(0, event).await
    }

    /// [`Self::hold`], for a handler that keeps `bytes` in memory besides what it has parsed.
    pub(super) async fn hold_keeping<T>(
        &self,
        bytes: usize,
        event: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        // A write has dropped what it parsed, and a read has no body.
        let own = if self.is_write {
            self.body.len()
        } else {
            self.work.most_bytes()
        };
        let _places = match self.work.share.held_places_for(bytes + own) {
            // A 429 would say that a write which stands was not made.
            Err(_) if self.is_write => return Ok(None),
            places => places?,
        };
        work::pause();
        let still_allowed = |actor: &Actor| self.permission.require(actor, &self.key);
        let outcome = tokio::select! {
            biased;
            happened = event => Some(happened?),
            reason = self.session.until_revoked(&self.app.registry, still_allowed) => return Err(reason),
            () = tokio::time::sleep(self.wait().unwrap_or_default()) => None,
            () = self.app.shutdown.cancelled() => None,
            () = self.request_log.hung_up.cancelled() => None,
        };
        self.app.shutdown.run_until_cancelled(work::proceed()).await;
        still_allowed(&self.session.recheck(&self.app.registry).await?)?;
        Ok(outcome)
    }
}

pub(super) fn action_body<T: ToSchema + DeserializeOwned>(
    bytes: &[u8],
    headers: &HeaderMap,
    limit: Size,
) -> Result<T> {
    let mut value = match bytes.trim_ascii() {
        [] => serde_json::json!({}),
        _ => body::document(bytes, headers, limit)?,
    };
    let mut faults = Faults::default();
    Shape::of::<T>().conform(&mut value, "", &mut faults);
    let schema = serde_json::to_value(T::schema()).map_err(Error::internal)?;
    for field in schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        if value.get(field).is_none() {
            faults.required(field, "add it to the body");
        }
    }
    refuse_faults(faults)?;
    serde_json::from_value(value).map_err(Error::internal)
}
