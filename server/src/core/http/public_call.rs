//! One request to a route that needs no token.

use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use sutler_api::ObjectKey;
use utoipa::ToSchema;

use super::{app::App, call, request_log::RequestLog};
use crate::support::{document::Size, error::Result};

pub struct PublicCall {
    pub app: Arc<App>,
    /// From the path.
    pub key: ObjectKey,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) request_log: Arc<RequestLog>,
}

impl PublicCall {
    /// Small, since no caller's share pays for it.
    pub(super) const BODY_LIMIT: Size = Size {
        bytes: 64 << 10,
        values: 1000,
    };

    /// The body, checked against its schema.
    pub fn request<T: ToSchema + DeserializeOwned>(&self) -> Result<T> {
        call::action_body(&self.body, &self.headers, Self::BODY_LIMIT)
    }

    /// Tells the logs who the caller turned out to be.
    pub fn name_caller(&self, name: &str) {
        name.clone_into(&mut self.request_log.line().account);
    }
}
