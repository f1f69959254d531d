//! A service control plane for Open Service Brokers, in one binary.

mod access;
mod admission;
mod certificates;
mod cli;
mod clock;
mod console;
mod demo;
mod document;
mod error;
mod expression;
mod http;
mod ids;
mod metrics;
mod objects;
mod osb;
mod parameters;
mod program;
mod reconcile;
mod registry;
mod schema;
mod serve;
mod signals;
mod stack;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod simulation;

pub use program::main;
