//! What a layer is made from.

use crate::{
    core::admission::{kind_rules::Rules, write::Write},
    support::error::{Error, Refused, Result},
};

/// One step of admission.
pub trait Step: Clone + Send + 'static {
    /// Amends the write, adds to its faults, or refuses it.
    fn check<K: Rules>(write: &mut Write<K>) -> impl Future<Output = Result<()>> + Send;
}

/// Drops a conflict that was found in a faulty request: its faults are what the caller must fix first.
pub(super) fn unless_faulty<K: Rules>(write: &Write<K>, result: Result<()>) -> Result<()> {
    let is_conflict = |error: &Error| error.refusal() == Some(Refused::Conflict);
    match result {
        Err(error) if is_conflict(&error) && !write.faults.is_empty() => Ok(()),
        result => result,
    }
}
