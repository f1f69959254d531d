//! The checksummed wrapping of everything that Sutler writes into a store's files.
//!
//! A frame is `SUTL`, the store's id (8 bytes), a CRC-32 (4) of all else, the body's length (4) and the
//! body. The id is random and never leaves the folder, so no stored value can pass for a frame, and frames
//! can be picked out of a damaged file. Numbers are big-endian.

use std::io;

use bytes::BufMut;
use memchr::memmem;

const MAGIC: &[u8; 4] = b"SUTL";
const MARKER_BYTES: usize = 12;
const HEADER_BYTES: usize = MARKER_BYTES + 8;

/// What every frame of one store starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Marker([u8; MARKER_BYTES]);

impl Marker {
    pub fn random() -> io::Result<Self> {
        let mut marker = [0; MARKER_BYTES];
        getrandom::fill(&mut marker).map_err(io::Error::other)?;
        marker[..MAGIC.len()].copy_from_slice(MAGIC);
        Ok(Self(marker))
    }

    /// That of the first sound frame in `bytes`.
    pub fn first_in(bytes: &[u8]) -> Option<Self> {
        memmem::find_iter(bytes, MAGIC).find_map(|at| {
            let marker = Self(*bytes[at..].first_chunk()?);
            marker.open(&bytes[at..]).map(|_| marker)
        })
    }

    pub fn frame(self, capacity: usize, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut frame = Vec::with_capacity(HEADER_BYTES + capacity);
        frame.put_slice(&self.0);
        frame.put_u64(0);
        write_body(&mut frame);
        let length = (frame.len() - HEADER_BYTES) as u32;
        frame[MARKER_BYTES + 4..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        let checksum = self.checksum(&frame[MARKER_BYTES + 4..]);
        frame[MARKER_BYTES..MARKER_BYTES + 4].copy_from_slice(&checksum.to_be_bytes());
        frame
    }

    /// The body of the frame that `bytes` start with, if it is sound.
    pub fn open(self, bytes: &[u8]) -> Option<&[u8]> {
        let mut header = Reader(bytes.strip_prefix(&self.0)?);
        let checksum = header.u32().ok()?;
        let checked = header.0;
        let body = header.field().ok()?;
        (self.checksum(&checked[..4 + body.len()]) == checksum).then_some(body)
    }

    /// Every sound frame in `bytes`: where it lies, and its body.
    pub fn find_all(self, bytes: &[u8]) -> impl Iterator<Item = (std::ops::Range<usize>, &[u8])> {
        let finder = memmem::Finder::new(&self.0).into_owned();
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let at = from + finder.find(&bytes[from..])?;
                from = at + 1;
                if let Some(body) = self.open(&bytes[at..]) {
                    from = at + HEADER_BYTES + body.len();
                    return Some((at..from, body));
                }
            }
        })
    }

    fn checksum(self, length_and_body: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.0);
        hasher.update(length_and_body);
        hasher.finalize()
    }
}

/// A length (4 bytes) and that many bytes.
pub(super) fn put_field(out: &mut Vec<u8>, field: &[u8]) {
    out.put_u32(field.len() as u32);
    out.put_slice(field);
}

/// The bytes that are still to be read.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(incomplete)?;
        self.0 = rest;
        Ok(*array)
    }

    pub fn u32(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> io::Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn field(&mut self) -> io::Result<&'a [u8]> {
        let length = self.u32()? as usize;
        let (field, rest) = self.0.split_at_checked(length).ok_or_else(incomplete)?;
        self.0 = rest;
        Ok(field)
    }

    pub fn text(&mut self) -> io::Result<&'a str> {
        str::from_utf8(self.field()?).map_err(|_| incomplete())
    }
}

pub(super) fn damaged(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

pub(super) fn incomplete() -> io::Error {
    damaged("a record is incomplete")
}
