//! How entries lie in sled's one tree.
//!
//! | sled key | sled value |
//! |---|---|
//! | the key | revision (8 bytes), `00`, the value |
//! | the key | revision (8), `01`, length (8), the value as an LZ4 block |
//! | the key | revision (8), `02`, length (8); the value is in chunks |
//! | `FF 'c'`, revision (8), number (8), the key | one chunk |
//! | `FF 'h'` | the store's revision (8) |
//!
//! sled writes and reads a whole node of about 16 values at a time, and reads its whole log at
//! start, so each byte saved counts several times over. It moves a node over 128 KB to a file of
//! its own, which chunks prevent.

use std::{
    ops::{Bound, Range},
    sync::Arc,
};

use bytes::Bytes;

use crate::entry::{Change, Entry, KeyRange, Page, Revision};

const CHUNK_BYTES: usize = 6 << 10;
/// Shorter values gain too little, and longer ones seldom shrink to one chunk.
const WORTH_COMPRESSING: Range<usize> = 1 << 10..32 << 10;
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
const CHUNKED: u8 = 2;
const HEAD_KEY: &[u8] = b"\xFFh";

/// Writes that sled applies all or not at all.
#[derive(Default)]
pub(super) struct Batch(sled::Batch);

impl Batch {
    pub fn apply(&mut self, change: &Change) {
        self.replace(
            &change.key,
            change.previous.as_ref(),
            change.entry().as_ref(),
        );
    }

    pub fn undo(&mut self, change: &Change) {
        self.replace(
            &change.key,
            change.entry().as_ref(),
            change.previous.as_ref(),
        );
    }

    pub fn replace(&mut self, key: &str, old: Option<&Entry>, new: Option<&Entry>) {
        if let Some(old) = old {
            chunks(old).for_each(|(key, _)| self.0.remove(key));
        }
        let Some(new) = new else {
            return self.0.remove(key);
        };
        let (revision, value) = (&new.revision.to_be_bytes()[..], &new.value[..]);
        let length = &(value.len() as u64).to_be_bytes()[..];
        let record = match compressed(value) {
            Some(block) => [revision, &[COMPRESSED], length, &block].concat(),
            None if value.len() <= CHUNK_BYTES => [revision, &[PLAIN], value].concat(),
            None => {
                chunks(new).for_each(|(key, chunk)| self.0.insert(key, chunk));
                [revision, &[CHUNKED], length].concat()
            }
        };
        self.0.insert(key, record);
    }

    pub fn write(mut self, tree: &sled::Tree, head: Revision) -> sled::Result<()> {
        self.0.insert(HEAD_KEY, &head.to_be_bytes());
        tree.apply_batch(self.0)
    }
}

fn compressed(value: &[u8]) -> Option<Vec<u8>> {
    WORTH_COMPRESSING
        .contains(&value.len())
        .then(|| lz4_flex::block::compress(value))
        .filter(|block| block.len() < value.len().min(CHUNK_BYTES))
}

/// The chunks that an entry has, unless it was compressed instead.
fn chunks(entry: &Entry) -> impl Iterator<Item = (Vec<u8>, &[u8])> {
    let long = if entry.value.len() > CHUNK_BYTES {
        &entry.value[..]
    } else {
        &[]
    };
    long.chunks(CHUNK_BYTES)
        .zip(0..)
        .map(|(chunk, number)| (chunk_key(&entry.key, entry.revision, number), chunk))
}

fn chunk_key(key: &str, revision: Revision, number: u64) -> Vec<u8> {
    [
        &b"\xFFc"[..],
        &revision.to_be_bytes(),
        &number.to_be_bytes(),
        key.as_bytes(),
    ]
    .concat()
}

/// A new store starts at 1, because clients take revision 0 to mean "any".
pub(super) fn head(tree: &sled::Tree) -> sled::Result<Revision> {
    tree.get(HEAD_KEY)?
        .map_or(Ok(1), |stored| Ok(number(&stored)?.0))
}

pub(super) fn get(tree: &sled::Tree, key: &Arc<str>) -> sled::Result<Option<Entry>> {
    tree.get(key.as_bytes())?
        .map_or(Ok(None), |stored| decode(tree, key, &stored))
}

pub(super) fn scan(tree: &sled::Tree, range: &KeyRange, limit: usize) -> sled::Result<Page> {
    let end = range.end();
    let start = range.start().map(str::as_bytes);
    if matches!(start, Bound::Excluded(after) if after >= &end[..]) {
        return Ok(Page::default());
    }
    let entries = tree
        .range::<&[u8], _>((start, Bound::Excluded(&end[..])))
        .map(|pair| {
            let (key, stored) = pair?;
            decode(
                tree,
                &str::from_utf8(&key).map_err(|_| damaged())?.into(),
                &stored,
            )
        });
    Page::collect(entries.filter_map(Result::transpose), limit)
}

