//! The blocks, in sled.
//!
//! | sled key | sled value |
//! |---|---|
//! | the end of a block's range | its first part |
//! | `FF 'p'`, serial number (8), part number (4) | a later part |
//!
//! The ranges cover every key without a gap, so a block that is missing is an error, never an absence.

use std::{
    io,
    ops::Bound,
    path::Path,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
};

use super::{
    block::{self, Block, END, Key, Part},
    files::{Database, SEGMENT_BYTES},
    frame::{Marker, damaged},
    progress::Progress,
    space,
};
use crate::entry::Entry;

/// sled syncs twice for each batch, and holds up readers while it applies one.
const BATCH_BYTES: usize = 512 << 10;
/// sled rewrites a node after this many changes to it.
const CHANGES_PER_REWRITE: u8 = 10;
/// How many nodes the cleaner is let move before it is asked whether it had any.
const CLEANING_ROUND: usize = 48;
/// What a round writes when there is nothing to move, and then some.
const IDLE_ROUND_BYTES: u64 = CLEANING_ROUND as u64 * 512;
/// sled moves a whole node to free the one block of it that lies in a half-empty segment. Where writes are
/// scattered, cleaning therefore takes several times the bytes that were written.
const MOST_CLEANED_PER_BYTE: u64 = 8;
/// How many times less sled writes between two flushes on a disk that is nearly full.
const TIGHT_DIVISOR: usize = 8;
const ROUNDS_PER_EVICTION: usize = 12;

pub(super) struct Tree {
    pub database: Database,
    pub marker: Marker,
    cleaning_rounds: AtomicUsize,
    opened_at: u64,
    cleaned_at: AtomicU64,
}

/// Changes to whole blocks, which sled applies all or not at all.
#[derive(Default)]
pub(super) struct Rewrite {
    batch: sled::Batch,
    keys: Vec<Vec<u8>>,
    pub bytes: usize,
}

impl Rewrite {
    fn set(&mut self, key: Vec<u8>, frame: Option<Vec<u8>>) {
        // To remove a later part, sled in time rewrites a node that is full of others.
        let removal = if key.starts_with(b"\xFF") {
            block::PART_BYTES
        } else {
            0
        };
        self.bytes += frame.as_ref().map_or(removal, Vec::len);
        match frame {
            Some(frame) => self.batch.insert(&key[..], frame),
            None => self.batch.remove(&key[..]),
        }
        self.keys.push(key);
    }
}

pub(super) trait ChangeIter<'a>: Iterator<Item = (&'a Key, &'a Option<Entry>)> {}
impl<'a, T: Iterator<Item = (&'a Key, &'a Option<Entry>)>> ChangeIter<'a> for T {}

impl Tree {
    pub fn open(folder: &Path, marker: Marker) -> io::Result<Self> {
        let database = Database::open(folder)?;
        // sled has just filled every hole in its file.
        if space::is_tight(folder) {
            space::release_free_segments(folder)?;
        }
        let mut tree = Self {
            database,
            marker,
            cleaning_rounds: AtomicUsize::new(0),
            opened_at: 0,
            cleaned_at: AtomicU64::new(0),
        };
        tree.opened_at = tree.position();
        tree.cleaned_at = tree.opened_at.into();
        Ok(tree)
    }

    /// Its one block has the serial number 0.
    pub fn create(folder: &Path, marker: Marker) -> io::Result<Self> {
        let tree = Self::open(folder, marker)?;
        let frame = Block::empty(b"", END).encode(marker, 0).concat();
        tree.database.tree.insert(END, frame).map_err(from_sled)?;
        Ok(tree)
    }

    /// How far sled's log has come. It only rises.
    fn position(&self) -> u64 {
        (self.database.tree.context.pagecache.log.stable_offset()).unsigned_abs()
    }

    /// The index in `db` and the position of each segment in use that starts no later than `reached`.
    fn segments_up_to(&self, reached: u64) -> impl Iterator<Item = (usize, u64)> {
        let log = &self.database.tree.context.pagecache.log;
        (log.iter_from(0).segments.into_iter())
            .map(|(position, offset)| ((offset / SEGMENT_BYTES) as usize, position.unsigned_abs()))
            .filter(move |(_, position)| *position <= reached)
    }

    /// How many segments `db` must have to hold all that sled uses.
    pub fn segments_needed(&self) -> usize {
        let ends = self
            .segments_up_to(self.position())
            .map(|(index, _)| index + 1);
        ends.max().unwrap_or(0)
    }

