//! The layers: one step of admission each, the same for every kind.

mod authorize;
mod defaults;
mod policy;
mod references;
mod step;
mod validate;

pub(super) use authorize::Authorize;
pub(super) use defaults::Defaults;
pub(super) use policy::PolicyHooks;
pub(super) use references::References;
pub(super) use step::Step;
pub(super) use validate::Validate;
