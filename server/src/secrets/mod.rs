//! Secrets: named values that are stored sealed.

pub mod record;
mod rules;

pub use record::SecretValues;
