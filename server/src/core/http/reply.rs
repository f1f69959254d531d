//! Replies. This is the one place where an error becomes HTTP.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use serde::Serialize;
use sutler_api::{Status, StatusDetails};

use crate::support::error::{Error, Refused, Result};

pub const JSON: &str = "application/json";
const LONGEST_WARNING: usize = 512;
const MOST_WARNINGS: usize = 16;

pub fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Result<Response> {
    Ok(typed(
        status,
        JSON,
        serde_json::to_vec(value).map_err(Error::internal)?,
    ))
}

/// Adds `Warning` headers in the form that Kubernetes clients print.
pub fn with_warnings(mut response: Response, warnings: &[String]) -> Response {
    for warning in warnings.iter().take(MOST_WARNINGS) {
        let printable = |letter: char| {
            if letter == ' ' || letter.is_ascii_graphic() {
                letter
            } else {
                '?'
            }
        };
        let text: String = warning
            .chars()
            .take(LONGEST_WARNING)
            .map(printable)
            .collect();
        let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::try_from(format!("299 - \"{quoted}\"")) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
    response
}

pub fn status_of(error: &Error) -> Status {
    let (code, reason) = code_and_reason(error);
    let (message, causes) = match error {
        Error::Refused(refusal) => (refusal.message.clone(), refusal.causes.clone()),
        _ if code == StatusCode::GONE => (
            format!("{error}; list again, and watch from the list's resourceVersion"),
            Vec::new(),
        ),
        _ => (error.to_string(), Vec::new()),
    };
    Status {
        kind: "Status".to_owned(),
        api_version: "v1".to_owned(),
        status: "Failure".to_owned(),
        code: code.as_u16(),
        reason: reason.to_owned(),
        message,
        details: StatusDetails {
            causes,
            ..StatusDetails::default()
        },
    }
}

pub fn error_response(error: &Error) -> Response {
    status_response(&status_of(error))
}

pub fn status_response(status: &Status) -> Response {
    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = typed(code, JSON, serde_json::to_vec(status).unwrap_or_default());
    let extra = match code {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    response
        .headers_mut()
        .extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn code_and_reason(error: &Error) -> (StatusCode, &'static str) {
    use sutler_store::Error as Store;
    match error {
        Error::Refused(refusal) => match refusal.how {
            Refused::BadRequest => (StatusCode::BAD_REQUEST, "BadRequest"),
            Refused::Unauthorized => (StatusCode::UNAUTHORIZED, "Unauthorized"),
            Refused::Forbidden => (StatusCode::FORBIDDEN, "Forbidden"),
            Refused::NotFound => (StatusCode::NOT_FOUND, "NotFound"),
            Refused::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed"),
            Refused::Timeout => (StatusCode::REQUEST_TIMEOUT, "Timeout"),
            Refused::AlreadyExists => (StatusCode::CONFLICT, "AlreadyExists"),
            Refused::Conflict => (StatusCode::CONFLICT, "Conflict"),
            Refused::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
            Refused::UnsupportedMediaType => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType")
            }
            Refused::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, "Invalid"),
            Refused::Stalled => (StatusCode::FAILED_DEPENDENCY, "Stalled"),
            Refused::TooManyRequests => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            Refused::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"),
        },
        Error::Store(Store::TooOld | Store::TooNew) => (StatusCode::GONE, "Expired"),
        Error::Store(Store::Full(_)) => (StatusCode::INSUFFICIENT_STORAGE, "InsufficientStorage"),
        Error::Store(Store::OutcomeUnknown(_)) => {
            (StatusCode::SERVICE_UNAVAILABLE, "OutcomeUnknown")
        }
        Error::Store(Store::Unavailable(_) | Store::Conflict { .. } | Store::Fenced) => {
            (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable")
        }
        Error::Store(Store::Corrupt(_) | Store::Open(_) | Store::WrongKey(_))
        | Error::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
    }
}
