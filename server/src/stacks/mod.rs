//! Blueprints, and the Stacks that run their plans.

pub mod blueprint;
pub mod engine;
pub mod record;
pub mod routes;
mod rules;
