//! How entries lie in sled's one tree.
//!
//! | sled key | sled value |
//! |---|---|
//! | the key | revision (8 bytes), length (8), and the value if it is short |
//! | `FF 'c'`, revision (8), number (8) | one chunk of a long value |
//! | `FF 'h'` | the store's revision (8) |
//!
//! sled rewrites a whole node of about 16 values at a time, and moves a node over 128 KB to a file
//! of its own. Chunks keep nodes small, so large objects cost neither.

use std::{ops::Bound, sync::Arc};

use bytes::Bytes;

use crate::entry::{Change, Entry, Page, Revision, Span};

const CHUNK_BYTES: usize = 4096;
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
        let inline = if new.value.len() <= CHUNK_BYTES {
            &new.value[..]
        } else {
            &[]
        };
        let length = new.value.len() as u64;
        self.0.insert(
            key,
            [&new.revision.to_be_bytes(), &length.to_be_bytes(), inline].concat(),
        );
        chunks(new).for_each(|(key, chunk)| self.0.insert(key, chunk));
    }

    pub fn write(mut self, tree: &sled::Tree, head: Revision) -> sled::Result<()> {
        self.0.insert(HEAD_KEY, &head.to_be_bytes());
        tree.apply_batch(self.0)
    }
}

fn chunks(entry: &Entry) -> impl Iterator<Item = (Vec<u8>, &[u8])> {
    let long = if entry.value.len() > CHUNK_BYTES {
        &entry.value[..]
    } else {
        &[]
    };
    long.chunks(CHUNK_BYTES)
        .zip(0..)
        .map(|(chunk, number)| (chunk_key(entry.revision, number), chunk))
}

fn chunk_key(revision: Revision, number: u64) -> Vec<u8> {
    [
        &b"\xFFc"[..],
        &revision.to_be_bytes(),
        &number.to_be_bytes(),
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

pub(super) fn scan(tree: &sled::Tree, span: &Span, limit: usize) -> sled::Result<Page> {
    let end = span.end();
    let start = span.start().map(str::as_bytes);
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
    let (length, inline) = number(rest)?;
    let entry = |value| {
        Some(Entry {
            key: key.clone(),
            value,
            revision,
        })
    };
    if inline.len() as u64 == length {
        // Shared with sled's own cache, so a value that both hold is in memory once.
        return Ok(entry(
            Bytes::from_owner(stored.clone()).slice(stored.len() - inline.len()..),
        ));
    }
    let mut value = Vec::new();
    while (value.len() as u64) < length {
        match tree.get(chunk_key(revision, (value.len() / CHUNK_BYTES) as u64))? {
            Some(chunk) if !chunk.is_empty() => value.extend_from_slice(&chunk),
            _ if tree.get(key.as_bytes())?.is_some_and(|now| now == stored) => {
                return Err(damaged());
            }
            // Replaced during this read, so the history has the value that the reader wants.
            _ => return Ok(None),
        }
    }
    Ok(entry(value.into_boxed_slice().into()))
}

fn number(bytes: &[u8]) -> sled::Result<(u64, &[u8])> {
    let (number, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    Ok((u64::from_be_bytes(*number), rest))
}

fn damaged() -> sled::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, "a record is incomplete").into()
}
