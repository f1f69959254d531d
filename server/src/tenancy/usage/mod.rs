//! Usage: how long each instance was on each plan, and what that cost.

pub mod prices;
pub mod records;
mod report;
pub mod routes;
