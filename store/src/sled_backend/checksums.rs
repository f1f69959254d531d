//! The file `checksums`: a CRC-32 of each part of sled's files, as they were when sled last fell idle.
//!
//! Files that still match can be handed to sled unread. The file is removed before sled writes, so a start that
//! finds none knows that sled was interrupted. It is only a shortcut: without it or `progress`, the store is judged by its totals.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use bytes::BufMut;

use super::{
    files::{self, DB, SEGMENT_BYTES},
    frame::{Marker, Reader, put_field},
    log::read_if_there,
    progress, tail,
};
use crate::{durable, entry::Revision};

const FILE: &str = "checksums";

#[derive(Default)]
pub(super) struct Checksums {
    /// sled holds every commit up to this one.
    pub revision: Revision,
    /// That of the last block written.
    pub last_serial: u64,
    segments: Vec<Segment>,
    /// sled's other files, by name.
    others: BTreeMap<String, u32>,
    /// The segment that sled will append to, unless it was found to be damaged.
    open: Option<usize>,
    /// The sled keys of a batch that a kill may have come just after. sled must pass them before it is read.
    pub interrupted_batch: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Segment {
    /// Its place in sled's log, from its header. It rises when sled uses the segment again; 0 for one that is free.
    position: u64,
    checksum: u32,
}

/// Stands for a segment that sled may have written to. It is read at the next recording.
const UNREAD: Segment = Segment {
    position: u64::MAX,
    checksum: 0,
};

impl Checksums {
    /// Of files that have not been read yet.
    pub fn starting_at(revision: Revision, last_serial: u64) -> Self {
        Self {
            revision,
            last_serial,
            ..Self::default()
        }
    }

    pub fn load(folder: &Path, marker: Marker) -> io::Result<Option<Self>> {
        let bytes = read_if_there(&folder.join(FILE))?;
        let Some(body) = marker.open(&bytes) else {
            return Ok(None);
        };
        let mut loaded = Self::read(&mut Reader(body))?;
        loaded.open = loaded.newest_segment();
        Ok(Some(loaded))
    }

    pub fn read(reader: &mut Reader) -> io::Result<Self> {
        let mut loaded = Self {
            revision: reader.u64()?,
            last_serial: reader.u64()?,
            ..Self::default()
        };
        for _ in 0..reader.u32()? {
            let (position, checksum) = (reader.u64()?, reader.u32()?);
            loaded.segments.push(Segment { position, checksum });
        }
        while !reader.0.is_empty() {
            (loaded.others).insert(reader.text()?.to_owned(), reader.u32()?);
        }
        Ok(loaded)
    }

    /// Covers only those of `segments`, by index and position, that sled had finished when they were recorded.
    pub fn of_finished(&self, segments: &[(usize, u64)]) -> Self {
        let mut finished = vec![UNREAD; self.segments.len()];
        for &(index, position) in segments.iter().filter(|it| self.open != Some(it.0)) {
            if let Some(known) = (self.segments.get(index)).filter(|it| it.position == position + 1)
            {
                finished[index] = *known;
            }
        }
        Self {
            segments: finished,
            others: self.others.clone(),
            ..Self::starting_at(self.revision, self.last_serial)
        }
    }

    /// Makes them those of a `db` of `count` segments. The open one is among those that they do not cover, and since
    /// all of those are read again, any can stand for it.
    pub fn resize(&mut self, count: usize) {
        self.segments.resize(count, UNREAD);
        self.open = self.newest_segment();
    }

    pub fn segment_count(&self) -> usize {
        self.segments.len()
    }

    pub fn had_header(&self, index: usize) -> bool {
        self.segments.get(index).is_some_and(|it| it.position != 0)
    }

    pub fn covers(&self, index: usize) -> bool {
        self.segments[index] != UNREAD
    }

    /// How the files differ from what was recorded, other than by whole segments at the end. It reads all of them.
    pub fn differences(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut differences = Vec::new();
        let others = checksums_of_others(folder, &BTreeMap::new())?;
        for (name, checksum) in &self.others {
            match others.get(name) {
                None => differences.push(format!("the file {name} is missing")),
                Some(found) if found != checksum => {
                    differences.push(format!("the file {name} has changed"));
                }
                Some(_) => {}
            }
        }
        let strays = others.keys().filter(|it| !self.others.contains_key(*it));
        differences.extend(strays.map(|name| format!("the file {name} does not belong")));

        let Ok(db) = File::open(folder.join(DB)) else {
            differences.push(format!("the file {DB} is missing"));
            return Ok(differences);
        };
        let length = db.metadata()?.len();
        let count = files::segments_in(&db)?;
        // sled gives back whole segments, at a time of its own.
        if count < self.segments.len() && !length.is_multiple_of(SEGMENT_BYTES) {
            differences.push(format!(
                "the file {DB} has the wrong length, {length} bytes"
            ));
        } else if let Some(index) = self.first_changed_segment(&db, count)? {
            let from = index as u64 * SEGMENT_BYTES;
            let to = from + SEGMENT_BYTES;
            differences.push(format!(
                "the file {DB} has changed between bytes {from} and {to}"
            ));
        }
        Ok(differences)
    }

    fn first_changed_segment(&self, db: &File, count: usize) -> io::Result<Option<usize>> {
        let check = |indexes: std::ops::Range<usize>| {
            let mut buffer = Vec::new();
            for index in indexes.filter(|index| self.covers(*index)) {
                if read_segment(db, index, &mut buffer)? != self.segments[index] {
                    return Ok(Some(index));
                }
            }
            io::Result::Ok(None)
        };
        let end = count.min(self.segments.len());
        let middle = end / 2;
        std::thread::scope(|scope| {
            let second = scope.spawn(|| check(middle..end));
            let first = check(0..middle)?;
            Ok(first.or(second.join().expect("checking does not panic")?))
        })
    }

