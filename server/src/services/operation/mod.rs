//! The one operation engine for instances, bindings and Orphans.
//!
//! All but `executor` is pure. A kind says how its record moves ([`Managed`]); `evaluation` puts one replayable
//! decision together from that; the executor saves the result and only then makes the call.

pub mod adoption;
pub mod attempts;
pub mod context;
pub mod creation;
pub mod engine;
pub mod evaluation;
mod executor;
#[cfg(test)]
pub mod harness;
mod managed;
mod preview;
pub mod record;
pub mod report;
pub mod routes;
pub mod rules;
#[cfg(test)]
mod tests;
pub mod triggers;

pub use executor::Executor;
pub use managed::{Exchange, Managed};
pub use preview::stall_to_come;
