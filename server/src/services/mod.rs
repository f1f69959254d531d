//! ServiceInstances, ServiceBindings and Orphans, and the operation engine that they share.

pub mod binding;
pub mod instance;
pub mod operation;
pub mod orphan;
pub mod parameters;