    /// Forgets the free segments that sled has given back since `record`, as it may do at any time. Tells whether
    /// `db` still has the first `needed`. sled frees a segment before it gives it back, so an answer from before the
    /// count may be too high, but never too low.
    pub fn follow_shortening(
        &mut self,
        folder: &Path,
        marker: Marker,
        needed: impl FnOnce() -> usize,
    ) -> io::Result<bool> {
        let count = files::segments_in(&File::open(folder.join(DB))?)?;
        if count >= self.segments.len() {
            return Ok(true);
        } else if count < needed() {
            return Ok(false);
        }
        self.segments.truncate(count);
        self.open = self.open.filter(|index| *index < count);
        self.save(folder, marker).map(|()| true)
    }

    /// To be called before sled writes.
    pub fn withdraw(&mut self, folder: &Path) -> io::Result<()> {
        // Damage to the open segment would otherwise be taken for sled's own writing, and recorded as right.
        if let Some(index) = self.open
            && self.covers(index)
            && folder.join(FILE).exists()
            && read_segment(&File::open(folder.join(DB))?, index, &mut Vec::new())?
                != self.segments[index]
        {
            self.open = None;
        }
        match fs::remove_file(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| durable::sync(folder)),
        }
    }

    /// Reads only what sled has written since the last time. sled must be idle and synced.
    pub fn record(&mut self, folder: &Path) -> io::Result<()> {
        // Any other change of a header is damage, and the old checksum is kept to show it.
        self.record_rewritten(folder, |known, start| {
            tail::header(start).is_some() && position(start) > known.position
        })
    }

    /// Records and saves them after sled has opened, which is the only time that it zeroes free segments.
    pub fn save_after_opening(&mut self, folder: &Path, marker: Marker) -> io::Result<()> {
        self.record_rewritten(folder, |known, start| position(start) != known.position)?;
        self.save(folder, marker)
    }

    fn record_rewritten(
        &mut self,
        folder: &Path,
        is_rewritten: impl Fn(&Segment, &[u8]) -> bool,
    ) -> io::Result<()> {
        let (db, mut buffer) = (File::open(folder.join(DB))?, Vec::new());
        let mut segments = Vec::new();
        for index in 0..files::segments_in(&db)? {
            let mut header = [0; tail::HEADER_BYTES];
            let length = db.read_at(&mut header, index as u64 * SEGMENT_BYTES)?;
            segments.push(match self.segments.get(index) {
                Some(known)
                    if !is_rewritten(known, &header[..length]) && self.open != Some(index) =>
                {
                    *known
                }
                _ => read_segment(&db, index, &mut buffer)?,
            });
        }
        let newest = self.newest_segment();
        let is_damaged = newest.is_some() && self.open.is_none();
        self.segments = segments;
        self.open = (self.newest_segment()).filter(|it| !is_damaged || Some(*it) != newest);
        self.others = checksums_of_others(folder, &self.others)?;
        Ok(())
    }

    pub fn save(&self, folder: &Path, marker: Marker) -> io::Result<()> {
        // If a power cut tears it, the next start may have to read every record.
        fs::write(
            folder.join(FILE),
            marker.frame(0, |body| self.write_to(body)),
        )?;
        // It is passed over while there are checksums, so a failure does no harm.
        let _ = fs::remove_file(folder.join(progress::FILE));
        Ok(())
    }

    pub fn write_to(&self, body: &mut Vec<u8>) {
        body.put_u64(self.revision);
        body.put_u64(self.last_serial);
        body.put_u32(self.segments.len() as u32);
        for segment in &self.segments {
            body.put_u64(segment.position);
            body.put_u32(segment.checksum);
        }
        for (name, checksum) in &self.others {
            put_field(body, name.as_bytes());
            body.put_u32(*checksum);
        }
    }

    fn newest_segment(&self) -> Option<usize> {
        (0..self.segments.len()).max_by_key(|index| self.segments[*index].position)
    }
}

/// sled never changes these files, so those that are `known` are not read again.
fn checksums_of_others(
    folder: &Path,
    known: &BTreeMap<String, u32>,
) -> io::Result<BTreeMap<String, u32>> {
    let mut names = files::names_in(folder)?;
    names.retain(|name| name == "conf" || name.starts_with("snap."));
    let with_checksum = |name: String| {
        let checksum = match known.get(&name) {
            Some(checksum) => *checksum,
            None => crc32fast::hash(&read_if_there(&folder.join(&name))?),
        };
        Ok((name, checksum))
    };
    (names.into_iter().chain(files::blobs(folder)?))
        .map(with_checksum)
        .collect()
}

fn read_segment(db: &File, index: usize, buffer: &mut Vec<u8>) -> io::Result<Segment> {
    let bytes = files::read_segment(db, index, buffer)?;
    Ok(Segment {
        position: position(bytes),
        checksum: crc32fast::hash(bytes),
    })
}

/// A segment starts with a checksum (4 bytes) and its position, little-endian with the low 63 bits inverted.
fn position(segment: &[u8]) -> u64 {
    let stored = segment.get(4..).and_then(<[u8]>::first_chunk);
    match stored.map_or(0, |bytes| u64::from_le_bytes(*bytes)) {
        0 => 0,
        stored => (stored ^ (u64::MAX >> 1)).wrapping_add(1),
    }
}
