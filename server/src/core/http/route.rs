//! One row of the table of routes: who may call it, what it does, and how it is described.

use std::sync::Arc;

use axum::{http::Method, response::Response};
use futures_util::future::BoxFuture;
use serde_json::Value;
use sutler_api::{API_PREFIX, KindInfo};
use utoipa::{
    ToSchema,
    openapi::{RefOr, Schema},
};

use super::{PublicCall, app::App, call::Call, params::Param, reply::JSON};
use crate::{core::access::Permission, support::error::Result};

type Answer = BoxFuture<'static, Result<Response>>;
/// The schemas that the OpenAPI document defines, by name.
pub type Named = Vec<(String, RefOr<Schema>)>;
/// Gives the JSON Schema of a body, and defines the types that it refers to.
pub type SchemaSource = fn(&mut Named) -> Value;

/// There is no third way, so a route is either plainly public or names its permission.
pub enum Handler {
    Public(Box<dyn Fn(PublicCall) -> Answer + Send + Sync>),
    Guarded(Permission, Box<dyn Fn(Call) -> Answer + Send + Sync>),
}

pub struct Content {
    pub media_type: &'static str,
    pub schema: SchemaSource,
}

pub struct Reply {
    pub code: u16,
    pub description: &'static str,
    pub content: Vec<Content>,
}

pub struct Route {
    pub method: Method,
    pub path: String,
    /// The OpenAPI operation id, which also names the route in logs and metrics.
    pub id: Arc<str>,
    pub handler: Handler,
    pub kind: Option<&'static KindInfo>,
    /// Whether its replies hold secret values, which makes each call a line in the audit log.
    pub reveals_secrets: bool,
    /// Routes without one are left out of the OpenAPI document.
    pub summary: Option<String>,
    pub description: &'static str,
    pub params: Vec<Param>,
    /// Request headers, each with its description.
    pub headers: Vec<(&'static str, &'static str)>,
    pub request: Vec<Content>,
    pub replies: Vec<Reply>,
}

impl Route {
    pub fn guarded<F>(
        method: Method,
        path: impl Into<String>,
        id: &str,
        permission: Permission,
        handler: fn(Call) -> F,
    ) -> Self
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        Self::new(
            method,
            path.into(),
            id,
            Handler::Guarded(permission, Box::new(move |call| Box::pin(handler(call)))),
        )
    }

    /// A GET that needs no token.
    pub fn public<F>(path: &str, id: &str, handler: fn(Arc<App>) -> F) -> Self
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        Self::new(
            Method::GET,
            path.to_owned(),
            id,
            Handler::Public(Box::new(move |call| Box::pin(handler(call.app)))),
        )
    }

    /// A POST that needs no token.
    pub fn public_post<F>(path: &str, id: &str, handler: fn(PublicCall) -> F) -> Self
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let handler = Handler::Public(Box::new(move |call| Box::pin(handler(call))));
        Self::new(Method::POST, path.to_owned(), id, handler)
    }

    /// A route on one object of `kind`. `suffix` is empty, or such as `/status`.
    pub fn on_object<F>(
        method: Method,
        kind: &'static KindInfo,
        suffix: &str,
        id: &str,
        permission: Permission,
        handler: fn(Call) -> F,
    ) -> Self
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        Self::guarded(
            method,
            format!("{}/{{name}}{suffix}", collection_path(kind)),
            id,
            permission,
            handler,
        )
        .about(kind)
    }

    fn new(method: Method, path: String, id: &str, handler: Handler) -> Self {
        Self {
            method,
            path,
            id: id.into(),
            handler,
            kind: None,
            reveals_secrets: false,
            summary: None,
            description: "",
            params: Vec::new(),
            headers: Vec::new(),
            request: Vec::new(),
            replies: Vec::new(),
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn about(self, kind: &'static KindInfo) -> Self {
        Self {
            kind: Some(kind),
            ..self
        }
    }

    pub fn revealing_secrets(self) -> Self {
        Self {
            reveals_secrets: true,
            ..self
        }
    }

    pub fn described(self, summary: impl Into<String>, description: &'static str) -> Self {
        Self {
            summary: Some(summary.into()),
            description,
            ..self
        }
    }

    pub fn params(mut self, params: &[Param]) -> Self {
        self.params.extend(params);
        self
    }

    pub fn header(mut self, name: &'static str, description: &'static str) -> Self {
        self.headers.push((name, description));
        self
    }

    /// Takes a JSON or YAML body of type `T`.
    pub fn takes<T: ToSchema>(self) -> Self {
        self.takes_as(JSON, schema_of::<T>)
    }

    pub fn takes_as(mut self, media_type: &'static str, schema: SchemaSource) -> Self {
        self.request.push(Content { media_type, schema });
        self
    }

    /// Answers `code` with a JSON `T`. The errors are added to the document by rule.
    pub fn gives<T: ToSchema>(self, code: u16, description: &'static str) -> Self {
        self.gives_as(code, description, JSON, schema_of::<T>)
    }

    /// A second call with the same code adds another media type.
    pub fn gives_as(
        mut self,
        code: u16,
        description: &'static str,
        media_type: &'static str,
        schema: SchemaSource,
    ) -> Self {
        let content = Content { media_type, schema };
        match self.replies.iter_mut().find(|reply| reply.code == code) {
            Some(reply) => reply.content.push(content),
            None => self.replies.push(Reply {
                code,
                description,
                content: vec![content],
            }),
        }
        self
    }

    pub fn gives_nothing(mut self, code: u16, description: &'static str) -> Self {
        self.replies.push(Reply {
            code,
            description,
            content: Vec::new(),
        });
        self
    }
}

/// The path template of a kind's collection.
pub fn collection_path(kind: &KindInfo) -> String {
    kind.collection_path(Some("{namespace}"))
}

/// A path directly under the API's prefix.
pub fn api_path(name: &str) -> String {
    format!("{API_PREFIX}/{name}")
}

pub fn schema_of<T: ToSchema>(named: &mut Named) -> Value {
    T::schemas(named);
    define(named, &T::name(), T::schema())
}

/// Defines a schema under `name`, and refers to it.
pub fn define(named: &mut Named, name: &str, schema: impl Into<RefOr<Schema>>) -> Value {
    named.push((name.to_owned(), schema.into()));
    serde_json::json!({ "$ref": format!("#/components/schemas/{name}") })
}

pub fn text_schema(_named: &mut Named) -> Value {
    serde_json::json!({ "type": "string" })
}
