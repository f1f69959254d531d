//! Who may do what, and how much: Accounts, tokens, Policies, Quotas and usage.

pub mod accounting;
pub mod policy;
pub mod quota;
pub mod record;
mod rules;
pub mod session;
pub mod tokens;
pub mod usage;
