//! The one operation engine for instances, bindings and Orphans.
//!
//! All but `executor` is pure. A kind says how its record moves ([`Managed`]); `thought` puts one replayable
//! decision together from that; the executor saves the result and only then makes the call.

pub mod adoption;
pub mod creation;
pub mod engine;
mod executor;
mod managed;
mod preview;
pub mod report;
#[cfg(test)]
pub mod rig;
#[cfg(test)]
mod tests;
mod thought;
pub mod turn;
pub mod wakes;

pub use executor::Executor;
pub use managed::{Exchange, Managed};
pub use preview::calls_to_come;
