//! The features that the server is made of.

use crate::{catalog, tenancy};

/// The small key spaces that most writes read, which the store holds whole in memory.
pub fn resident_prefixes() -> Vec<String> {
    [
        catalog::record::RESIDENT,
        tenancy::record::RESIDENT,
        &["m/"],
    ]
    .concat()
    .into_iter()
    .map(str::to_owned)
    .collect()
}
