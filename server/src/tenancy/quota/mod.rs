//! Quotas: limits on the instances in some namespaces.

pub mod admission;
pub mod controller;
pub mod footprint;
