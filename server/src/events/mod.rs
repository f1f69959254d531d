//! Events: what happened to an object, kept for a week.

pub mod core_v1;
pub mod expiry;
mod record;
mod recorder;
