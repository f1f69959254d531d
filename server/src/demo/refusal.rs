//! The demo broker's errors, in the form that Open Service Broker gives them.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("this binding has the role reader; bind with the role writer to change the bucket")]
    ReadOnly,
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("it exists already, with another plan or other parameters")]
    Conflict,
    #[error("it is gone")]
    Gone,
    #[error("send the header X-Broker-API-Version: 2.17")]
    WrongVersion,
    #[error("the plan large works in the background; add accepts_incomplete=true")]
    AsyncRequired,
    #[error("the bucket is being worked on; try again in a moment")]
    Busy,
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Full(String),
    #[error("the demo broker cannot use its directory: {0}")]
    Disk(#[from] std::io::Error),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, error) = match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, "Invalid"),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, "Unauthorized"),
            Self::ReadOnly => (StatusCode::FORBIDDEN, "ReadOnly"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "NotFound"),
            Self::Conflict => (StatusCode::CONFLICT, "Conflict"),
            Self::Gone => (StatusCode::GONE, "Gone"),
            Self::WrongVersion => (StatusCode::PRECONDITION_FAILED, "WrongVersion"),
            Self::AsyncRequired => (StatusCode::UNPROCESSABLE_ENTITY, "AsyncRequired"),
            Self::Busy => (StatusCode::UNPROCESSABLE_ENTITY, "ConcurrencyError"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "TooLarge"),
            Self::Full(_) => (StatusCode::INSUFFICIENT_STORAGE, "Full"),
            Self::Disk(_) => (StatusCode::INTERNAL_SERVER_ERROR, "Disk"),
        };
        (
            status,
            Json(json!({"error": error, "description": self.to_string()})),
        )
            .into_response()
    }
}
