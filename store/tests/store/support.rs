//! A place for a store on any backend, and shorthand for using one.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use sutler_store::{
    Entry, Inspection, Location, Options, Revision, Snapshot, Store, Watch, postgres::Session,
};
use tempfile::TempDir;

/// Small enough that a few hundred writes overrun the history.
pub const HISTORY_BYTES: usize = 64 << 10;
/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Setup {
    pub options: Options,
    _directory: Option<TempDir>,
}

impl Setup {
    fn at(location: Location, directory: Option<TempDir>) -> Self {
        let mut options = Options::new(location);
        options.resident_prefixes = vec!["resident/".into()];
        options.history_bytes = HISTORY_BYTES;
        options.cache_bytes = 16 << 10;
        Self {
            options,
            _directory: directory,
        }
    }

    pub fn sled() -> Self {
        let directory = TempDir::new().unwrap();
        Self::at(
            Location::Sled(directory.path().join("store")),
            Some(directory),
        )
    }

    pub fn temporary() -> Self {
        Self::at(Location::Temporary, None)
    }

    /// A schema of its own, in the database that the lane throws away.
    pub async fn postgres() -> Self {
        let schema = format!("test_{}", fastrand::u64(..));
        let url = format!(
            "{}?options=-csearch_path%3D{schema}",
            lane_setting("SUTLER_TEST_POSTGRES")
        );
        let setup = Self::at(Location::Postgres(url), None);
        let tables = include_str!("../../../migrations/postgres/schema.sql");
        setup
            .session()
            .await
            .execute(&format!("CREATE SCHEMA {schema}; {tables}"))
            .await
            .unwrap();
        setup
    }

    pub fn folder(&self) -> PathBuf {
        let Location::Sled(folder) = &self.options.location else {
            panic!("not on sled")
        };
        folder.clone()
    }

    /// The stopped store has every write, and nothing is found wrong with its files.
    #[track_caller]
    pub fn assert_is_sound(&self, case: &str) {
        let found = Inspection::thorough(&self.folder()).unwrap();
        assert_eq!((found.is_whole, found.findings), (true, vec![]), "{case}");
    }

    pub fn url(&self) -> &str {
        let Location::Postgres(url) = &self.options.location else {
            panic!("not on PostgreSQL")
        };
        url
    }

    pub async fn session(&self) -> Session {
        Session::for_maintenance(self.url()).await.unwrap()
    }

    pub async fn open(&self) -> Store {
        Store::open(self.options.clone()).await.unwrap()
    }

    /// Two handles on the same data: replicas where the backend has them.
    pub async fn open_two(&self) -> [Store; 2] {
        let first = self.open().await;
        match self.options.location {
            Location::Postgres(_) => [first, self.open().await],
            _ => [first.clone(), first],
        }
    }
}

pub fn lane_setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is set by tests/interop/store-postgres/run"))
}

pub fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

pub fn text(entry: &Entry) -> String {
    String::from_utf8(entry.value.to_vec()).unwrap()
}

pub async fn try_put(store: &Store, key: &str, value: &str) -> sutler_store::Result<Revision> {
    let transaction = store.begin().await?;
    transaction.put(key, bytes(value));
    Ok(transaction.commit().await?.revision_of(key).unwrap())
}

pub async fn put(store: &Store, key: &str, value: &str) -> Revision {
    try_put(store, key, value).await.unwrap()
}

pub async fn delete(store: &Store, key: &str) {
    let transaction = store.begin().await.unwrap();
    transaction.delete(key);
    transaction.commit().await.unwrap();
}

pub async fn get(store: &Store, key: &str) -> Option<String> {
    store
        .snapshot()
        .await
        .unwrap()
        .get(key)
        .await
        .unwrap()
        .as_ref()
        .map(text)
}

pub async fn head(store: &Store) -> Revision {
    store.snapshot().await.unwrap().revision()
}

/// Writes several times what the history holds, under `churn/`.
pub async fn churn(store: &Store) {
    let value = "x".repeat(HISTORY_BYTES / 2);
    for _ in 0..8 {
        put(store, "churn/key", &value).await;
    }
}

/// Pages through a prefix, checking the order and the page size on the way.
pub async fn list(snapshot: &Snapshot, prefix: &str, limit: usize) -> BTreeMap<String, String> {
    let mut all = BTreeMap::<String, String>::new();
    loop {
        let after = all.keys().next_back().cloned();
        let page = snapshot
            .scan(prefix, after.as_deref(), limit)
            .await
            .unwrap();
        if page.is_empty() {
            return all;
        }
        assert!(page.len() <= limit);
        for entry in page {
            assert!(
                all.keys()
                    .next_back()
                    .is_none_or(|last| **last < *entry.key)
            );
            all.insert(entry.key.to_string(), text(&entry));
        }
    }
}

pub async fn soon<T>(wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, wait)
        .await
        .expect("gave up waiting")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// The revisions that a watch gives, up to and including `last`.
pub async fn revisions_until(watch: &mut Watch, last: Revision) -> Vec<Revision> {
    let mut revisions = Vec::new();
    while revisions.last().is_none_or(|seen| *seen < last) {
        revisions.extend(
            soon(watch.next())
                .await
                .unwrap()
                .iter()
                .map(|change| change.revision),
        );
    }
    revisions
}

/// Text that does not compress.
pub fn noise(random: &mut fastrand::Rng, length: usize) -> String {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
        .iter_mut()
        .for_each(|byte| *byte = b'0' + (*byte & 63));
    String::from_utf8(bytes).unwrap()
}

pub fn any_key(random: &mut fastrand::Rng) -> String {
    format!(
        "{}/{}",
        random.choice(["i", "o", "é"]).unwrap(),
        random.u32(..200)
    )
}

/// Commits `count` puts and deletes, of values from empty to several parts long, and does the same to `model`.
pub async fn write_at_random(
    store: &Store,
    model: &mut BTreeMap<String, String>,
    random: &mut fastrand::Rng,
    count: usize,
    share_of_deletes: f32,
) {
    let transaction = store.begin().await.unwrap();
    for _ in 0..count {
        let key = any_key(random);
        if random.f32() < share_of_deletes {
            transaction.delete(key.as_str());
            model.remove(&key);
        } else {
            let longest = match random.u8(..100) {
                _ if key.starts_with('i') => 0,
                0..2 => 40_000,
                _ => 3000,
            };
            let length = random.usize(..=longest);
            let value = noise(random, length);
            transaction.put(key.as_str(), bytes(&value));
            model.insert(key, value);
        }
    }
    transaction.commit().await.unwrap();
}

/// Every file below `folder`, by its path from there.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for item in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(item.file_name());
        if item.path().is_dir() {
            let below = files(&item.path()).into_iter();
            all.extend(below.map(|(rest, bytes)| (name.join(rest), bytes)));
        } else {
            all.insert(name, fs::read(item.path()).unwrap());
        }
    }
    all
}
