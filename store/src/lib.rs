//! Revisioned keys with snapshots, transactions, indexes and watches, on sled or PostgreSQL.
//!
//! A backend only keeps the newest value of each key and makes a group of writes durable.
//! Everything else comes from `mvcc`, a bounded history of recent changes, so both backends
//! share one implementation of the guarantees.

mod backend;
pub mod backup;
mod committer;
pub mod crash;
pub mod durable;
mod entry;
mod error;
mod group;
mod index;
mod lease;
pub mod libpq;
mod memory_backend;
mod mvcc;
mod options;
pub mod postgres;
pub mod seal;
mod sled_backend;
mod snapshot;
mod store;
mod tally;
mod transaction;

pub use entry::{Change, Entry, Revision};
pub use error::{Error, Result};
pub use group::Committed;
pub use index::{Index, Term};
pub use lease::Lease;
pub use mvcc::Watch;
pub use options::{CommitStats, Location, Options, SledLimits};
pub use sled_backend::{Inspection, convert_from_format_1};
pub use snapshot::{Pages, Snapshot};
pub use store::Store;
pub use tally::{Counted, Tally};
pub use transaction::Transaction;
