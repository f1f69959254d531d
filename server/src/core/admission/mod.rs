//! Admission: the one way in for every write, from HTTP, a reconciler or a Stack.
//!
//! A `Writer` turns a verb into a `Write` and sends it down the layers, which end by staging it in the
//! caller's transaction. What a rule read is a precondition of that transaction, so no rule can race.

mod chain;
mod hooks;
mod kind_rules;
mod layers;
mod logging;
pub mod spec_fields;
mod stage;
mod submitted;
mod write;
mod writer;

pub use hooks::{AnyWrite, Hook, Stage};
pub use kind_rules::Rules;
pub use spec_fields::{SpecField, SpecFields};
pub use submitted::{Submitted, too_deep};
pub use write::{DeleteOptions, DeletionCause, Effect, Outcome, Verb, Write};
pub use writer::Writer;
