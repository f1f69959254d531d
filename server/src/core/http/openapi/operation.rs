//! One route as an OpenAPI operation. Its errors follow from what the route takes.

use axum::http::Method;
use serde_json::{Value, json};
use sutler_api::JsonObject;

use crate::core::http::{
    params::{Form, Param, WAIT},
    reply::JSON,
    route::{Content, Handler, Named, Route},
};

pub(super) const SERVER_TAG: &str = "server";

struct ErrorReply {
    code: u16,
    name: &'static str,
    description: &'static str,
    applies_to: fn(&Route) -> bool,
}

const fn error(
    code: u16,
    name: &'static str,
    description: &'static str,
    applies_to: fn(&Route) -> bool,
) -> ErrorReply {
    ErrorReply {
        code,
        name,
        description,
        applies_to,
    }
}

/// Those of the routes that write or need a token.
const ERRORS: &[ErrorReply] = &[
    error(
        400,
        "BadRequest",
        "The body or a parameter cannot be parsed.",
        |_| true,
    ),
    error(
        401,
        "Unauthorized",
        "The token is missing, unknown, revoked or expired.",
        |_| true,
    ),
    error(
        403,
        "Forbidden",
        "The caller's roles, a Policy or a Quota do not allow it.",
        |_| true,
    ),
    error(404, "NotFound", "There is no such object.", |route| {
        route.path.contains('{')
    }),
    error(
        408,
        "Timeout",
        "The body arrived too slowly.",
        Route::is_write,
    ),
    error(
        409,
        "Conflict",
        "It conflicts with the present state.",
        Route::is_write,
    ),
    error(
        410,
        "Expired",
        "The version to watch from is too old. List again.",
        |route| takes(route, "watch"),
    ),
    error(
        413,
        "TooLarge",
        "The body or the object would be larger than 1 MiB.",
        Route::is_write,
    ),
    error(
        415,
        "UnsupportedMediaType",
        "The content type is not supported.",
        Route::is_write,
    ),
    error(
        422,
        "Invalid",
        "The request is invalid. `details.causes` lists every fault.",
        |route| route.is_write() || takes(route, "watch"),
    ),
    error(
        424,
        "Stalled",
        "The object settled as `Stalled`. A write still stands.",
        |route| takes(route, WAIT.name),
    ),
    error(
        429,
        "TooManyRequests",
        "The account is past its share of the server, and nothing was done. See `Retry-After`.",
        |_| true,
    ),
    error(
        503,
        "Unavailable",
        "The store cannot be reached. With the reason `OutcomeUnknown`, a write may have been made.",
        |_| true,
    ),
    error(
        507,
        "InsufficientStorage",
        "The disk is full. Nothing was written.",
        Route::is_write,
    ),
];

fn takes(route: &Route, name: &str) -> bool {
    route.params.iter().any(|param| param.name == name)
}

pub(super) fn error_responses(status: &Value) -> Value {
    let response = |error: &ErrorReply| json!({ "description": error.description, "content": { JSON: { "schema": status } } });
    ERRORS
        .iter()
        .map(|error| (error.name, response(error)))
        .collect()
}

pub(super) fn describe(route: &Route, named: &mut Named) -> Value {
    let mut responses = JsonObject::new();
    let is_guarded = matches!(route.handler, Handler::Guarded(..));
    if is_guarded || route.is_write() {
        let applies =
            |error: &&ErrorReply| (error.applies_to)(route) && (is_guarded || error.code != 401);
        for error in ERRORS.iter().filter(applies) {
            responses.insert(
                error.code.to_string(),
                json!({ "$ref": format!("#/components/responses/{}", error.name) }),
            );
        }
    }
    for reply in &route.replies {
        let mut response = json!({ "description": reply.description });
        if !reply.content.is_empty() {
            response["content"] = contents(&reply.content, named);
        }
        responses.insert(reply.code.to_string(), response);
    }
    let mut operation = json!({
        "operationId": &*route.id,
        "summary": route.summary,
        "description": route.description,
        "tags": [route.kind.map_or(SERVER_TAG, |kind| kind.plural)],
        "parameters": parameters(route),
        "responses": responses,
    });
    if !route.request.is_empty() {
        let description = if route.method == Method::PATCH {
            "The patch."
        } else {
            "JSON, or the same as `application/yaml`."
        };
        operation["requestBody"] = json!({ "description": description, "required": true, "content": contents(&route.request, named) });
    }
    if matches!(route.handler, Handler::Public(_)) {
        operation["security"] = json!([]);
    }
    operation
}

fn contents(contents: &[Content], named: &mut Named) -> Value {
    contents
        .iter()
        .map(|content| {
            (
                content.media_type,
                json!({ "schema": (content.schema)(named) }),
            )
        })
        .collect()
}

fn parameters(route: &Route) -> Value {
    let in_path = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let (description, schema) = match name {
            "namespace" => ("A DNS label. It needs no creating.", json!({ "type": "string", "examples": ["default"] })),
            "name" => ("The object's name.", json!({ "type": "string", "examples": ["example"] })),
            "generation" => ("The generation at which the spec was saved.", json!({ "type": "integer", "format": "int64" })),
            _ => ("The token's id.", json!({ "type": "string" })),
        };
        json!({ "name": name, "in": "path", "required": true, "description": description, "schema": schema })
    });
    let in_headers = route.headers.iter().map(|(name, description)| {
        json!({ "name": name, "in": "header", "description": description, "schema": { "type": "string" } })
    });
    in_path
        .chain(
            route
                .params
                .iter()
                .filter(|it| it.is_published)
                .map(in_query),
        )
        .chain(in_headers)
        .collect()
}

fn in_query(param: &Param) -> Value {
    let schema = match param.form {
        Form::Text => json!({ "type": "string" }),
        Form::Flag => json!({ "type": "boolean" }),
        Form::Count(most) if most <= i32::MAX as u64 => {
            json!({ "type": "integer", "minimum": 0, "maximum": most })
        }
        Form::Count(_) => json!({ "type": "integer", "format": "int64", "minimum": 0 }),
        Form::Choice(choices) => json!({ "type": "string", "enum": choices }),
        Form::Time => json!({ "type": "string", "format": "date-time" }),
    };
    json!({ "name": param.name, "in": "query", "description": param.description, "schema": schema })
}
