//! A service control plane for Open Service Brokers, in one binary.

pub mod demo;
pub mod document;
