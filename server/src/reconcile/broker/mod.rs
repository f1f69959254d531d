//! Keeps each Broker's classes and plans in step with its catalog.

mod fetch;
mod mirror;
mod naming;
mod relist;
mod withdrawn;

pub(super) use relist::BrokerController;
pub(super) use withdrawn::WithdrawnPlanController;