    pub fn progress(&self, next: &Rewrite) -> Progress {
        let reached = self.position();
        Progress {
            reached,
            segments: self.segments_up_to(reached).collect(),
            next_batch: next.keys.clone(),
        }
    }

    /// What the next start of sled would have to read.
    pub fn written_since_opening(&self) -> u64 {
        self.position().saturating_sub(self.opened_at)
    }

    /// sled cannot be stopped within a step, and writes in the background until the step's flush.
    fn step(&self, usual: usize) -> usize {
        match space::is_tight(&self.database.folder) {
            true => usual / TIGHT_DIVISOR,
            false => usual,
        }
    }

    pub fn block_at(&self, key: &[u8], touches: usize) -> io::Result<Block> {
        self.read(key, touches).map(|(block, _)| block)
    }

    /// sled evicts nodes only after each 64 uses of one of its 256 lists, and so would hold thousands that
    /// were used once. Further `touches` of the node make that far fewer.
    fn read(&self, key: &[u8], touches: usize) -> io::Result<(Block, Part)> {
        let tree = &self.database.tree;
        let lost = || {
            let key = String::from_utf8_lossy(key);
            damaged(format!("the block that holds {key} is lost"))
        };
        let range = (Bound::Excluded(key), Bound::Included(END));
        let found = tree.range::<&[u8], _>(range).next().ok_or_else(lost)?;
        let (end, frame) = found.map_err(from_sled)?;
        for _ in 0..touches {
            tree.get(&end).map_err(from_sled)?;
        }
        let (first, piece) = Part::read(self.marker.open(&frame).ok_or_else(lost)?)?;
        let block = if first.count == 1 {
            Block::decode(piece)?
        } else {
            let mut payload = piece.to_vec();
            for number in 1..first.count {
                let frame = tree.get(part_key(first.serial, number));
                let frame = frame.map_err(from_sled)?.ok_or_else(lost)?;
                payload.extend(Part::read(self.marker.open(&frame).ok_or_else(lost)?)?.1);
            }
            Block::decode(&payload)?
        };
        if *block.start > *key || block.end != *end {
            return Err(lost());
        }
        Ok((block, first))
    }

