//! What is in a bucket, by the S3 API alone.

use percent_encoding::percent_decode_str;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::signed::{AccessKey, Call, Result, Service, Unless};
use crate::{drivers::driver::Failure, osb::encode};

/// A page has up to 1,000 objects.
const MOST_PAGES_MEASURED: usize = 10;

/// A bucket, and the key that it is reached with.
pub struct Objects<'a> {
    pub s3: &'a Service,
    pub key: &'a AccessKey,
    pub bucket: &'a str,
}

/// A page of objects, of versions or of uploads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    contents: Vec<Entry>,
    version: Vec<Entry>,
    delete_marker: Vec<Entry>,
    upload: Vec<Entry>,
    encoding_type: Option<String>,
    next_continuation_token: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
struct Entry {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_id: Option<String>,
    #[serde(skip_serializing)]
    upload_id: Option<String>,
    #[serde(skip_serializing)]
    size: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Delete {
    object: Vec<Entry>,
    quiet: bool,
}

/// A batch is answered with 200 even if nothing in it was deleted.
#[derive(Deserialize)]
struct DeleteResult {
    #[serde(default, rename = "Error")]
    errors: Vec<DeleteError>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DeleteError {
    code: String,
    message: String,
}

#[derive(Clone, Copy)]
pub enum Listing {
    Objects,
    /// With the markers of deleted objects.
    Versions,
    /// Those that were begun and not finished.
    Uploads,
}

impl Objects<'_> {
    /// A new key reaches all of a cluster only after a while, and so does its permission.
    pub async fn until_key_works(&self) -> Result<(), Failure> {
        let mut patience = self.s3.api.patience();
        loop {
            let Err(error) = self.list(Listing::Objects, "&max-keys=1").await else {
                return Ok(());
            };
            if !matches!(error.failure, Failure::Denied(_)) {
                return Err(error.failure);
            }
            if !patience.again().await {
                let (code, bucket) = (error.code, self.bucket);
                return Err(Failure::Denied(format!(
                    "the new key still gets {code} from the bucket {bucket}; check that spec.url and adminURL are one server's, and that no policy there forbids it"
                )));
            }
        }
    }

    /// Of the current objects. `None` if they are too many to list at each observation.
    pub async fn bytes(&self) -> Result<Option<u64>> {
        let (mut bytes, mut from) = (0, String::new());
        for _ in 0..MOST_PAGES_MEASURED {
            let page = self.list(Listing::Objects, &from).await?;
            bytes = (page.contents.iter().map(|it| it.size)).fold(bytes, u64::saturating_add);
            match page.next_continuation_token.filter(|it| !it.is_empty()) {
                Some(token) => from = format!("&continuation-token={}", encode(&token)),
                None => return Ok(Some(bytes)),
            }
        }
        Ok(None)
    }

    pub async fn has_any(&self, listing: Listing) -> Result<bool> {
        Ok(!self.list(listing, "").await?.into_entries().is_empty())
    }

    /// Removes all that each listing shows. A large bucket takes several calls, each of which gets further.
    pub async fn empty(&self, listings: [Listing; 2]) -> Result<()> {
        let (patience, mut removed) = (self.s3.api.patience(), 0);
        for listing in listings {
            loop {
                // What was removed is no longer listed, so the first page is always the next.
                let entries = self.list(listing, "").await?.into_entries();
                if entries.is_empty() {
                    break;
                }
                if removed > 0 && patience.is_over() {
                    return Err(Failure::Busy(format!(
                        "the bucket {} is still being emptied; this attempt removed {removed} objects",
                        self.bucket
                    ))
                    .into());
                }
                removed += entries.len();
                self.remove(entries).await?;
            }
        }
        Ok(())
    }

    async fn list(&self, listing: Listing, more: &str) -> Result<Page> {
        let (action, query) = match listing {
            Listing::Objects => ("ListBucket", "list-type=2"),
            Listing::Versions => ("ListBucketVersions", "versions"),
            Listing::Uploads => ("ListBucketMultipartUploads", "uploads"),
        };
        let path = format!("{}?{query}&encoding-type=url{more}", self.bucket);
        self.s3
            .read(self.key, Call::new(action, Method::GET, path))
            .await
    }

    async fn remove(&self, entries: Vec<Entry>) -> Result<()> {
        let (batch, singles): (Vec<_>, Vec<_>) = entries.into_iter().partition(Entry::fits_a_batch);
        for entry in singles {
            let (action, query) = match (&entry.upload_id, &entry.version_id) {
                (Some(id), _) => ("AbortMultipartUpload", format!("?uploadId={}", encode(id))),
                (_, Some(id)) => ("DeleteObjectVersion", format!("?versionId={}", encode(id))),
                _ => ("DeleteObject", String::new()),
            };
            let Some(key) = path_of(&entry.key) else {
                continue;
            };
            let call = Call::new(
                action,
                Method::DELETE,
                format!("{}/{key}{query}", self.bucket),
            );
            self.s3.call(self.key, call).await.unless("NoSuchUpload")?;
        }
        if batch.is_empty() {
            return Ok(());
        }
        let call = Call::new(
            "DeleteObjectVersion",
            Method::POST,
            format!("{}?delete", self.bucket),
        );
        let call = call.with_xml(&Delete {
            object: batch,
            quiet: true,
        })?;
        let result: DeleteResult = self.s3.read(self.key, call).await?;
        match result.errors.iter().find(|it| it.code != "NoSuchKey") {
            None => Ok(()),
            Some(DeleteError { code, message }) => Err(Failure::Busy(format!(
                "an object in {} cannot be deleted: {message} ({code}); check the admin's rights, the bucket's policy and its object locks",
                self.bucket
            ))
            .into()),
        }
    }
}

impl Page {
    fn into_entries(self) -> Vec<Entry> {
        let lists = [self.contents, self.version, self.delete_marker, self.upload];
        let mut entries: Vec<_> = lists.into_iter().flatten().collect();
        if self.encoding_type.as_deref() == Some("url") {
            for Entry { key, .. } in &mut entries {
                *key = percent_decode_str(&key.replace('+', " "))
                    .decode_utf8_lossy()
                    .into();
            }
        }
        // An upload that no URL can name cannot be aborted. It goes with its bucket.
        entries.retain(|it| it.upload_id.is_none() || path_of(&it.key).is_some());
        entries
    }
}

impl Entry {
    /// XML cannot hold every character, and some parsers trim text.
    fn fits_a_batch(&self) -> bool {
        let is_unfit = |it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}');
        self.upload_id.is_none() && self.key.trim() == self.key && !self.key.contains(is_unfit)
    }
}

/// A URL drops the segments `.` and `..`, and so could name another bucket. `None` for a key that is only that.
fn path_of(key: &str) -> Option<String> {
    let is_dots = |segment: &str| matches!(segment, "." | "..");
    match key.split('/').any(is_dots) {
        true => (!is_dots(key)).then(|| encode(key)),
        false => Some(encode(key).replace("%2F", "/")),
    }
}
