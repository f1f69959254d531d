//! Stacks of generated Blueprints: their user, the server that their `http` tasks call, and their checks.

mod blueprint;
mod changes;
pub mod hooks;
mod status;
mod user;

pub use self::{
    changes::{StackHistory, check_change},
    status::{check_arrival, check_settled, unhealthy, unsettled},
    user::StackUser,
};
