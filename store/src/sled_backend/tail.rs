//! Finds out what sled would drop as it recovers, without letting it.
//!
//! sled's log is a row of segments. Each starts with a checksum (4 bytes), its position in the log (8) and how far
//! the log was durable at the time (8). Each message in it is a checksum (4), a kind (1), three numbers of varying
//! length (its length, its segment's number and its page) and a body. All are little-endian.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use super::{
    files::{self, DB, SEGMENT_BYTES},
    scan::each_segment,
};

pub(super) const HEADER_BYTES: usize = 20;
/// No message starts with fewer bytes left in its segment.
const UNUSED_BYTES: usize = 32;
const END_OF_SEGMENT: u8 = 2;
/// Its body is the position that the log must reach for the batch to count.
const START_OF_BATCH: u8 = 3;
/// The kinds whose body only names a file.
const IN_A_BLOB: [u8; 3] = [7, 9, 11];

/// The end of sled's log, which a crash may have torn.
pub(super) struct Tail {
    /// The position of each segment in use, by its offset in `db`.
    positions: BTreeMap<u64, u64>,
    /// The first position that sled will drop.
    start: u64,
}

/// What the messages of some segments say of sled's log.
#[derive(Default)]
pub(super) struct Messages {
    /// The position of each segment, by its offset in `db`.
    positions: BTreeMap<u64, u64>,
    /// The start and the end of each batch.
    batches: Vec<(u64, u64)>,
    faults: Vec<u64>,
    durable: u64,
    has_bad_header: bool,
    has_blobs: bool,
}

impl Messages {
    pub fn add(&mut self, offset: u64, segment: &[u8]) {
        let Some((position, was_durable)) = header(segment) else {
            self.has_bad_header |= segment.iter().any(|byte| *byte != 0);
            return;
        };
        self.positions.insert(offset, position);
        self.durable = self.durable.max(was_durable);
        let mut at = HEADER_BYTES;
        while at + UNUSED_BYTES <= SEGMENT_BYTES as usize {
            let here = position + at as u64;
            let Some((kind, body, length)) = message(&segment[at..], position / SEGMENT_BYTES)
            else {
                return self.faults.push(here);
            };
            match (kind, body.first_chunk()) {
                (END_OF_SEGMENT, _) => break,
                (START_OF_BATCH, Some(end)) => self.batches.push((here, u64::from_le_bytes(*end))),
                _ => self.has_blobs |= IN_A_BLOB.contains(&kind),
            }
            at += length;
        }
    }

    /// The first segment that is missing, from the one that holds `position` on.
    fn first_missing(&self, position: u64) -> u64 {
        let present = BTreeSet::from_iter(self.positions.values());
        let mut missing = position - position % SEGMENT_BYTES;
        while present.contains(&missing) {
            missing += SEGMENT_BYTES;
        }
        missing
    }

    /// The first message that is unsound, or the first segment after `position` that is missing.
    fn first_fault(&self, position: u64) -> u64 {
        (self.faults.iter().copied()).fold(self.first_missing(position), u64::min)
    }

    pub fn lack_durable_segment_after(&self, position: u64) -> bool {
        self.first_missing(position) <= self.durable
    }

    /// sled also drops the whole of a batch that `fault` tears.
    fn dropped_from(&self, fault: u64) -> u64 {
        let torn = self.batches.iter().filter(|(_, end)| *end >= fault);
        torn.map(|(from, _)| *from).fold(fault, u64::min)
    }

    /// Whether sled will keep all up to `position`, and all that it took for durable since. Blobs are not judged.
    pub fn survive_recovery_up_to(&self, position: u64) -> bool {
        let dropped = self.dropped_from(self.first_fault(position));
        dropped > position.max(self.durable) && !self.has_blobs && !self.has_bad_header
    }

    pub fn batches_after(&self, position: u64) -> usize {
        (self.batches.iter().filter(|(start, _)| *start > position)).count()
    }
}

impl Tail {
    /// `None` if there is a fault before the tail, after which there is no telling what sled would erase.
    pub fn of(folder: &Path) -> io::Result<Option<Self>> {
        let mut messages = Messages::default();
        each_segment(&folder.join(DB), |offset, bytes| {
            messages.add(offset, bytes)
        })?;
        let mut fault = messages.first_fault(messages.durable);
        for name in files::blobs(folder)? {
            let path = folder.join(name);
            if !has_checksum(&fs::read(&path)?, 0) {
                fault = fault.min(position_of_blob(&path).unwrap_or(0));
            }
        }
        if messages.has_bad_header || fault < messages.durable {
            return Ok(None);
        }
        Ok(Some(Self {
            start: messages.dropped_from(fault),
            positions: messages.positions,
        }))
    }

    /// Whether sled will drop what lies there, in `db` or a blob.
    pub fn holds(&self, file: &Path, offset: u64) -> bool {
        let within = offset % SEGMENT_BYTES;
        let position = match file.ends_with(DB) {
            true => (self.positions.get(&(offset - within))).map(|it| it + within),
            false => position_of_blob(file),
        };
        position.is_none_or(|position| position >= self.start)
    }
}

fn position_of_blob(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.parse().ok()
}

fn has_checksum(bytes: &[u8], mask: u32) -> bool {
    (bytes.split_first_chunk())
        .is_some_and(|(stored, rest)| u32::from_le_bytes(*stored) ^ mask == crc32fast::hash(rest))
}

/// A segment's position, and how far the log was durable.
pub(super) fn header(segment: &[u8]) -> Option<(u64, u64)> {
    let header = (segment.get(..HEADER_BYTES)).filter(|it| has_checksum(it, u32::MAX))?;
    let number = |at: usize| {
        let stored = i64::from_le_bytes(*header[at..].first_chunk()?);
        // Before anything is durable, sled writes -1.
        Some(u64::try_from(stored ^ i64::MAX).unwrap_or(0))
    };
    number(4).zip(number(12))
}

/// The position of each segment of `db`. `None` for one that has no sound header.
pub(super) fn positions(db: &File) -> io::Result<Vec<Option<u64>>> {
    let position = |offset| {
        let mut bytes = [0; HEADER_BYTES];
        let length = db.read_at(&mut bytes, offset)?;
        Ok(header(&bytes[..length]).map(|(position, _)| position))
    };
    let offsets = (0..db.metadata()?.len()).step_by(SEGMENT_BYTES as usize);
    offsets.map(position).collect()
}

/// Its kind, its body and its whole length, if it is sound and not left from an earlier use of the segment.
fn message(bytes: &[u8], segment_number: u64) -> Option<(u8, &[u8], usize)> {
    let (stored, fields) = bytes.split_first_chunk()?;
    let (kind, mut rest) = fields.split_first()?;
    let (length, segment, _page) = (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
    let body = rest.get(..usize::try_from(length).ok()?)?;
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(body);
    hasher.update(&fields[..fields.len() - rest.len()]);
    let is_sound = !hasher.finalize() == u32::from_le_bytes(*stored) && segment == segment_number;
    is_sound.then_some((*kind, body, bytes.len() - rest.len() + body.len()))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut next = || bytes.split_off_first().copied().map(u64::from);
    Some(match next()? {
        first @ 0..=240 => first,
        first @ 241..=248 => 240 + 256 * (first - 241) + next()?,
        249 => 2288 + 256 * next()? + next()?,
        first => (0..first - 247).try_fold(0, |sum, it| Some(sum | next()? << (8 * it)))?,
    })
}
