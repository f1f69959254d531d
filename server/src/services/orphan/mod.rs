//! Orphans: what is still to be deleted at a broker after its object has gone.

mod controller;
pub mod record;
pub mod rules;
