//! The demo broker: on its own, inside the server, and under the manifests in `examples/`.

mod alone;
mod examples;
mod inside;
pub mod user;
