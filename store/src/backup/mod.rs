//! A copy of one snapshot that does not depend on the backend, written and read in bounded memory.
//!
//! `sutler-migrations` wraps these with the checks of format, key and target.

mod format;

use std::{
    io,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

pub use self::format::Summary;
use self::format::{Decoder, Encoder};
use crate::{
    entry::{KeyRange, Revision},
    error::{Error, Result},
    index,
    postgres::Session,
    seal::SealingKey,
    sled_backend::{self, Inspection},
    snapshot::Snapshot,
};

/// A restore raises the revision by at least this much, which is how a server can tell that there was one.
pub const RESTORE_LEAP: Revision = 1 << 32;

/// The bytes of a backup, about 1 MiB at a time.
pub type Backup = BoxStream<'static, Result<Bytes>>;

/// Every key of `snapshot`. An error ends the stream with no checksum, so it cannot be restored.
pub fn stream(snapshot: Snapshot, format: u32, key: &SealingKey) -> Backup {
    stream_needing(snapshot, format, &key.fingerprint())
}

/// Like [`stream`], given what [`Summary::key_fingerprint`] is to say.
pub fn stream_needing(snapshot: Snapshot, format: u32, fingerprints: &str) -> Backup {
    let mut encoder = Encoder::default();
    let header = encoder.header(format, snapshot.revision(), fingerprints);
    let body = stream::try_unfold(
        Some((snapshot, encoder, KeyRange::whole(""))),
        |state| async move {
            let Some((snapshot, mut encoder, mut range)) = state else {
                return Ok(None);
            };
            let page = snapshot.page(range.clone(), usize::MAX).await?;
            let Some(last) = page.entries.last() else {
                return Ok(Some((encoder.trailer(), None)));
            };
            range.after = Some(last.key.clone());
            Ok(Some((
                encoder.entries(&page.entries),
                Some((snapshot, encoder, range)),
            )))
        },
    );
    stream::iter([Ok(header)]).chain(body).boxed()
}

/// Writes a backup of what is left of a store, and gives the number of its keys. It blocks.
///
/// Index entries are left out, since they may not match what is left. A start builds them again.
pub fn salvage(
    store: &Inspection,
    format: u32,
    key_fingerprint: &str,
    out: &mut impl io::Write,
) -> io::Result<u64> {
    // Commits that no file speaks of any more may have reached sled.
    let mut revision = store.revision();
    store.each_entry(|entry| {
        revision = revision.max(entry.revision);
        Ok(())
    })?;
    let (mut encoder, mut keys) = (Encoder::default(), 0);
    out.write_all(&encoder.header(format, revision, key_fingerprint))?;
    store.each_entry(|entry| {
        if index::is_derived(&entry.key) {
            return Ok(());
        }
        keys += 1;
        out.write_all(&encoder.entries(&[entry]))
    })?;
    out.write_all(&encoder.trailer()).map(|()| keys)
}

/// Reads the whole file, and refuses it if it is truncated or damaged.
pub async fn verify(file: &Path) -> Result<Summary> {
    let file = file.to_owned();
    blocking(move || {
        let mut decoder = Decoder::open(&file)?;
        while decoder.page()?.more {}
        Ok(decoder.summary)
    })
    .await
}

/// Makes a sled store in the new `folder`. After a failure the caller must discard the folder.
pub async fn load_into_sled(file: &Path, folder: &Path) -> Result<Summary> {
    let (file, folder) = (file.to_owned(), folder.to_owned());
    blocking(move || {
        let mut decoder = Decoder::open(&file)?;
        sled_backend::load(&folder, restored_head(&decoder.summary), || decoder.page())?;
        Ok(decoder.summary)
    })
    .await
}

/// Fills empty tables, within a transaction that the caller has begun and commits on success.
pub async fn load_into_postgres(file: &Path, session: &Session) -> Result<Summary> {
    let file = file.to_owned();
    let mut decoder = blocking(move || Decoder::open(&file)).await?;
    session.set_head(restored_head(&decoder.summary)).await?;
    loop {
        let page;
        (page, decoder) = blocking(move || Ok((decoder.page()?, decoder))).await?;
        session.insert(&page.entries).await?;
        if !page.more {
            return Ok(decoder.summary);
        }
    }
}

/// Clients may have seen revisions after the backup's, also from an earlier restore of it, and
/// none may be used again. No store makes a million a second, so the time in microseconds is past
/// them all. The fixed leap is for a clock that is wrong.
fn restored_head(summary: &Summary) -> Revision {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    (summary.revision + RESTORE_LEAP).max(now.as_micros() as Revision)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))?
}
