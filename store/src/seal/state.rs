//! A store's own record of the keys that its values are sealed with.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    entry::Entry,
    error::{Error, Result},
};

/// Keys, by their fingerprints. A store has this record from its first change of key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyState {
    /// The key that every write seals with.
    pub sealing: String,
    /// Earlier keys that some value may still need.
    pub old: Vec<String>,
}

impl KeyState {
    pub const KEY: &str = "m/sealing";

    /// From the entry of [`Self::KEY`]. A store with none has only ever had the key `first`.
    pub fn of(entry: Option<&Entry>, first: &str) -> Result<Self> {
        let unchanged = || Self {
            sealing: first.to_owned(),
            old: Vec::new(),
        };
        entry.map_or_else(|| Ok(unchanged()), Self::parse)
    }

    pub(super) fn parse(entry: &Entry) -> Result<Self> {
        serde_json::from_slice(&entry.value)
            .map_err(|error| Error::Corrupt(format!("{} cannot be read: {error}", Self::KEY)))
    }

    pub fn to_value(&self) -> Bytes {
        serde_json::to_vec(self).expect("strings are JSON").into()
    }

    /// Every key that it takes to open the store.
    pub fn needed(&self) -> impl Iterator<Item = &str> {
        [&self.sealing]
            .into_iter()
            .chain(&self.old)
            .map(String::as_str)
    }

    /// The state once `new` has taken over.
    pub fn changed_to(&self, new: &str) -> Self {
        let old = self.needed().filter(|key| *key != new);
        Self {
            sealing: new.to_owned(),
            old: old.map(str::to_owned).collect(),
        }
    }
}
