//! How routes and controllers read and write objects: transactions, and the verbs that all kinds share.

mod changes;
mod edit;
mod handle;
mod key_locks;
mod list;
mod patch;
mod query;
mod selectable;
mod visibility;
mod wait;
mod watch;
mod watch_index;

pub use edit::{Applied, Edit, EditOptions};
pub use handle::Registry;
pub use list::Listing;
pub use patch::Patch;
pub use query::Query;
pub use visibility::{Filter, MakeFilter};
pub use wait::{Goal, Waited};
pub use watch::Watcher;
