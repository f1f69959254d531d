//! The machinery that all kinds share: storage, admission, the HTTP API and the controller runtime.

pub mod access;
pub mod admission;
pub mod audit;
pub mod controller;
pub mod feature;
pub mod http;
pub mod objects;
pub mod registry;
pub mod share;
