//! The data directory: its lock, its format, and the key that it was sealed with.
//!
//! Each format has its own sled folder, `store-N`, and the file `FORMAT` says which is live. An
//! upgrade works on a copy and rewrites `FORMAT` last. So a crash midway harms nothing, and the
//! old folder is the way back. Every refusal comes before the first change.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use sutler_store::{
    Error, Location, Options, Result, Store,
    backup::{self, Summary},
    crash, durable,
    seal::{Keyring, SealingKey},
};

use crate::{
    checks, database,
    keys::KnownKeys,
    steps::{self, STEPS, Step},
};

const FORMAT_FILE: &str = "FORMAT";
const FINGERPRINT_FILE: &str = "key.fingerprint";
/// What the old store looked like at the last upgrade, which tells a way back from a stale `FORMAT`.
const UPGRADED_FILE: &str = "upgraded";
/// Where a restore builds its store. While it exists, the directory does not open.
const RESTORING_FOLDER: &str = "restoring";
const PRIVATE: u32 = 0o700;

/// A data directory that no other process can use while this lives.
pub struct DataDir {
    path: PathBuf,
    steps: &'static [Step],
    /// `None` until a sled store has first been opened here.
    format: Option<u32>,
    fingerprint: Option<String>,
    _lock: File,
}

/// An open store. Keep it until the store is closed: it holds the directory's lock.
pub struct Opened {
    pub store: Store,
    _directory: DataDir,
}

impl DataDir {
    /// Creates the directory if need be. Refuses one that is in use or has a newer format.
    pub fn lock(path: &Path) -> Result<Self> {
        Self::lock_with(path, &STEPS)
    }

    pub(crate) fn lock_with(path: &Path, steps: &'static [Step]) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(PRIVATE)
            .create(path)
            .map_err(cannot("create", path))?;
        // Locking the directory itself leaves no file behind.
        let lock = File::open(path).map_err(cannot("open", path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Open(format!(
                "the data directory {} is in use by another process; stop that one, or choose another --data-dir",
                path.display()
            )),
            TryLockError::Error(error) => cannot("lock", path)(error),
        })?;
        let format = read_format(&path.join(FORMAT_FILE))?;
        let place = format!("the data directory {}", path.display());
        checks::check_format(&place, format.unwrap_or(1), steps::newest(steps))?;
        let fingerprint = read_line(&path.join(FINGERPRINT_FILE))?;
        Ok(Self {
            path: path.to_owned(),
            steps,
            format,
            fingerprint,
            _lock: lock,
        })
    }

    /// Whether the sled store here already has a key, so that making a new one would be wrong.
    pub fn is_sealed(&self) -> bool {
        self.fingerprint.is_some()
    }

    /// Names the key that the sled store here needs.
    pub fn key_fingerprint(&self) -> Option<&str> {
        self.fingerprint.as_deref()
    }

    /// Opens the sled store here, or the one at `postgres_url`. A store remembers the first `key`
    /// that it is opened with, and refuses any other before it changes anything.
    pub async fn open(
        self,
        postgres_url: Option<&str>,
        key: &SealingKey,
        configure: impl FnOnce(&mut Options),
    ) -> Result<Opened> {
        (self.open_with_keys(postgres_url, &key.clone().into(), configure)).await
    }

    /// Like [`Self::open`], for a store that may need old keys. `keys` then seals as the store says.
    pub async fn open_with_keys(
        self,
        postgres_url: Option<&str>,
        keys: &Keyring,
        configure: impl FnOnce(&mut Options),
    ) -> Result<Opened> {
        let location = match postgres_url {
            Some(url) => Location::Postgres(url.to_owned()),
            None => Location::Sled(self.folder(steps::newest(self.steps))),
        };
        let mut options = Options::new(location);
        configure(&mut options);
        let store = match postgres_url {
            Some(url) => database::open(url, options, keys, self.steps).await?,
            None => self.open_sled(options, keys).await?,
        };
        self.make_private();
        Ok(Opened {
            store,
            _directory: self,
        })
    }

    async fn open_sled(&self, options: Options, keys: &Keyring) -> Result<Store> {
        let place = format!("the data directory {}", self.path.display());
        self.check_live_folder()?;
        let known = KnownKeys::check(&place, self.fingerprint.as_deref(), keys)?;
        let newest = steps::newest(self.steps);
        let upgraded_from = self.format.filter(|format| *format < newest);
        if let Some(format) = upgraded_from {
            self.upgrade(keys.require(&place, known.first())?, format, newest)
                .await?;
        }
        let store = Store::open(options).await?;
        if self.format != Some(newest) {
            crash::point("upgrade");
            self.write_line(FORMAT_FILE, &newest.to_string())?;
            durable::sync_parent(&self.path)
                .map_err(cannot("sync the folder above", &self.path))?;
        }
        if let Some(format) = upgraded_from {
            self.write_line(UPGRADED_FILE, &self.listing(format)?)?;
        }
        let store = known.adopt(&place, store, keys).await?;
        if self.fingerprint.as_ref() != Some(&known.0) {
            self.write_line(FINGERPRINT_FILE, &known.0)?;
        }
        Ok(store)
    }

