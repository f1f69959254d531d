//! A service control plane for Open Service Brokers, in one binary.

pub mod access;
pub mod admission;
pub mod certificates;
pub mod cli;
pub mod clock;
pub mod console;
pub mod demo;
pub mod document;
pub mod error;
pub mod expression;
pub mod http;
pub mod ids;
pub mod metrics;
pub mod objects;
pub mod osb;
pub mod parameters;
pub mod reconcile;
pub mod registry;
pub mod schema;
pub mod serve;
mod signals;
pub mod stack;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod simulation;
