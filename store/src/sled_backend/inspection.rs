//! Judges a stopped store without changing it.

use std::{cmp::Ordering, fs::File, io, path::Path};

use super::{
    block::{Changes, END},
    checksums::Checksums,
    contents::{Blocks, Contents},
    files::{self, DB},
    frame::Marker,
    loader,
    log::Replay,
    progress,
    scan::Scan,
};
use crate::entry::{Entry, Revision};

/// More would not help the reader.
const MOST_FINDINGS: usize = 8;

/// How far sled's files can be trusted.
pub(super) enum Trust {
    /// They are as sled left them. If it was interrupted, it will lose nothing but a part of that checkpoint.
    Unchanged(Checksums),
    /// sled was interrupted while it wrote, and only the totals can tell what it has kept.
    Interrupted,
    /// A segment that sled needed is missing. sled may have given it back since; if not, its recovery would erase more.
    LacksSegment,
    /// Something else has changed them.
    Altered,
}

impl Trust {
    /// For files that differ from `checksums` in nothing but whole segments at the end of `db`.
    fn by_length(checksums: Checksums, folder: &Path) -> io::Result<Self> {
        let db = File::open(folder.join(DB))?;
        let count = files::segments_in(&db)?;
        let mut blank = count..files::length_in_segments(&db)?;
        Ok(match count.cmp(&checksums.segment_count()) {
            Ordering::Less if blank.any(|index| checksums.had_header(index)) => Self::Altered,
            Ordering::Less => Self::LacksSegment,
            Ordering::Equal => Self::Unchanged(checksums),
            Ordering::Greater => Self::Interrupted,
        })
    }
}

pub struct Inspection {
    pub(super) replay: Replay,
    pub(super) contents: Contents,
    pub(super) trust: Trust,
    /// What is wrong with the files. The store may be whole all the same.
    pub findings: Vec<String>,
    /// Whether every acknowledged write is there.
    pub is_whole: bool,
}

impl Inspection {
    /// Reads every block.
    pub fn thorough(folder: &Path) -> io::Result<Self> {
        Self::of(folder, true)
    }

    /// Unless `is_thorough`, files that match their checksums are taken as whole, and the blocks are left closed.
    pub(super) fn of(folder: &Path, is_thorough: bool) -> io::Result<Self> {
        let draft = loader::draft_of(folder);
        let folder = if loader::is_half_replaced(folder) {
            &draft
        } else {
            folder
        };
        files::await_release(folder)?;
        let marker = match Replay::marker(folder)? {
            Some(marker) => marker,
            None => Scan::marker(folder)?.map_or_else(Marker::random, Ok)?,
        };
        let all = Self::with_log_from(0, folder, marker, is_thorough)?;
        if let Some(start) = all.replay.last_leap {
            let mut later = Self::with_log_from(start, folder, marker, true)?;
            if later.is_whole {
                let finding = format!("the log files before revision {start} do not belong");
                later.findings.push(finding);
                return Ok(later);
            }
        }
        Ok(all)
    }

    fn with_log_from(
        from: Revision,
        folder: &Path,
        marker: Marker,
        is_thorough: bool,
    ) -> io::Result<Self> {
        let mut replay = Replay::read(folder, marker, from)?;
        let mut findings = std::mem::take(&mut replay.damage);
        let mut is_whole = findings.is_empty();
        let logged = replay.first_start..=replay.totals.revision;
        let checksums = Checksums::load(folder, marker)?;
        let in_blocks = checksums.as_ref().map_or(0, |it| it.revision);
        let trust = match checksums {
            None => match progress::trust(folder, marker)? {
                Trust::Unchanged(it) if !logged.contains(&it.revision) => Trust::Interrupted,
                trust => trust,
            },
            Some(checksums) => match checksums.differences(folder)? {
                none if none.is_empty() && logged.contains(&checksums.revision) => {
                    Trust::by_length(checksums, folder)?
                }
                differences => {
                    findings.extend(differences);
                    Trust::Altered
                }
            },
        };
        let closed = Blocks::closed();
        let contents = Contents::new(closed, std::mem::take(&mut replay.changes), replay.bytes);
        if is_thorough || !is_whole || !matches!(trust, Trust::Unchanged(_)) {
            let scan = Scan::of(folder, marker)?;
            let gaps = scan.gaps(b"", END);
            let blocks = Blocks::Scanned(scan);
            let found = contents.totals(&blocks, replay.totals.revision)?;
            if found != replay.totals {
                findings.extend(is_whole.then(|| match (found.keys, replay.totals.keys) {
                    (found, due) if found == due => {
                        "some records are older than those acknowledged".to_owned()
                    }
                    (found, due) => {
                        format!("it holds {found} records, but {due} were acknowledged")
                    }
                }));
                findings.extend(gaps.iter().map(|(from, to)| describe_gap(from, to)));
                is_whole = false;
            }
            *contents.blocks.write() = blocks;
            if !is_whole {
                drop_outdated_changes(&contents, &replay, in_blocks)?;
            }
        }
        findings.truncate(MOST_FINDINGS);
        Ok(Self {
            replay,
            contents,
            trust,
            findings,
            is_whole,
        })
    }

    /// The highest revision that the files speak of.
    pub fn revision(&self) -> Revision {
        self.replay.highest
    }

    /// How many records the last commit that can be read had counted.
    pub fn keys(&self) -> u64 {
        self.replay.totals.keys
    }

    pub fn get(&self, key: &str) -> io::Result<Option<Entry>> {
        self.contents.get(key)
    }

    /// Gives `visit` every record that is left, in key order.
    pub fn each_entry(&self, mut visit: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        let blocks = self.contents.blocks.read();
        let mut entries = self.contents.entries(&blocks, Vec::new(), END);
        entries.try_for_each(|entry| visit(entry?))
    }

    /// Why the store is refused, and what to do.
    pub fn refusal(&self, folder: &Path) -> String {
        format!(
            "the store in {} is damaged: {}. Nothing was changed. Restore a backup with `sutler restore`, or keep what is left with `sutler salvage`",
            folder.display(),
            self.findings.join("; ")
        )
    }
}

/// A log file may be from an older copy, and must not undo in a salvage what the blocks have gained since.
/// They are known to hold every commit up to `in_blocks`.
fn drop_outdated_changes(
    contents: &Contents,
    replay: &Replay,
    in_blocks: Revision,
) -> io::Result<()> {
    let changes = std::mem::take(&mut contents.pending.lock().newest);
    let mut kept = Changes::new();
    for (key, change) in changes {
        let revision = (change.as_ref()).map_or_else(|| replay.deleted_at[&key], |it| it.revision);
        let held = contents.get(&key.0)?.map_or(0, |it| it.revision);
        if revision > in_blocks.max(held) {
            kept.insert(key, change);
        }
    }
    contents.pending.lock().newest = kept;
    Ok(())
}

fn describe_gap(from: &[u8], to: &[u8]) -> String {
    let quote = |key: &[u8]| format!("{:?}", String::from_utf8_lossy(key));
    let from = if from.is_empty() {
        "the first".to_owned()
    } else {
        quote(from)
    };
    let to = if to == END {
        "the last".to_owned()
    } else {
        quote(to)
    };
    format!("the keys from {from} to {to} cannot be read")
}
