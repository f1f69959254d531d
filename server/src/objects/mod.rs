//! Objects in the store: their keys, their stored form, their indexes and their saved revisions.
//!
//! This layer keeps what it is given. Whether a write is allowed is for `admission` to say.

mod codec;
pub mod footprint;
pub mod keys;
pub mod kinds;
mod memo;
mod persist;
pub mod revisions;
pub mod tokens;
mod txn;
pub mod usage;

pub use codec::{Codec, PublicJson};
pub use keys::ObjectRef;
pub use persist::{Authors, Persist, Stored};
pub use txn::Txn;
