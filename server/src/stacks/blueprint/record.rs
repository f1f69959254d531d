//! How a Blueprint is kept, and how its Stacks are found.

use sutler_api::Blueprint;
use sutler_store::Term;

use crate::{
    core::objects::{Index, Persist},
    support::document::Size,
};

pub const BLUEPRINT_USERS: Index = Index::new("blueprint-users", 1);

impl Persist for Blueprint {
    type Record = ();
    const HOT: bool = true;
    /// Each of its steps is a map, and only admins write it.
    const LIMIT: Size = Size::BODY;
}

/// Leads to the Stacks that run this Blueprint.
pub fn users(blueprint: &str) -> Term {
    BLUEPRINT_USERS.term(&[blueprint])
}