fn decode(tree: &sled::Tree, key: &Arc<str>, stored: &sled::IVec) -> sled::Result<Option<Entry>> {
    let (revision, rest) = number(stored)?;
    let value = match rest.split_first() {
        // Shared with sled's own cache, so a value that both hold is in memory once.
        Some((&PLAIN, value)) => {
            Some(Bytes::from_owner(stored.clone()).slice(stored.len() - value.len()..))
        }
        Some((&COMPRESSED, rest)) => Some(decompress(rest)?),
        Some((&CHUNKED, rest)) => read_chunks(tree, key, stored, revision, number(rest)?.0)?,
        _ => return Err(damaged()),
    };
    Ok(value.map(|value| Entry {
        key: key.clone(),
        value,
        revision,
    }))
}

fn decompress(stored: &[u8]) -> sled::Result<Bytes> {
    let (length, block) = number(stored)?;
    let length = usize::try_from(length).ok();
    let length = length.filter(|length| WORTH_COMPRESSING.contains(length));
    length
        .and_then(|length| lz4_flex::block::decompress(block, length).ok())
        .filter(|value| Some(value.len()) == length)
        .map(Bytes::from)
        .ok_or_else(damaged)
}

/// `None` if the value was replaced during this read. The history then has the one that the reader wants.
fn read_chunks(
    tree: &sled::Tree,
    key: &str,
    stored: &sled::IVec,
    revision: Revision,
    length: u64,
) -> sled::Result<Option<Bytes>> {
    let mut value = Vec::new();
    for number in 0..length.div_ceil(CHUNK_BYTES as u64) {
        match tree.get(chunk_key(key, revision, number))? {
            Some(chunk) => value.extend_from_slice(&chunk),
            None if tree.get(key)?.as_ref() == Some(stored) => return Err(damaged()),
            None => return Ok(None),
        }
    }
    if value.len() as u64 != length {
        return Err(damaged());
    }
    Ok(Some(value.into_boxed_slice().into()))
}

fn number(bytes: &[u8]) -> sled::Result<(u64, &[u8])> {
    let (number, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    Ok((u64::from_be_bytes(*number), rest))
}

fn damaged() -> sled::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, "a record is incomplete").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(tree: &sled::Tree, old: Option<&Entry>, new: Option<&Entry>) {
        let mut batch = Batch::default();
        batch.replace("key", old, new);
        batch.write(tree, 1).unwrap();
    }

    /// Of any length around the limits, and anywhere from incompressible to one byte repeated.
    fn any_entry(random: &mut fastrand::Rng, revision: Revision) -> Entry {
        let limits = [
            1,
            WORTH_COMPRESSING.start,
            CHUNK_BYTES,
            2 * CHUNK_BYTES,
            WORTH_COMPRESSING.end,
        ];
        let length = random.choice(limits).unwrap() - 1 + random.usize(..3);
        let period = random.usize(1..=length.max(1));
        let pattern: Vec<_> = (0..period).map(|_| random.u8(..)).collect();
        Entry {
            key: "key".into(),
            value: pattern.into_iter().cycle().take(length).collect(),
            revision,
        }
    }

    #[test]
    fn any_value_replaces_any_other_whole_and_leaves_no_chunk_behind() {
        let tree = sled::Config::new().temporary(true).open().unwrap();
        let (mut random, mut old) = (fastrand::Rng::with_seed(1), None);
        for revision in 0..300 {
            let new = any_entry(&mut random, revision);
            store(&tree, old.as_ref(), Some(&new));
            old = get(&tree, &new.key).unwrap();
            assert_eq!(old, Some(new));
        }
        store(&tree, old.as_ref(), None);
        assert_eq!(tree.len(), 1, "only the head is left");
    }

    #[test]
    fn a_record_whose_length_or_form_is_damaged_is_refused() {
        let tree = sled::Config::new().temporary(true).open().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        for revision in 0..300 {
            let entry = any_entry(&mut random, revision);
            store(&tree, None, Some(&entry));
            let mut record = tree.get("key").unwrap().unwrap().to_vec();
            match record[8] {
                PLAIN => record[8] = random.u8(3..),
                _ if random.bool() => record.truncate(random.usize(..record.len())),
                _ => record[random.usize(9..17)] ^= random.u8(1..),
            }
            tree.insert("key", record).unwrap();
            let outcome = get(&tree, &entry.key);
            // A length that ends with a chunk is a whole, shorter value.
            let is_shortened = |it: &Entry| it.value.len().is_multiple_of(CHUNK_BYTES);
            assert!(outcome.map_or(true, |it| it.is_some_and(|it| is_shortened(&it))));
        }
    }
}
