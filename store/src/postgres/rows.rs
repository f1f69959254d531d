//! Entries and changes as rows.
//!
//! The log has one row for each group, since a row for each change would double the database's work.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use tokio_postgres::Row;

use super::connection::{Connection, Sql};
use crate::{
    entry::{Change, Entry, KeyRange, Page, Revision},
    error::{Error, Result},
};

/// Bounds the rows that one scan makes the database visit.
const LONGEST_PAGE: usize = 1024;

/// The database's state, and some of the changes that led to it.
pub(super) struct Log {
    pub head: Revision,
    pub format: i32,
    /// Bytes ever appended to the log.
    pub logged: i64,
    pub epoch: i64,
    pub changes: Vec<Arc<Change>>,
    /// The commit that `changes` end with.
    pub last_commit: Option<Commit>,
    /// The id of the commit that the log has at the revision asked about, unless that has been pruned.
    pub earlier_commit_id: Option<i64>,
}

/// One row of the log. Its random id tells it from a commit that got the same revision after a failover.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Commit {
    pub revision: Revision,
    pub id: i64,
}

impl Log {
    pub fn from_rows(rows: &[Row]) -> Result<Self> {
        let row = only(rows)?;
        let mut changes = Vec::new();
        for mut group in row.try_get::<_, Vec<&[u8]>>(4)? {
            while !group.is_empty() {
                let change = decode(&mut group)
                    .ok_or_else(|| Error::Corrupt("a row of sutler_log is incomplete".into()))?;
                changes.push(Arc::new(change));
            }
        }
        let ids: Vec<i64> = row.try_get(5)?;
        Ok(Self {
            last_commit: (changes.last().zip(ids.last())).map(|(change, id)| Commit {
                revision: change.revision,
                id: *id,
            }),
            earlier_commit_id: row.try_get(6)?,
            head: revision(row, 0)?,
            format: row.try_get(1)?,
            logged: row.try_get(2)?,
            epoch: row.try_get(3)?,
            changes,
        })
    }
}

/// For each change: key, revision, value, previous value and, if there is one, its revision.
/// Text and values follow their length, where -1 stands for none.
pub(super) fn encode(changes: &[Arc<Change>]) -> Vec<u8> {
    fn put(group: &mut Vec<u8>, bytes: Option<&[u8]>) {
        group.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
        group.extend_from_slice(bytes.unwrap_or_default());
    }
    let mut group = Vec::with_capacity(changes.iter().map(|change| change.weight()).sum());
    for change in changes {
        put(&mut group, Some(change.key.as_bytes()));
        group.put_u64(change.revision);
        put(&mut group, change.value.as_deref());
        put(
            &mut group,
            change.previous.as_ref().map(|previous| &*previous.value),
        );
        if let Some(previous) = &change.previous {
            group.put_u64(previous.revision);
        }
    }
    group
}

fn decode(group: &mut &[u8]) -> Option<Change> {
    fn take<'a>(group: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
        match usize::try_from(group.try_get_i32().ok()?) {
            Ok(length) => group.split_off(..length).map(Some),
            Err(_) => Some(None),
        }
    }
    let key: Arc<str> = str::from_utf8(take(group)??).ok()?.into();
    let revision = group.try_get_u64().ok()?;
    let value = take(group)?.map(Bytes::copy_from_slice);
    let previous = match take(group)?.map(Bytes::copy_from_slice) {
        Some(value) => Some(Entry {
            key: key.clone(),
            value,
            revision: group.try_get_u64().ok()?,
        }),
        None => None,
    };
    Some(Change {
        key,
        revision,
        value,
        previous,
        is_echo: false,
    })
}

/// Entries as the three arrays that `unnest` turns back into rows.
#[derive(Default)]
pub(super) struct Columns<'a> {
    pub keys: Vec<&'a [u8]>,
    pub revisions: Vec<i64>,
    pub values: Vec<&'a [u8]>,
}

impl<'a> Columns<'a> {
    pub fn push(&mut self, key: &'a str, revision: Revision, value: &'a [u8]) {
        self.keys.push(key.as_bytes());
        self.revisions.push(revision.cast_signed());
        self.values.push(value);
    }
}

