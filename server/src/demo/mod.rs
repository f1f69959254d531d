//! A small broker that provisions something real: key-value buckets, served over HTTP.
//!
//! It shares no code with the control plane and meets it only over HTTP, so it is exercised just
//! as anyone else's broker would be.

mod broker;
mod bucket;
mod bucket_api;
mod catalog;
mod disk;
mod embedded;
mod example;
mod platform_api;
mod refusal;
mod routes;
mod standalone;

pub use embedded::Embedded;
pub use standalone::{Args, run};
