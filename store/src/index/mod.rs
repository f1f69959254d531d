//! Index entries are ordinary keys with no value: `i/{index}/{part}/{part}/|{owner}`.
//! So they commit with their owner, and a lookup is a precondition like any other scan.

mod build;

use std::{collections::HashSet, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

pub(crate) use self::build::DEFINITIONS_KEY;
pub use self::build::Index;
use crate::entry::Entry;

const PREFIX: &str = "i/";
/// Longer parts are stored as their hash, which keeps keys within what PostgreSQL can index.
const LONGEST_PART: usize = 256;

/// A value in an index. A term with fewer parts finds every term that starts with those parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(String);

impl Term {
    pub fn new(index: &'static str, parts: &[&str]) -> Self {
        let mut text = String::with_capacity(128);
        text.extend([PREFIX, index, "/"]);
        for part in parts {
            let start = text.len();
            for character in part.chars() {
                match character {
                    '%' => text.push_str("%25"),
                    '/' => text.push_str("%2F"),
                    '|' => text.push_str("%7C"),
                    other => text.push(other),
                }
            }
            if text.len() - start > LONGEST_PART {
                text.truncate(start);
                text.push_str("%#");
                URL_SAFE_NO_PAD.encode_string(Sha256::digest(part), &mut text);
            }
            text.push('/');
        }
        Self(text)
    }

    /// The key prefix of this term's entries, as `Error::Conflict` names it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of its index.
    pub fn index(&self) -> &str {
        name_in(&self.0)
    }

    pub(crate) fn key_for(&self, owner: &str) -> Arc<str> {
        [&self.0, "|", owner].concat().into()
    }
}

/// Whether a build of the indexes would make this key again.
pub(crate) fn is_derived(key: &str) -> bool {
    key.starts_with(PREFIX) || key == DEFINITIONS_KEY || key == build::PROGRESS_KEY
}

fn name_in(key: &str) -> &str {
    key.split('/').nth(1).unwrap_or_default()
}

/// Gathers distinct owners, since a short term can find one owner under several longer ones.
pub(crate) struct Owners {
    pub found: Vec<String>,
    seen: HashSet<String>,
    limit: usize,
}

impl Owners {
    pub fn up_to(limit: usize) -> Self {
        Self {
            found: Vec::new(),
            seen: HashSet::new(),
            limit,
        }
    }

    pub fn missing(&self) -> usize {
        self.limit - self.found.len()
    }

    pub fn extend(&mut self, entries: &[Entry]) {
        for (_, owner) in entries.iter().filter_map(|entry| entry.key.split_once('|')) {
            if self.missing() > 0 && self.seen.insert(owner.to_owned()) {
                self.found.push(owner.to_owned());
            }
        }
    }
}
