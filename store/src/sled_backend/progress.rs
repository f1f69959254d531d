//! The file `progress`, which stands in for `checksums` while a checkpoint writes. Without it, a start after a kill
//! at that time would have to read every record.
//!
//! It says how far sled's log was durable, and which segments were in use then. sled only appends, and uses a segment
//! again only once what replaces it is durable. So if those segments are sound or used again, and the log goes on from
//! there without a gap, all that sled can have lost is a part of the checkpoint, which is done again.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use bytes::BufMut;

use super::{
    checksums::Checksums,
    files::{self, DB, SEGMENT_BYTES},
    frame::{Marker, Reader, put_field},
    inspection::Trust,
    log::read_if_there,
    tail::{self, Messages},
};

pub(super) const FILE: &str = "progress";
/// More than the blocks that can be written between two savings of the file.
const MOST_UNSAVED_SERIALS: u64 = 1 << 32;

pub(super) struct Progress {
    /// The last position in sled's log that is durable.
    pub reached: u64,
    /// The index in `db` and the position of each segment in use that starts before that.
    pub segments: Vec<(usize, u64)>,
    /// The sled keys of the batch that comes next, if one does.
    pub next_batch: Vec<Vec<u8>>,
}

impl Progress {
    /// `checksums` are those from before the checkpoint. It is not synced: if it is torn or too old, a start reads
    /// every record.
    pub fn save(&self, folder: &Path, marker: Marker, checksums: &Checksums) -> io::Result<()> {
        let frame = marker.frame(0, |body| {
            body.put_u64(self.reached);
            body.put_u32(self.segments.len() as u32);
            for (index, position) in &self.segments {
                body.put_u32(*index as u32);
                body.put_u64(*position);
            }
            body.put_u32(self.next_batch.len() as u32);
            self.next_batch.iter().for_each(|key| put_field(body, key));
            checksums.of_finished(&self.segments).write_to(body);
        });
        let mut options = File::options();
        let file = options.write(true).create(true).truncate(false);
        file.open(folder.join(FILE))?.write_all_at(&frame, 0)
    }

    fn read(reader: &mut Reader) -> io::Result<Self> {
        Ok(Self {
            reached: reader.u64()?,
            segments: (0..reader.u32()?)
                .map(|_| Ok((reader.u32()? as usize, reader.u64()?)))
                .collect::<io::Result<_>>()?,
            next_batch: (0..reader.u32()?)
                .map(|_| reader.field().map(<[u8]>::to_vec))
                .collect::<io::Result<_>>()?,
        })
    }
}

/// Gives the checksums to go on with, if sled can be left to recover by itself. It reads all of sled's files.
pub(super) fn trust(folder: &Path, marker: Marker) -> io::Result<Trust> {
    let bytes = read_if_there(&folder.join(FILE))?;
    let (Some(body), Ok(db)) = (marker.open(&bytes), File::open(folder.join(DB))) else {
        return Ok(Trust::Interrupted);
    };
    let mut reader = Reader(body);
    let Progress {
        reached,
        segments,
        next_batch,
    } = Progress::read(&mut reader)?;
    let found = tail::positions(&db)?;
    let is_there = |(index, position): &(usize, u64)| found.get(*index) == Some(&Some(*position));
    let is_used_again = |(index, _): &(usize, u64)| found.get(*index) > Some(&Some(reached));
    let (kept, gone): (Vec<_>, Vec<_>) = segments.into_iter().partition(is_there);
    if !gone.iter().all(is_used_again) {
        return Ok(Trust::LacksSegment);
    }
    let mut checksums = Checksums::read(&mut reader)?.of_finished(&kept);
    checksums.resize(files::segments_in(&db)?);

    // Free segments too, since sled reads them as it recovers, and may take a fault there for the end of its log.
    let (mut messages, mut buffer) = (Messages::default(), Vec::new());
    for index in (0..checksums.segment_count()).filter(|index| !checksums.covers(*index)) {
        let segment = files::read_segment(&db, index, &mut buffer)?;
        messages.add(index as u64 * SEGMENT_BYTES, segment);
    }
    if messages.lack_durable_segment_after(reached) {
        return Ok(Trust::LacksSegment);
    }
    let is_recoverable = messages.survive_recovery_up_to(reached)
        && messages.batches_after(reached) <= usize::from(!next_batch.is_empty())
        && checksums.differences(folder)?.is_empty();
    checksums.last_serial += MOST_UNSAVED_SERIALS;
    checksums.interrupted_batch = next_batch;
    Ok(match is_recoverable {
        true => Trust::Unchanged(checksums),
        false => Trust::Interrupted,
    })
}
