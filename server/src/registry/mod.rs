//! The door to the objects for routes and reconcilers: transactions, and the verbs that all kinds share.

mod edit;
mod handle;
mod list;
mod patch;
mod query;
mod session;
mod turns;
mod usage;
mod wait;
mod watch;

pub use edit::{Applied, Edit, EditOptions};
pub use handle::Registry;
pub use list::Listing;
pub use patch::Patch;
pub use query::Query;
pub use session::{Authenticator, Session};
pub use wait::{Goal, Waited};
pub use watch::Watcher;
