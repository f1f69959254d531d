//! The write-ahead log, in which a commit is durable after one sync, and the file `head`, which says how
//! far the log must reach.
//!
//! A log file is named after the revision that it starts from. Each frame in it is one commit: the revision
//! before it (8 bytes), the totals after it, and its changes, each a key (field), a revision (8; 0 for a deletion)
//! and a value (field). The first frame has no changes.
//!
//! `head` is one frame with the totals. It is overwritten after each sync and before the commit is acknowledged, but
//! is not synced itself. So it may lag after a power cut, and it never leads. That tells a torn write, which nobody
//! was told of, from a log that was cut short or put back from an older copy.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::{BufMut, Bytes};

use super::{
    block::{Changes, Key},
    frame::{Marker, Reader, put_field},
    totals::Totals,
};
use crate::{
    durable,
    entry::{Change, Entry, Revision},
};

pub(super) const HEAD: &str = "head";
const DELETED: Revision = 0;

pub(super) struct Log {
    folder: PathBuf,
    marker: Marker,
    file: File,
    head: File,
    /// The revision that `file` starts from.
    start: Revision,
    /// How much of `file` has been acknowledged.
    length: u64,
    pub totals: Totals,
    /// After a failure, the files may hold what was never acknowledged.
    needs_repair: bool,
    is_retired: bool,
}

impl Log {
    pub fn create(folder: &Path, marker: Marker, totals: Totals) -> io::Result<()> {
        let first = record(marker, totals.revision, totals, &[]);
        durable::write(&folder.join(name(totals.revision)), &first)?;
        durable::write(&folder.join(HEAD), &head(marker, totals))
    }

    /// Drops a torn write, and makes durable what a killed process left only in the page cache.
    pub fn resume(folder: &Path, replay: &Replay) -> io::Result<Self> {
        let open = |name: &str| File::options().write(true).open(folder.join(name));
        let mut log = Self {
            folder: folder.to_owned(),
            marker: replay.marker,
            file: open(&name(replay.last_start))?,
            head: open(HEAD)?,
            start: replay.last_start,
            length: replay.last_length,
            totals: replay.totals,
            needs_repair: true,
            is_retired: false,
        };
        log.file.sync_data()?;
        log.repair()?;
        remove(folder, |start| start < replay.first_start)?;
        Ok(log)
    }

    /// After an error the commit may stand, until `repair` has succeeded.
    pub fn append(&mut self, changes: &[Arc<Change>]) -> io::Result<()> {
        let mut totals = self.totals;
        changes.iter().for_each(|change| totals.apply(change));
        let record = record(self.marker, self.totals.revision, totals, changes);
        self.needs_repair = true;
        self.file.write_all_at(&record, self.length)?;
        self.file.sync_data()?;
        self.head.write_all_at(&head(self.marker, totals), 0)?;
        self.needs_repair = false;
        self.length += record.len() as u64;
        self.totals = totals;
        Ok(())
    }

    /// For when its folder is about to be replaced. It takes no commit after that.
    pub fn retire(&mut self) {
        self.is_retired = true;
    }

    /// Undoes whatever a failure left.
    pub fn repair(&mut self) -> io::Result<()> {
        if self.is_retired {
            return Err(io::Error::other(
                "its folder could not be replaced; restart the server",
            ));
        }
        if self.needs_repair {
            (self.head).write_all_at(&head(self.marker, self.totals), 0)?;
            self.sync_head()?;
            remove(&self.folder, |start| start > self.start)?;
            self.file.set_len(self.length)?;
            self.file.sync_data()?;
            self.needs_repair = false;
        }
        Ok(())
    }

    pub fn sync_head(&self) -> io::Result<()> {
        self.head.sync_data()
    }

    /// Starts a new file, so that the others can be removed once sled holds their changes.
    pub fn rotate(&mut self) -> io::Result<()> {
        self.repair()?;
        let (totals, start) = (self.totals, self.totals.revision);
        if start > self.start {
            let (path, first) = (
                self.folder.join(name(start)),
                record(self.marker, start, totals, &[]),
            );
            self.needs_repair = true;
            durable::write(&path, &first)?;
            self.file = File::options().write(true).open(path)?;
            (self.start, self.length, self.needs_repair) = (start, first.len() as u64, false);
        }
        Ok(())
    }
}

/// Removes the log files that start from those revisions, oldest first, so that a crash leaves no gap.
pub(super) fn remove(folder: &Path, is_unwanted: impl Fn(Revision) -> bool) -> io::Result<()> {
    for start in starts(folder)?.into_iter().filter(|it| is_unwanted(*it)) {
        fs::remove_file(folder.join(name(start)))?;
        durable::sync(folder)?;
    }
    Ok(())
}

fn name(start: Revision) -> String {
    format!("log.{start:020}")
}

/// In order.
fn starts(folder: &Path) -> io::Result<Vec<Revision>> {
    let mut starts = Vec::new();
    for file in fs::read_dir(folder)? {
        let found = file?.file_name();
        let start = (found.to_str()).and_then(|it| it.strip_prefix("log.")?.parse().ok());
        starts.extend(start.filter(|start| found == *name(*start)));
    }
    starts.sort_unstable();
    Ok(starts)
}

fn head(marker: Marker, totals: Totals) -> Vec<u8> {
    marker.frame(24, |body| totals.write_to(body))
}

