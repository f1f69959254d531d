//! The store's failures, told apart by what the caller should do next.

use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was written. Run the transaction again.
    #[error("another write changed {on} first")]
    Conflict {
        /// The key or prefix that the transaction read.
        on: Arc<str>,
    },
    #[error("that revision is older than the history that the store keeps")]
    TooOld,
    #[error("that revision is newer than the store's")]
    TooNew,
    #[error("the store is out of space: {0}")]
    Full(String),
    /// Nothing was written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the write may or may not have been stored: {0}")]
    OutcomeUnknown(String),
    #[error("this replica no longer holds the reconciler lease")]
    Fenced,
    #[error("stored data is damaged: {0}")]
    Corrupt(String),
    /// Names the store or backup.
    #[error(
        "{0} was sealed with another key; give the key file that it was made with as --key-file or --old-key-file"
    )]
    WrongKey(String),
    /// Why a store, key or backup cannot be used, in words for the operator.
    #[error("{0}")]
    Open(String),
}

impl Error {
    /// The words of a failure, for reporting it as another kind.
    pub(crate) fn cause(self) -> String {
        match self {
            Self::Full(cause) | Self::Unavailable(cause) => cause,
            other => other.to_string(),
        }
    }

    pub(crate) fn closed() -> Self {
        Self::Unavailable("it has been closed".into())
    }
}
