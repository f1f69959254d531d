//! Indexes, as features declare them.

use sutler_store::{Entry, Term};

use super::codec::Codec;
use crate::support::error::Result;

#[derive(Clone, Copy)]
pub struct Index {
    pub name: &'static str,
    /// Raise it whenever the same stored object would get other terms.
    pub version: u32,
}

impl Index {
    pub const fn new(name: &'static str, version: u32) -> Self {
        Self { name, version }
    }

    /// A term with fewer parts finds every term that starts with those parts.
    pub fn term(self, parts: &[&str]) -> Term {
        Term::new(self.name, parts)
    }

    pub fn holds(self, term: &Term) -> bool {
        term.as_str().starts_with(self.term(&[]).as_str())
    }
}

/// Some of the keys that an index leads to, and how to build it from them.
pub struct IndexedKeys {
    pub index: Index,
    pub prefix: String,
    /// The terms of one stored entry, in this index and in any other.
    pub terms: fn(&Codec, &Entry) -> Result<Vec<Term>>,
}
