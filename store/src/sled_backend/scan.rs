//! Finds the blocks in sled's files without sled, and changes nothing.
//!
//! sled repairs its files as it opens them, and drops all that follows the first fault. So this is how a store in
//! doubt is judged and salvaged, and how one is read on a disk too full for sled to start. The files also hold
//! blocks that were replaced; for each key, the block with the highest serial number counts.

use std::{
    collections::{BTreeMap, btree_map},
    fs::File,
    io,
    ops::Bound,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use super::{
    block::{Block, END, Part},
    files::{self, DB, SEGMENT_BYTES},
    frame::{Marker, Reader, incomplete},
    tail::Tail,
};

pub(super) struct Scan {
    marker: Marker,
    paths: Vec<PathBuf>,
    /// The first of `paths`, unless it is missing. The others are small and many.
    db: Option<File>,
    /// Sorted, so the parts of a block follow each other.
    parts: Vec<Place>,
    /// By their ends.
    ranges: BTreeMap<Box<[u8]>, Range>,
}

/// Its start, and the first part of its block.
type Range = (Box<[u8]>, usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    part: Part,
    file: u32,
    length: u32,
    offset: u64,
}

impl Scan {
    /// The marker of the first block in `db`.
    pub fn marker(folder: &Path) -> io::Result<Option<Marker>> {
        let mut marker = None;
        each_segment(&folder.join(DB), |_, bytes| {
            marker = marker.or_else(|| Marker::first_in(bytes));
        })?;
        Ok(marker)
    }

    pub fn of(folder: &Path, marker: Marker) -> io::Result<Self> {
        Self::without(folder, marker, None)
    }

    /// Leaves out what lies in `tail`.
    pub fn without(folder: &Path, marker: Marker, tail: Option<&Tail>) -> io::Result<Self> {
        let blobs = files::blobs(folder)?.into_iter().map(|it| folder.join(it));
        let paths = Vec::from_iter([folder.join(DB)].into_iter().chain(blobs));
        let mut parts = Vec::new();
        for (path, file) in paths.iter().zip(0..) {
            let mut find = |offset: u64, bytes: &[u8]| {
                for (at, body) in marker.find_all(bytes) {
                    if tail.is_some_and(|tail| tail.holds(path, offset + at.start as u64)) {
                        continue;
                    }
                    parts.extend(Part::read(body).ok().map(|(part, _)| Place {
                        part,
                        file,
                        length: at.len() as u32,
                        offset: offset + at.start as u64,
                    }));
                }
            };
            match file {
                0 => each_segment(path, find)?,
                _ => find(0, &std::fs::read(path)?),
            }
        }
        parts.sort_unstable();
        parts.dedup_by_key(|place| place.part);
        let mut scan = Self {
            marker,
            db: File::open(&paths[0]).ok(),
            paths,
            parts,
            ranges: BTreeMap::new(),
        };
        for first in (0..scan.parts.len()).rev() {
            let part = scan.parts[first].part;
            let last = scan.parts.get(first + part.count as usize - 1);
            if part.number == 0 && last.is_some_and(|last| last.part.serial == part.serial) {
                let piece = scan.piece(scan.parts[first])?;
                let (start, end) = Block::bounds(&mut Reader(&piece))?;
                for (start, end) in scan.gaps(start, end) {
                    scan.ranges.insert(end.into(), (start.into(), first));
                }
            }
        }
        Ok(scan)
    }

    pub fn last_serial(&self) -> u64 {
        self.parts.last().map_or(0, |place| place.part.serial)
    }

    /// About what sled needs to hold the blocks that count.
    pub fn live_bytes(&self) -> u64 {
        let parts = self.ranges.values().flat_map(|(_, it)| self.parts_of(*it));
        parts.map(|place| u64::from(place.length)).sum()
    }

    /// The ranges whose blocks were found in `tail`.
    pub fn ranges_in(&self, tail: &Tail) -> Vec<(&[u8], &[u8])> {
        let is_in_tail = |it: &Place| tail.holds(&self.paths[it.file as usize], it.offset);
        (self.ranges.iter())
            .filter(|(_, (_, first))| self.parts_of(*first).iter().any(is_in_tail))
            .map(|(end, (start, _))| (&**start, &**end))
            .collect()
    }

    /// The ranges between two keys that no block covers.
    pub fn gaps(&self, start: &[u8], end: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (mut gaps, mut from) = (Vec::new(), start);
        for (covered_to, (covered_from, _)) in self.after(start) {
            if **covered_from >= *end {
                break;
            }
            if *from < **covered_from {
                gaps.push((from.to_vec(), covered_from.to_vec()));
            }
            from = covered_to;
        }
        gaps.extend((from < end).then(|| (from.to_vec(), end.to_vec())));
        gaps
    }

    /// A gap reads as an empty block. The store's totals show whether it was one.
    pub fn block_at(&self, key: &[u8]) -> io::Result<Block> {
        let (start, end, first) = match self.after(key).next() {
            None => return Ok(Block::empty(key, END)),
            Some((_, (start, _))) if **start > *key => return Ok(Block::empty(key, start)),
            Some((end, (start, first))) => (start, end, *first),
        };
        let mut payload = Vec::new();
        for place in self.parts_of(first) {
            payload.extend(self.piece(*place)?);
        }
        Ok(Block {
            entries: Block::decode(&payload)?.between(start, end).to_vec(),
            ..Block::empty(start, end)
        })
    }

    fn after(&self, key: &[u8]) -> btree_map::Range<'_, Box<[u8]>, Range> {
        (self.ranges).range::<[u8], _>((Bound::Excluded(key), Bound::Unbounded))
    }

    fn parts_of(&self, first: usize) -> &[Place] {
        &self.parts[first..][..self.parts[first].part.count as usize]
    }

    fn piece(&self, place: Place) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; place.length as usize];
        match &self.db {
            Some(db) if place.file == 0 => db.read_exact_at(&mut frame, place.offset)?,
            _ => File::open(&self.paths[place.file as usize])?
                .read_exact_at(&mut frame, place.offset)?,
        }
        let (_, piece) = Part::read(self.marker.open(&frame).ok_or_else(incomplete)?)?;
        Ok(piece.to_vec())
    }
}

/// sled writes nothing across the end of a segment. A missing file has none.
pub(super) fn each_segment(path: &Path, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let mut buffer = Vec::new();
    for index in 0..files::length_in_segments(&file)? {
        visit(
            index as u64 * SEGMENT_BYTES,
            files::read_segment(&file, index, &mut buffer)?,
        );
    }
    Ok(())
}
