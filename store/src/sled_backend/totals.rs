//! What each commit records of the whole store, so that a hole anywhere in it shows.

use std::io;

use bytes::BufMut;

use super::frame::Reader;
use crate::entry::{Change, Entry, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Totals {
    pub revision: Revision,
    pub keys: u64,
    /// The sum of a hash of each key with its revision. Checksums guard the values.
    digest: u64,
}

impl Totals {
    pub fn empty_at(revision: Revision) -> Self {
        Self {
            revision,
            keys: 0,
            digest: 0,
        }
    }

    pub fn count(&mut self, entry: &Entry) {
        self.add(&entry.key, entry.revision);
    }

    pub fn apply(&mut self, change: &Change) {
        self.revision = change.revision;
        if change.value.is_some() {
            self.add(&change.key, change.revision);
        }
        if let Some(previous) = &change.previous {
            self.keys = self.keys.wrapping_sub(1);
            self.digest = (self.digest).wrapping_sub(hash(&previous.key, previous.revision));
        }
    }

    fn add(&mut self, key: &str, revision: Revision) {
        self.keys = self.keys.wrapping_add(1);
        self.digest = self.digest.wrapping_add(hash(key, revision));
    }

    pub fn write_to(self, out: &mut Vec<u8>) {
        for number in [self.revision, self.keys, self.digest] {
            out.put_u64(number);
        }
    }

    pub fn read(reader: &mut Reader) -> io::Result<Self> {
        Ok(Self {
            revision: reader.u64()?,
            keys: reader.u64()?,
            digest: reader.u64()?,
        })
    }
}

/// Part of the format, so it uses no hasher that a new Rust could change.
fn hash(key: &str, revision: Revision) -> u64 {
    let mix = |number: u64| {
        let product = u128::from(number) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    mix(mix(mix(revision)) ^ u64::from(crc32fast::hash(key.as_bytes())))
}
