//! A block holds every entry of one range of keys, compressed together. It is sled's unit of work.
//!
//! sled spends memory on each value and rewrites up to 16 at a time, so it is given few and small ones.
//! A block is stored as one or more *parts*, each a frame of: the block's serial number (8 bytes), the part's
//! number (4), the count of parts (4), and a piece of the payload. The payload is the range's start and end
//! (fields), the length of the entries (4), and the entries in LZ4, each a key (field), a revision (8) and a
//! value (field). So a block can be found and understood without sled.

use std::{borrow::Borrow, collections::BTreeMap, io, sync::Arc};

use bytes::{BufMut, Bytes};

use super::{
    dictionary::DICTIONARY,
    frame::{Marker, Reader, incomplete, put_field},
};
use crate::entry::Entry;

/// Where the last block ends. UTF-8 never holds this byte.
pub(super) const END: &[u8] = b"\xFE";
/// Keeps a node under 128 KiB, past which sled would move it to a file of its own.
pub(super) const PART_BYTES: usize = 7 << 10;
/// The usual weight of a block. One is split once it is half as heavy again.
const USUAL_WEIGHT: usize = 6 << 10;
/// What an entry weighs at least, so that a change to one of many tiny entries rewrites few others.
const LEAST_WEIGHT: usize = USUAL_WEIGHT / 24;
/// A longer value gets a block of its own, so that it is not read and written with its neighbours.
const LARGE_VALUE: usize = 16 << 10;

/// A key that can be looked up by bytes, since a block's bounds need not be text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub Arc<str>);

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// The newest state of some keys. `None` is a deletion.
pub(super) type Changes = BTreeMap<Key, Option<Entry>>;

pub(super) struct Block {
    pub start: Vec<u8>,
    /// The first key after the range.
    pub end: Vec<u8>,
    pub entries: Vec<Entry>,
}

/// Which part of which block a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    /// Higher for a block that was written later.
    pub serial: u64,
    pub number: u32,
    pub count: u32,
}

impl Part {
    /// Also gives its piece of the payload.
    pub fn read(body: &[u8]) -> io::Result<(Self, &[u8])> {
        let mut reader = Reader(body);
        let part = Self {
            serial: reader.u64()?,
            number: reader.u32()?,
            count: reader.u32()?,
        };
        Ok((part, reader.0))
    }
}

impl Block {
    pub fn empty(start: &[u8], end: &[u8]) -> Self {
        Self {
            start: start.to_vec(),
            end: end.to_vec(),
            entries: Vec::new(),
        }
    }

    /// The start and the end, from the first piece of a payload.
    pub fn bounds<'a>(reader: &mut Reader<'a>) -> io::Result<(&'a [u8], &'a [u8])> {
        Ok((reader.field()?, reader.field()?))
    }

    pub fn decode(payload: &[u8]) -> io::Result<Self> {
        let mut reader = Reader(payload);
        let (start, end) = Self::bounds(&mut reader)?;
        let length = reader.u32()? as usize;
        let plain = lz4_flex::block::decompress_with_dict(reader.0, length, DICTIONARY);
        let plain = Bytes::from(plain.map_err(|_| incomplete())?);
        let (mut block, mut reader) = (Self::empty(start, end), Reader(&plain));
        while !reader.0.is_empty() {
            block.entries.push(Entry {
                key: reader.text()?.into(),
                revision: reader.u64()?,
                value: plain.slice_ref(reader.field()?),
            });
        }
        Ok(block)
    }

    /// The frames of its parts, in order.
    pub fn encode(&self, marker: Marker, serial: u64) -> Vec<Vec<u8>> {
        let mut plain = Vec::with_capacity(self.entries.iter().map(Entry::weight).sum());
        for entry in &self.entries {
            put_field(&mut plain, entry.key.as_bytes());
            plain.put_u64(entry.revision);
            put_field(&mut plain, &entry.value);
        }
        let mut payload = Vec::new();
        put_field(&mut payload, &self.start);
        put_field(&mut payload, &self.end);
        payload.put_u32(plain.len() as u32);
        payload.put_slice(&lz4_flex::block::compress_with_dict(&plain, DICTIONARY));
        let count = payload.len().div_ceil(PART_BYTES) as u32;
        let part = |(piece, number): (&[u8], u32)| {
            marker.frame(16 + piece.len(), |body| {
                body.put_u64(serial);
                body.put_u32(number);
                body.put_u32(count);
                body.put_slice(piece);
            })
        };
        payload.chunks(PART_BYTES).zip(0..).map(part).collect()
    }

    fn weight(&self) -> usize {
        self.entries.iter().map(weight).sum()
    }

    /// Whether it is worth joining to the next block.
    pub fn is_small(&self) -> bool {
        self.weight() < USUAL_WEIGHT / 4
    }

    pub fn holds_large_value(&self) -> bool {
        self.entries.iter().any(is_large)
    }

    pub fn get(&self, key: &str) -> Option<Entry> {
        let at = self.entries.binary_search_by(|it| (*it.key).cmp(key));
        let mut entry = self.entries[at.ok()?].clone();
        // The entry may be cached for long, and must not hold on to its whole block.
        if self.entries.len() > 1 {
            entry.value = Bytes::copy_from_slice(&entry.value);
        }
        Some(entry)
    }

    pub fn between(&self, from: &[u8], to: &[u8]) -> &[Entry] {
        let before = |bound| (self.entries).partition_point(|it| it.key.as_bytes() < bound);
        &self.entries[before(from)..before(to)]
    }

    /// Blocks of the usual size that cover the same range.
    pub fn split(self) -> Vec<Self> {
        let total = self.weight();
        let full = total.div_ceil(((total + USUAL_WEIGHT / 2) / USUAL_WEIGHT).max(1));
        let (mut blocks, mut taken) = (Vec::new(), 0);
        let mut current = Self::empty(&self.start, &self.end);
        for entry in self.entries {
            if let Some(last) = current.entries.last()
                && (taken >= full || is_large(last) || is_large(&entry))
            {
                let shared = (last.key.bytes().zip(entry.key.bytes())).take_while(|(a, b)| a == b);
                current.end = entry.key.as_bytes()[..=shared.count()].to_vec();
                let next = Self::empty(&current.end, &self.end);
                blocks.push(std::mem::replace(&mut current, next));
                taken = 0;
            }
            taken += weight(&entry);
            current.entries.push(entry);
        }
        blocks.push(current);
        blocks
    }
}

fn weight(entry: &Entry) -> usize {
    (entry.key.len() + entry.value.len()).clamp(LEAST_WEIGHT, LARGE_VALUE)
}

fn is_large(entry: &Entry) -> bool {
    entry.value.len() >= LARGE_VALUE
}

/// `entries` as `changes` leave them. Both are in key order.
pub(super) fn merge<'a>(
    entries: &[Entry],
    changes: impl Iterator<Item = (&'a Key, &'a Option<Entry>)>,
) -> Vec<Entry> {
    let mut merged = Vec::with_capacity(entries.len());
    let mut entries = entries.iter().peekable();
    for (Key(key), change) in changes {
        merged.extend(std::iter::from_fn(|| entries.next_if(|it| it.key < *key)).cloned());
        entries.next_if(|it| it.key == *key);
        merged.extend(change.clone());
    }
    merged.extend(entries.cloned());
    merged
}
