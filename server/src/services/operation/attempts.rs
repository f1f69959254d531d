//! The attempts to make one instance or binding exist, each under an id of its own.
//!
//! At most one id is in play: the next is not tried until the broker has confirmed that the last is gone.

use serde::{Deserialize, Serialize};
use sutler_api::Timestamp;

use super::record::{Failure, Operation};
use crate::osb::Target;

/// `T` is what its owner must remember of the request in order to use the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Creation<T> {
    #[default]
    NotStarted,
    Running(Box<Attempt<T>>),
    /// Deleting what an attempt may have left.
    CleaningUp(Box<Operation>, AfterCleanup),
    /// The last id is clean, and another is to be tried.
    Retrying(FailedAttempts),
    /// Given up, with nothing left at the broker under this id.
    Stalled {
        #[serde(rename = "setback")]
        failure: Failure,
        target: Target,
    },
    /// Given up on a malformed 200. The id may exist, and only its owner's wish deletes it.
    StalledInDoubt(Box<Attempt<T>>, Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt<T> {
    pub operation: Operation,
    pub wanted: T,
    /// How many ids before this one ended in an unknown outcome.
    pub lost_ids: u32,
}

/// What follows a clean-up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AfterCleanup {
    /// An edit replaced the attempt.
    StartOver,
    Retry(FailedAttempts),
    Stall(Failure),
}

/// The attempts so far whose outcome was unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedAttempts {
    pub count: u32,
    pub last: Failure,
    /// The end of the `Retry-After` that came with the last of them.
    pub not_before: Option<Timestamp>,
}

impl<T> Creation<T> {
    pub fn attempt(&self) -> Option<&Attempt<T>> {
        match self {
            Self::Running(attempt) | Self::StalledInDoubt(attempt, _) => Some(attempt),
            _ => None,
        }
    }

    /// The create or the clean-up of the id in play.
    pub fn operation(&self) -> Option<&Operation> {
        match self {
            Self::CleaningUp(operation, _) => Some(operation),
            _ => self.attempt().map(|attempt| &attempt.operation),
        }
    }

    /// The operation that the server is working on.
    pub fn active(&self) -> Option<&Operation> {
        self.operation()
            .filter(|_| !matches!(self, Self::StalledInDoubt(..)))
    }

    pub fn active_mut(&mut self) -> Option<&mut Operation> {
        match self {
            Self::Running(attempt) => Some(&mut attempt.operation),
            Self::CleaningUp(operation, _) => Some(operation),
            _ => None,
        }
    }

    /// Why it was given up, if it was.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Stalled { failure, .. } | Self::StalledInDoubt(_, failure) => Some(failure),
            _ => None,
        }
    }

    /// The id in play, or the one that was given up on.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Stalled { target, .. } => Some(target.id()),
            _ => self.operation().map(|operation| operation.target.id()),
        }
    }

    pub fn owes_delete(&self) -> bool {
        self.operation().is_some_and(Operation::owes_delete)
    }
}
