//! The layers: one family of rules each, the same for every kind.

mod authorize;
mod defaults;
mod family;
mod policy;
mod quota;
mod references;
mod validate;

pub(super) use authorize::Authorize;
pub(super) use defaults::Defaults;
pub(super) use family::Family;
pub(super) use policy::{Policies, RULE_VARIABLES, apply_policy_defaults};
pub(super) use quota::Quotas;
pub(super) use references::References;
pub(super) use validate::Validate;
