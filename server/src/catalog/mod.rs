//! Brokers, and the classes and plans that are kept in step with each one's catalog.

mod client;
mod fetch;
mod mirror;
mod naming;
pub mod record;
mod relist;
mod rules;
mod withdrawn;

pub use client::BrokerClient;
pub use relist::BrokerController;
pub use withdrawn::WithdrawnPlanController;
