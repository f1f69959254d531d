//! ServiceBindings: credentials for an instance, kept in a Secret and rotated.

mod controller;
pub mod credentials;
mod decide;
mod inputs;
mod issue;
mod observe;
pub mod own_secret;
pub mod record;
pub mod revoke;
mod rotate;
mod rules;
#[cfg(test)]
pub mod tests;
mod transform;
mod unbind;
mod variables;
