//! Format 1 kept each entry as one key of sled, with no log.
//!
//! | sled key | sled value |
//! |---|---|
//! | the key | revision (8 bytes), `00`, the value |
//! | the key | revision (8), `01`, length (8), the value as an LZ4 block |
//! | the key | revision (8), `02`, length (8); the value is in chunks |
//! | `FF 'c'`, revision (8), number (8), the key | one chunk |
//! | `FF 'h'` | the store's revision (8) |

use std::{io, path::Path};

use bytes::Bytes;

use super::{
    files::{self, Database, catch_panic},
    frame::{Reader, incomplete},
    loader::Loader,
    tree::from_sled,
};
use crate::entry::Entry;

const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
const CHUNKED: u8 = 2;
const LONGEST_COMPRESSED: u64 = 32 << 10;

/// Makes a store in `to` with the same entries. sled changes the files in `from` as it opens them.
pub(super) fn convert(from: &Path, to: &Path) -> io::Result<()> {
    let old = Database::open(from)?;
    catch_panic(|| {
        let head = old.tree.get(b"\xFFh").map_err(from_sled)?;
        let mut loader = Loader::create(to, head.map_or(Ok(1), |it| Reader(&it).u64())?)?;
        loader.insert_all(old.tree.range(..&b"\xFF"[..]).map(|pair| {
            let (key, stored) = pair.map_err(from_sled)?;
            decode(
                &old.tree,
                str::from_utf8(&key).map_err(|_| incomplete())?,
                &stored,
            )
        }))?;
        loader.finish()
    })?;
    drop(old);
    files::await_release(from)
}

fn decode(tree: &sled::Tree, key: &str, stored: &[u8]) -> io::Result<Entry> {
    let mut reader = Reader(stored);
    let revision = reader.u64()?;
    let (form, rest) = reader.0.split_first().ok_or_else(incomplete)?;
    let mut reader = Reader(rest);
    let length = match *form {
        PLAIN => rest.len() as u64,
        _ => reader.u64()?,
    };
    let value = match *form {
        PLAIN => rest.to_vec(),
        COMPRESSED if length < LONGEST_COMPRESSED => {
            lz4_flex::block::decompress(reader.0, length as usize).map_err(|_| incomplete())?
        }
        CHUNKED => {
            let (mut value, mut number) = (Vec::new(), 0_u64);
            while (value.len() as u64) < length {
                let place = [revision, number].map(u64::to_be_bytes).concat();
                let chunk = tree.get([b"\xFFc", &place[..], key.as_bytes()].concat());
                value.extend_from_slice(&chunk.map_err(from_sled)?.ok_or_else(incomplete)?);
                number += 1;
            }
            value
        }
        _ => return Err(incomplete()),
    };
    if value.len() as u64 != length {
        return Err(incomplete());
    }
    Ok(Entry {
        key: key.into(),
        value: Bytes::from(value),
        revision,
    })
}