    /// Refuses a directory in which the files around the store are lost or out of date.
    pub(crate) fn check_live_folder(&self) -> Result<()> {
        let place = format!("the data directory {}", self.path.display());
        if self.path.join(RESTORING_FOLDER).exists() {
            return Err(Error::Open(format!(
                "a restore into {place} did not finish; run `sutler restore` again"
            )));
        }
        let newest = steps::newest(self.steps);
        if self.format.is_none() && (1..newest).any(|older| self.folder(older).exists()) {
            return Err(Error::Open(format!(
                "{place} has no file {FORMAT_FILE}; write the number of its live store-N folder there, or restore a backup"
            )));
        }
        let live = self.format.unwrap_or(newest);
        if (self.format.is_some() || self.is_sealed()) && !Location::holds_sled(&self.folder(live))
        {
            return Err(Error::Open(format!(
                "{} is missing or empty; put it back, or restore a backup into a new data directory",
                self.folder(live).display()
            )));
        }
        if live < newest
            && self.folder(newest).exists()
            && read_line(&self.path.join(UPGRADED_FILE))? == Some(self.listing(live)?)
        {
            return Err(Error::Open(format!(
                "the file {FORMAT_FILE} in {place} says {live}, but store-{newest} is newer than store-{live}; write {newest} there, or take a backup of store-{newest} and remove it to upgrade again"
            )));
        }
        Ok(())
    }

    /// The files of a format's store, with their lengths. Any server that runs on it changes this.
    fn listing(&self, format: u32) -> Result<String> {
        let folder = self.folder(format);
        let describe = |file: io::Result<fs::DirEntry>| {
            let file = file?;
            let length = Some(file.metadata()?)
                .filter(|it| it.is_file())
                .map_or(0, |it| it.len());
            Ok(format!(
                "store-{format}/{}:{length}",
                file.file_name().display()
            ))
        };
        let files = fs::read_dir(&folder).and_then(|files| files.map(describe).collect());
        let mut files: Vec<String> = files.map_err(cannot("read", &folder))?;
        files.sort();
        Ok(files.join(" "))
    }

    async fn upgrade(&self, key: &SealingKey, from: u32, to: u32) -> Result<()> {
        let (old, new) = (self.folder(from), self.folder(to));
        remove_folder(&new)?;
        let outcome = async {
            copy_folder(&old, &new).map_err(cannot("copy", &old))?;
            sutler_store::convert_from_format_1(&new)?;
            steps::run(Location::Sled(new.clone()), key, self.steps, from).await
        }
        .await;
        if outcome.is_err() {
            // It may be what filled the disk, and the older version needs that room.
            let _ = fs::remove_dir_all(&new);
        }
        outcome
    }

    /// The directory may already hold other files, such as the key.
    pub(crate) async fn restore(self, file: &Path, summary: &Summary) -> Result<()> {
        let draft = self.path.join(RESTORING_FOLDER);
        let has_store = (1..=steps::newest(self.steps)).any(|format| self.folder(format).exists());
        if has_store || (self.format.is_some() && !draft.exists()) {
            return Err(Error::Open(format!(
                "the data directory {} is already used; restore into a new one",
                self.path.display()
            )));
        }
        self.make_private();
        remove_folder(&draft)?;
        checks::check_unchanged(file, summary, &backup::load_into_sled(file, &draft).await?)?;
        self.write_line(FINGERPRINT_FILE, &summary.key_fingerprint)?;
        self.write_line(FORMAT_FILE, &summary.format.to_string())?;
        fs::rename(&draft, self.folder(summary.format))
            .and_then(|()| durable::sync(&self.path))
            .and_then(|()| durable::sync_parent(&self.path))
            .map_err(cannot("finish restoring into", &self.path))
    }

    /// A mounted volume may belong to someone else, which is no reason not to start.
    fn make_private(&self) {
        if let Err(error) = fs::set_permissions(&self.path, Permissions::from_mode(PRIVATE)) {
            tracing::warn!(%error, path = %self.path.display(), "cannot set the data directory's mode to 0700");
        }
    }

    pub(crate) fn folder(&self, format: u32) -> PathBuf {
        self.path.join(format!("store-{format}"))
    }

    fn write_line(&self, name: &str, line: &str) -> Result<()> {
        let path = self.path.join(name);
        durable::write(&path, format!("{line}\n").as_bytes()).map_err(cannot("write", &path))
    }
}

fn read_format(path: &Path) -> Result<Option<u32>> {
    let Some(line) = read_line(path)? else {
        return Ok(None);
    };
    match line.parse() {
        Ok(format) if format > 0 => Ok(Some(format)),
        _ => Err(Error::Open(format!(
            "{} should hold a format version, such as 1; correct it, or restore a backup",
            path.display()
        ))),
    }
}

fn read_line(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path)(error)),
    }
}

fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(cannot("remove", path)(error)),
        _ => Ok(()),
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for item in fs::read_dir(from)? {
        let item = item?;
        let target = to.join(item.file_name());
        if item.file_type()?.is_dir() {
            copy_folder(&item.path(), &target)?;
        } else {
            fs::copy(item.path(), &target)?;
            durable::sync(&target)?;
            crash::point("upgrade");
        }
    }
    durable::sync(to)
}

pub(crate) fn cannot(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Open(format!("cannot {action} {}: {error}", path.display()))
}
