//! For each kind: its private record, and the index terms that lead to it.

pub mod binding;
pub mod blueprint;
pub mod catalog;
pub mod creation;
pub mod event;
pub mod instance;
pub mod operation;
pub mod orphan;
pub mod secret;
pub mod stack;
pub mod tenancy;

/// The small key spaces that most writes read, which the store holds whole in memory.
pub fn resident_prefixes() -> Vec<String> {
    [catalog::RESIDENT, tenancy::RESIDENT, &["m/"]]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .collect()
}
