//! The one error type. It says what went wrong; `http` alone decides how that looks on the wire.

use std::fmt;

use sutler_api::{Cause, CauseReason, Faults, KindInfo, ObjectKey};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The ways in which a request is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    AlreadyExists,
    Conflict,
    TooLarge,
    UnsupportedMediaType,
    Invalid,
    /// The write stands, but the object then stopped for a person to act.
    Stalled,
    TooManyRequests,
    /// Another server that the request needs does not answer.
    Unavailable,
}

/// A refusal, in words for the caller.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub how: Refused,
    pub message: String,
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Refusal>),
    #[error(transparent)]
    Store(#[from] sutler_store::Error),
    /// A fault of ours, not of the request.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn refused(how: Refused, message: impl Into<String>) -> Self {
        Self::Refused(Box::new(Refusal {
            how,
            message: message.into(),
            causes: Vec::new(),
        }))
    }

    /// A refusal with one cause. `field` is empty when the cause is the whole request.
    pub fn because(
        how: Refused,
        field: &str,
        reason: CauseReason,
        message: impl Into<String>,
    ) -> Self {
        Self::with_causes(how, vec![Cause::new(field, reason, message)])
    }

    pub fn with_causes(how: Refused, causes: Vec<Cause>) -> Self {
        let sentence = |cause: &Cause| match cause.field.as_str() {
            "" => cause.message.clone(),
            field => format!("{field}: {}", cause.message),
        };
        let message = causes.iter().map(sentence).collect::<Vec<_>>().join("; ");
        Self::Refused(Box::new(Refusal {
            how,
            message,
            causes,
        }))
    }

    pub fn invalid(faults: Faults) -> Self {
        Self::with_causes(Refused::Invalid, faults.into_causes())
    }

    /// The request conflicts with the present state.
    pub fn conflict(field: &str, reason: CauseReason, message: impl Into<String>) -> Self {
        Self::because(Refused::Conflict, field, reason, message)
    }

    pub fn forbidden(field: &str, message: impl Into<String>) -> Self {
        Self::because(Refused::Forbidden, field, CauseReason::Forbidden, message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::because(Refused::TooLarge, "", CauseReason::LimitExceeded, message)
    }

    pub fn not_found(kind: &KindInfo, key: &ObjectKey) -> Self {
        Self::refused(
            Refused::NotFound,
            format!("{} \"{key}\" not found", kind.kind),
        )
    }

    pub fn internal(fault: impl fmt::Display) -> Self {
        Self::Internal(fault.to_string())
    }

    /// How the request was refused, unless the fault lies with the server or its store.
    pub fn refusal(&self) -> Option<Refused> {
        match self {
            Self::Refused(refusal) => Some(refusal.how),
            Self::Store(_) | Self::Internal(_) => None,
        }
    }
}

/// Turns gathered faults into a 422, if there are any.
pub fn refuse_faults(faults: Faults) -> Result<()> {
    if faults.is_empty() {
        Ok(())
    } else {
        Err(Error::invalid(faults))
    }
}
