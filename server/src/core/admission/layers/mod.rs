//! The layers: one family of rules each, the same for every kind.

mod authorize;
mod defaults;
mod references;
mod step;
mod validate;

pub(super) use authorize::Authorize;
pub(super) use defaults::Defaults;
pub(super) use references::References;
pub use step::Family;
pub(super) use validate::Validate;