    /// Takes the next of `changes`, and gives the batch that makes them. It must be applied before the next call.
    pub fn prepare<'a>(
        &self,
        changes: &mut std::iter::Peekable<impl ChangeIter<'a>>,
        last_serial: &mut u64,
    ) -> io::Result<Rewrite> {
        let mut rewrite = Rewrite::default();
        // Counts the values taken, which bounds the batch where one block gets very many.
        let (mut taken, batch_bytes) = (0, self.step(BATCH_BYTES));
        while taken < 4 * batch_bytes
            && rewrite.bytes < batch_bytes
            && let Some((Key(key), _)) = changes.peek()
        {
            let (mut old, mut first) = self.read(key.as_bytes(), 1)?;
            // A checkpoint that is done again has nothing to write for what it had got through.
            let is_made = |(Key(key), change): &(&Key, &Option<Entry>)| {
                let held = old.entries.iter().find(|it| it.key == *key);
                *key.as_bytes() < *old.end
                    && held.map(|it| it.revision) == change.as_ref().map(|it| it.revision)
            };
            if std::iter::from_fn(|| changes.next_if(is_made)).count() > 0 {
                continue;
            }
            let mut new = Block::empty(&old.start, &old.end);
            loop {
                rewrite.set(old.end.clone(), None);
                (1..first.count).for_each(|it| rewrite.set(part_key(first.serial, it), None));
                let own = std::iter::from_fn(|| {
                    let has_room = taken < 4 * batch_bytes;
                    let next = changes.next_if(|(key, _)| has_room && *key.0.as_bytes() < *old.end);
                    next.inspect(|(_, entry)| taken += entry.as_ref().map_or(0, Entry::weight))
                });
                new.entries.extend(block::merge(&old.entries, own));
                new.end = old.end;
                // A run of deletions leaves the block small for as long as it lasts.
                let is_full = taken >= 4 * batch_bytes || rewrite.bytes >= batch_bytes;
                if !new.is_small() || new.end == END || is_full {
                    break;
                }
                (old, first) = self.read(&new.end, 1)?;
                if old.holds_large_value() && !new.entries.is_empty() {
                    break;
                }
            }
            for block in new.split() {
                *last_serial += 1;
                for (frame, number) in block.encode(self.marker, *last_serial).into_iter().zip(0..)
                {
                    match number {
                        0 => rewrite.set(block.end.clone(), Some(frame)),
                        _ => rewrite.set(part_key(*last_serial, number), Some(frame)),
                    }
                }
            }
        }
        Ok(rewrite)
    }

    pub fn apply(&self, rewrite: Rewrite) -> io::Result<()> {
        let tree = &self.database.tree;
        tree.apply_batch(rewrite.batch).map_err(from_sled)?;
        self.rebalance(&rewrite.keys)?;
        match space::is_tight(&self.database.folder) {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// sled splits or merges a node when it next passes it. That must not be left to a read, which may not write.
    pub fn rebalance(&self, written_keys: &[Vec<u8>]) -> io::Result<()> {
        let tree = &self.database.tree;
        let mut keys = written_keys.iter().chain(written_keys);
        keys.try_for_each(|key| tree.get(key).map(drop).map_err(from_sled))
    }

    pub fn flush(&self) -> io::Result<()> {
        self.database.tree.flush().map(drop).map_err(from_sled)
    }

    /// Lets sled move what still lives in its half-empty segments, so that it can use them again.
    ///
    /// Its own cleaner would write and sync at any time, so that is off. But sled also moves one node each time
    /// that it rewrites another, which changes to a tiny tree bring about cheaply.
    ///
    /// It moves no more than a multiple of what has been written since the last time, and `extra_bytes`. sled would not
    /// always stop: while it counts as many free segments as full ones, it moves even those that it has just filled.
    pub fn clean(
        &self,
        extra_bytes: u64,
        goes_on: impl Fn() -> bool,
        before_round: impl Fn(),
    ) -> io::Result<()> {
        let sled = &self.database.tree;
        let pump = sled.open_tree("cleaner").map_err(from_sled)?;
        let written = || (sled.flush()).map(|_| self.position());
        let mut before = written().map_err(from_sled)?;
        let uncleaned = before.saturating_sub(self.cleaned_at.load(Ordering::Relaxed));
        let limit = before + MOST_CLEANED_PER_BYTE * uncleaned + extra_bytes;
        while before < limit {
            before_round();
            let flush_every = self.step(CLEANING_ROUND);
            for moved in (0..CLEANING_ROUND).take_while(|_| goes_on()) {
                if moved % flush_every == flush_every - 1 && moved + 1 < CLEANING_ROUND {
                    written().map_err(from_sled)?;
                }
                for value in 0..CHANGES_PER_REWRITE {
                    pump.insert(b"", &[value]).map_err(from_sled)?;
                }
            }
            if self.cleaning_rounds.fetch_add(1, Ordering::Relaxed) % ROUNDS_PER_EVICTION
                == ROUNDS_PER_EVICTION - 1
            {
                self.evict(&goes_on).map_err(from_sled)?;
            }
            let after = written().map_err(from_sled)?;
            if after - std::mem::replace(&mut before, after) < IDLE_ROUND_BYTES {
                break;
            }
        }
        self.cleaned_at.store(before, Ordering::Relaxed);
        Ok(())
    }

    /// Makes sled evict the nodes that it has written or moved, by using each of its lists 64 times (see `read`).
    /// Keys that are added in order fill nodes of 8, and such nodes fall into one list after another.
    fn evict(&self, goes_on: impl Fn() -> bool) -> sled::Result<()> {
        const KEYS: u16 = 8 * 288;
        let nodes = self.database.tree.open_tree("evictor")?;
        if !nodes.contains_key(KEYS.to_be_bytes())? {
            // These writes make sled move nodes too.
            let has_room = |_: &u16| goes_on() && !space::is_tight(&self.database.folder);
            for key in (0..=KEYS).take_while(has_room) {
                nodes.insert(key.to_be_bytes(), &[0])?;
            }
        }
        for key in (0..KEYS).step_by(8) {
            (0..64).try_for_each(|_| nodes.get(key.to_be_bytes()).map(drop))?;
        }
        Ok(())
    }
}

fn part_key(serial: u64, number: u32) -> Vec<u8> {
    [&b"\xFFp"[..], &serial.to_be_bytes(), &number.to_be_bytes()].concat()
}

pub(super) fn from_sled(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            damaged("the file db is cut short")
        }
        sled::Error::Io(error) => error,
        sled::Error::Corruption { .. } => damaged("a part of the file db is unreadable"),
        other => io::Error::other(other),
    }
}
