//! The door to the objects for routes and reconcilers: transactions, and the verbs that all kinds share.

mod handle;
mod turns;

pub use handle::Registry;
