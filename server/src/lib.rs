//! A service control plane for Open Service Brokers, in one binary.

pub mod document;