/// `None` for the row of nulls that a read gives when it finds nothing.
pub(super) fn entry(row: &Row) -> Result<Option<Entry>> {
    let Some(key) = row.try_get::<_, Option<&[u8]>>(0)? else {
        return Ok(None);
    };
    let key = str::from_utf8(key)
        .map_err(|_| Error::Corrupt("a key in sutler_entries is not UTF-8".into()))?;
    Ok(Some(Entry {
        key: key.into(),
        revision: revision(row, 1)?,
        value: Bytes::copy_from_slice(row.try_get(2)?),
    }))
}

/// The entry, and the head at the time of the read.
pub(super) async fn get(connection: &Connection, key: &str) -> Result<(Option<Entry>, Revision)> {
    let rows = connection.query(Sql::Get, &[&key.as_bytes()]).await?;
    let row = only(&rows)?;
    Ok((entry(row)?, revision(row, 3)?))
}

/// The page, and the head at the time of the read.
pub(super) async fn scan(
    connection: &Connection,
    range: &KeyRange,
    limit: usize,
) -> Result<(Page, Revision)> {
    let limit = limit.min(LONGEST_PAGE);
    let start = match range.start() {
        std::ops::Bound::Excluded(after) => [after.as_bytes(), &[0]].concat(),
        _ => range.prefix.as_bytes().to_vec(),
    };
    let rows = connection
        .query(
            Sql::Scan,
            &[&start, &range.end(), &(limit as i64), &(Page::BYTES as i64)],
        )
        .await?;
    let page = Page::collect(rows.iter().filter_map(|row| entry(row).transpose()), limit)?;
    Ok((page, revision(only(&rows)?, 3)?))
}

fn revision(row: &Row, column: usize) -> Result<Revision> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}

fn only(rows: &[Row]) -> Result<&Row> {
    rows.first()
        .ok_or_else(|| Error::Corrupt("the table sutler_head is empty".into()))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Bytes that look like lengths, or like parts of a letter.
    const BYTES: [u8; 6] = [0, 1, 4, 0x7F, 0xC3, 0xFF];

    /// One change as the log holds it. Written out here, since stored rows must stay readable.
    fn any_row(random: &mut Rng) -> Vec<u8> {
        let key = ["", "o/a", "é\0😀"][random.usize(..3)];
        let mut row = Vec::new();
        row.put_i32(key.len() as i32);
        row.extend_from_slice(key.as_bytes());
        row.put_u64(random.u64(..));
        for is_previous in [false, true] {
            let length = random.i32(-1..4);
            row.put_i32(length);
            row.extend((0..length).map(|_| BYTES[random.usize(..BYTES.len())]));
            if is_previous && length >= 0 {
                row.put_u64(random.u64(..));
            }
        }
        row
    }

    #[test]
    fn a_group_reads_back_change_by_change_and_no_change_reads_when_cut_short() {
        for seed in 0..500 {
            let mut random = Rng::with_seed(seed);
            let rows = [any_row(&mut random), any_row(&mut random)];
            let group = rows.concat();
            let mut rest = group.as_slice();
            for row in rows {
                let change = decode(&mut rest).unwrap();
                assert_eq!(encode(&[Arc::new(change)]), row, "seed {seed}");
                assert!(
                    (0..row.len()).all(|end| decode(&mut &row[..end]).is_none()),
                    "seed {seed}"
                );
            }
            assert!(rest.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn a_damaged_change_is_refused_or_accounts_for_every_byte_that_was_read() {
        for seed in 0..2000 {
            let mut random = Rng::with_seed(seed);
            let mut group = [any_row(&mut random), any_row(&mut random)].concat();
            for _ in 0..random.usize(1..4) {
                let place = random.usize(..group.len());
                group[place] = BYTES[random.usize(..BYTES.len())];
            }
            let mut rest = group.as_slice();
            if let Some(change) = decode(&mut rest) {
                let again = encode(&[Arc::new(change.clone())]);
                assert_eq!(again.len() + rest.len(), group.len(), "seed {seed}");
                assert_eq!(decode(&mut again.as_slice()), Some(change), "seed {seed}");
            }
        }
    }
}
