//! How an operation reads in status: what is being waited for, the broker's words, and when the next attempt is.

use sutler_api::{CleanupStatus, CurrentOperation, LifecycleReason, Timestamp};

use super::record::{Action, Operation, Phase};
use crate::core::controller::StatusSummary;

const ATTEMPTS_BEFORE_ADVICE: u32 = 3;

pub fn type_of(operation: &Operation) -> &'static str {
    match (operation.action, operation.target.is_binding()) {
        (Action::Create, false) => "Provision",
        (Action::Create, true) => "Bind",
        (Action::Update, _) => "Update",
        (Action::Delete, false) => "Deprovision",
        (Action::Delete, true) => "Unbind",
    }
}

pub fn doing(operation: &Operation) -> LifecycleReason {
    match (operation.action, operation.target.is_binding()) {
        (Action::Create, false) => LifecycleReason::Provisioning,
        (Action::Create, true) => LifecycleReason::Binding,
        (Action::Update, _) => LifecycleReason::Updating,
        (Action::Delete, false) => LifecycleReason::Deprovisioning,
        (Action::Delete, true) => LifecycleReason::Unbinding,
    }
}

/// Not ready, and working on `operation`.
pub fn working_on(operation: &Operation) -> StatusSummary {
    StatusSummary::reconciling(false, doing(operation), progress_of(operation))
}

pub fn progress_of(operation: &Operation) -> String {
    let broker = &operation.target.broker;
    let mut message = match operation.phase {
        Phase::Due(at) => format!(
            "attempt {} is due at {:.0}",
            operation.attempts.saturating_add(1),
            at
        ),
        Phase::Sent => format!("waiting for broker {broker} to answer"),
        Phase::Polling(_) | Phase::PollingAfterConflict(_) => {
            format!("broker {broker} is working on it")
        }
        Phase::AwaitingCreate(_) => {
            format!("broker {broker} must finish the create before it takes the DELETE")
        }
        Phase::Fetching(_) | Phase::RefetchingCredentials(_) => {
            format!("fetching the credentials from broker {broker}")
        }
        Phase::CheckingInstance | Phase::CheckingBroker | Phase::CheckingAbsence => {
            format!("asking broker {broker} whether it still has it")
        }
    };
    if let Some(progress) = &operation.progress {
        message = format!("{message}: {progress}");
    }
    if let Some(failure) = &operation.failure {
        message = format!("{message}; last time, {failure}");
    }
    message
}

/// The end of the message about an object's DELETE, once that keeps failing.
pub fn way_out(deletion: &Operation) -> &'static str {
    if deletion.attempts > ATTEMPTS_BEFORE_ADVICE {
        "; if the broker cannot be mended, an admin can force the deletion, which leaves an Orphan"
    } else {
        ""
    }
}

/// `message`, and what the broker said when the operation succeeded.
pub fn with_last_message(message: String, last_message: Option<&str>) -> String {
    match last_message {
        Some(words) => format!("{message}; it says: {words}"),
        None => message,
    }
}

pub fn current_operation(operation: &Operation) -> CurrentOperation {
    CurrentOperation {
        type_: type_of(operation).to_owned(),
        generation: operation.origin.generation,
        started_at: Some(in_milliseconds(operation.started_at)),
        description: operation
            .progress
            .clone()
            .or_else(|| operation.failure.clone())
            .unwrap_or_default(),
        attempts: operation.attempts,
        next_attempt_at: due_at(operation),
    }
}

pub fn due_at(operation: &Operation) -> Option<Timestamp> {
    match operation.phase {
        Phase::Due(at) => Some(in_milliseconds(at)),
        _ => None,
    }
}

pub fn cleanup_status(is_owed: bool, is_done: bool) -> CleanupStatus {
    match (is_owed, is_done) {
        (true, _) => CleanupStatus::Required,
        (false, true) => CleanupStatus::Succeeded,
        (false, false) => CleanupStatus::NotRequired,
    }
}

/// Many clients cannot parse nanoseconds.
fn in_milliseconds(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}
