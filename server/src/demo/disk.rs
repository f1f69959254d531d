//! Buckets as plain files, so a write costs one small file and memory holds nothing:
//!
//! ```text
//! buckets/ID/bucket.json            the Bucket; without it, the rest is litter
//! buckets/ID/values/KEY
//! buckets/ID/snapshots/NUMBER/KEY   hard links: a value is replaced, never changed in place
//! ```

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{
    bucket::{Bucket, Job, Work},
    refusal::Refusal,
};

/// Three times this, all of it escaped, still fits in a file name.
const LONGEST_NAME: usize = 80;
const RECORD: &str = "bucket.json";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// Any text of a fitting length, made safe as a file name or a URL's path segment.
pub fn escape(name: &str) -> Result<String, Refusal> {
    if name.is_empty() || name.len() > LONGEST_NAME {
        return Err(Refusal::Invalid(format!(
            "keys and ids take 1 to {LONGEST_NAME} bytes"
        )));
    }
    Ok(utf8_percent_encode(name, ESCAPED).to_string())
}

pub struct Disk {
    root: PathBuf,
    _lock: File,
}

impl Disk {
    pub fn open(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root.join("buckets"))?;
        let lock = File::create(root.join("lock"))?;
        lock.try_lock()
            .map_err(|_| io::Error::other("another demo broker is using it"))?;
        Ok(Self {
            root: root.into(),
            _lock: lock,
        })
    }

    /// The random bytes that this directory's tokens are derived from.
    pub fn seed(&self) -> io::Result<Vec<u8>> {
        let path = self.root.join("seed");
        if let Some(seed) = if_present(fs::read(&path))? {
            return Ok(seed);
        }
        let mut seed = vec![0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        self.replace(&path, &seed)?;
        Ok(seed)
    }

    /// The bucket as it is now, with any work that has had its time carried out.
    pub fn load(&self, id: &str) -> Result<Option<Bucket>, Refusal> {
        let Some(json) = if_present(fs::read(self.home(id)?.join(RECORD)))? else {
            return Ok(None);
        };
        let mut bucket: Bucket = serde_json::from_slice(&json).map_err(io::Error::from)?;
        match bucket.work.take_if(|work| work.percent_done() == 100) {
            Some(Work { job, .. }) => self.finish(bucket, job),
            None => Ok(Some(bucket)),
        }
    }

    pub fn load_all(&self) -> Result<Vec<Bucket>, Refusal> {
        let ids = list(&self.root.join("buckets"))?.into_keys();
        ids.filter_map(|id| self.load(&id).transpose()).collect()
    }

    /// Carries a job out, and gives what is left of the bucket.
    pub fn finish(&self, mut bucket: Bucket, job: Job) -> Result<Option<Bucket>, Refusal> {
        match job {
            Job::Create => {}
            Job::Reshape(shape) => bucket.shape = shape,
            Job::Delete => {
                // The record goes last, so a delete that is cut short is asked for again.
                let home = self.home(&bucket.id)?;
                for directory in [home.join("values"), home.join("snapshots"), home] {
                    if_present(fs::remove_dir_all(directory))?;
                }
                return Ok(None);
            }
        }
        self.save(&bucket)?;
        Ok(Some(bucket))
    }

    pub fn save(&self, bucket: &Bucket) -> Result<(), Refusal> {
        let json = serde_json::to_vec(bucket).map_err(io::Error::from)?;
        Ok(self.replace(&self.home(&bucket.id)?.join(RECORD), &json)?)
    }

    /// Each key, with its value's length.
    pub fn keys(&self, bucket: &Bucket) -> Result<BTreeMap<String, u64>, Refusal> {
        Ok(list(&self.values(bucket, None)?)?)
    }

    pub fn read(
        &self,
        bucket: &Bucket,
        snapshot: Option<&str>,
        key: &str,
    ) -> Result<Vec<u8>, Refusal> {
        let path = self.values(bucket, snapshot)?.join(escape(key)?);
        if_present(fs::read(path))?.ok_or(Refusal::NotFound("key"))
    }

    pub fn write(&self, bucket: &Bucket, key: &str, value: &[u8]) -> Result<(), Refusal> {
        Ok(self.replace(&self.values(bucket, None)?.join(escape(key)?), value)?)
    }

    pub fn erase(&self, bucket: &Bucket, key: &str) -> Result<(), Refusal> {
        let path = self.values(bucket, None)?.join(escape(key)?);
        if_present(fs::remove_file(path))?.ok_or(Refusal::NotFound("key"))
    }

    /// Keeps the present values under a snapshot's id, and says how many there are.
    pub fn freeze(&self, bucket: &Bucket, snapshot: &str) -> Result<usize, Refusal> {
        let (live, frozen) = (
            self.values(bucket, None)?,
            self.values(bucket, Some(snapshot))?,
        );
        // An attempt that was cut short may have left some.
        if_present(fs::remove_dir_all(&frozen))?;
        fs::create_dir_all(&frozen)?;
        let keys = self.keys(bucket)?;
        for key in keys.keys() {
            let name = escape(key)?;
            fs::hard_link(live.join(&name), frozen.join(&name))?;
        }
        Ok(keys.len())
    }

    fn home(&self, id: &str) -> Result<PathBuf, Refusal> {
        Ok(self.root.join("buckets").join(escape(id)?))
    }

    fn values(&self, bucket: &Bucket, snapshot: Option<&str>) -> Result<PathBuf, Refusal> {
        let home = self.home(&bucket.id)?;
        Ok(match snapshot {
            Some(id) => home.join("snapshots").join(escape(id)?),
            None => home.join("values"),
        })
    }

    /// Leaves the old content or the new, whenever the process dies. Only the owner may read it.
    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.root)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        file.persist(path)?;
        Ok(())
    }
}

/// A directory's unescaped names, each with its length.
fn list(directory: &Path) -> io::Result<BTreeMap<String, u64>> {
    let entries = if_present(fs::read_dir(directory))?.into_iter().flatten();
    entries
        .map(|entry| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let name = percent_decode_str(&name).decode_utf8_lossy().into_owned();
            Ok((name, entry.metadata()?.len()))
        })
        .collect()
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
