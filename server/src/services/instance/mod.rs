//! ServiceInstances: provisioned or adopted, updated, checked for drift, and deprovisioned.

mod controller;
mod decide;
mod inputs;
mod observe;
pub mod record;
mod rules;
mod status;
#[cfg(test)]
pub mod tests;
mod update;