fn record(marker: Marker, before: Revision, after: Totals, changes: &[Arc<Change>]) -> Vec<u8> {
    let bytes = |it: &Arc<Change>| 16 + it.key.len() + it.value.as_ref().map_or(0, Bytes::len);
    marker.frame(32 + changes.iter().map(bytes).sum::<usize>(), |body| {
        body.put_u64(before);
        after.write_to(body);
        for change in changes {
            put_field(body, change.key.as_bytes());
            body.put_u64(change.value.as_ref().map_or(DELETED, |_| change.revision));
            put_field(body, change.value.as_deref().unwrap_or_default());
        }
    })
}

/// What the log holds. Reading it changes nothing.
pub(super) struct Replay {
    pub marker: Marker,
    /// The revision that the log starts from.
    pub first_start: Revision,
    last_start: Revision,
    last_length: u64,
    pub totals: Totals,
    pub changes: Changes,
    pub bytes: usize,
    /// The highest revision that any file speaks of.
    pub highest: Revision,
    /// Why it may lack acknowledged commits.
    pub damage: Vec<String>,
    /// The start of the last file that does not follow on from the one before it.
    pub last_leap: Option<Revision>,
    /// The commit that last deleted each key.
    pub deleted_at: BTreeMap<Key, Revision>,
}

impl Replay {
    /// The marker in `head` or in the log, unless both are lost.
    pub fn marker(folder: &Path) -> io::Result<Option<Marker>> {
        let logs = starts(folder)?.into_iter().rev().map(name);
        for name in logs.chain([HEAD.to_owned()]) {
            if let Some(marker) = Marker::first_in(&read_if_there(&folder.join(name))?) {
                return Ok(Some(marker));
            }
        }
        Ok(None)
    }

    /// Leaves out the files that start before `from`.
    pub fn read(folder: &Path, marker: Marker, from: Revision) -> io::Result<Self> {
        let mut starts = starts(folder)?;
        starts.retain(|start| *start >= from);
        let first_start = starts.first().copied().unwrap_or(0);
        let mut replay = Self {
            marker,
            first_start,
            last_start: first_start,
            last_length: 0,
            totals: Totals::empty_at(first_start),
            changes: Changes::new(),
            bytes: 0,
            highest: starts.last().copied().unwrap_or(0),
            damage: Vec::new(),
            last_leap: None,
            deleted_at: BTreeMap::new(),
        };
        if starts.is_empty() {
            replay.damage.push("it has no log file".to_owned());
        }
        for start in &starts {
            replay.read_file(*start, &fs::read(folder.join(name(*start)))?)?;
        }
        let head = read_if_there(&folder.join(HEAD))?;
        match marker.open(&head).map(|it| Totals::read(&mut Reader(it))) {
            Some(Ok(head)) => replay.compare(head, starts.is_empty()),
            _ => (replay.damage).push(format!("the file {HEAD} is missing or unreadable")),
        }
        Ok(replay)
    }

    fn compare(&mut self, head: Totals, is_missing: bool) {
        let (reached, acknowledged) = (self.totals.revision, head.revision);
        self.highest = self.highest.max(reached).max(acknowledged);
        if reached < acknowledged && !is_missing {
            let name = name(self.last_start);
            self.damage.push(format!(
                "{name} ends at revision {reached}, but {acknowledged} was acknowledged"
            ));
        } else if reached == acknowledged && head != self.totals && self.damage.is_empty() {
            (self.damage).push(format!("the file {HEAD} belongs to another log"));
        }
    }

    fn read_file(&mut self, start: Revision, bytes: &[u8]) -> io::Result<()> {
        let name = name(start);
        (self.last_start, self.last_length) = (start, 0);
        if start != self.totals.revision {
            self.last_leap = Some(start);
        }
        for (place, body) in self.marker.find_all(bytes) {
            let mut reader = Reader(body);
            let (before, reached) = (reader.u64()?, self.totals.revision);
            // Each commit is synced before the next is written, so only the very last can be torn.
            if place.start as u64 != self.last_length {
                let at = self.last_length;
                (self.damage).push(format!(
                    "{name} is unreadable from byte {at} to {}",
                    place.start
                ));
            } else if before != reached {
                (self.damage).push(format!(
                    "the log leaps from revision {reached} to {before}, in {name}"
                ));
            }
            self.totals = Totals::read(&mut reader)?;
            while !reader.0.is_empty() {
                let key: Arc<str> = reader.text()?.into();
                let (revision, value) = (reader.u64()?, reader.field()?);
                let entry = (revision != DELETED).then(|| Entry {
                    key: key.clone(),
                    value: Bytes::copy_from_slice(value),
                    revision,
                });
                self.bytes += pending_bytes(&key, value);
                if entry.is_none() {
                    (self.deleted_at).insert(Key(key.clone()), self.totals.revision);
                }
                self.changes.insert(Key(key), entry);
            }
            self.last_length = place.end as u64;
        }
        if self.last_length == 0 {
            self.damage.push(format!("{name} holds nothing readable"));
        }
        Ok(())
    }
}

/// About what a change costs, in the log and in memory, until sled has it.
pub(super) fn pending_bytes(key: &str, value: &[u8]) -> usize {
    crate::entry::OVERHEAD + key.len() + value.len()
}

/// A missing file reads as an empty one.
pub(super) fn read_if_there(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => bytes,
    }
}
