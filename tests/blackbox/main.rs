//! The real binary, driven from outside over real sockets.

mod demo;
mod lifecycle;
pub mod support;

mod cli;
mod healthcheck;
mod kubectl;
mod openapi;
mod stacks;
mod api;
mod serve;
mod tenancy;
