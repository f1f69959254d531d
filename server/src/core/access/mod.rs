//! Who is asking, and what that lets them do. Nothing here reads the store.

mod actor;
mod permission;

pub use actor::Actor;
pub use permission::{Permission, Readers};
