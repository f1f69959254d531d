//! Inside the crate, so that the tests can give steps of their own.

mod opening;
mod restoring;
mod upgrading;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use sutler_store::{Entry, Result, Store, postgres::Session, seal::SealingKey};
use tempfile::TempDir;

use crate::{
    DataDir, Opened,
    steps::{STEPS, Step},
};

/// A data directory that does not exist yet, and perhaps an empty database.
struct Setup {
    scratch: TempDir,
    url: Option<String>,
}

impl Setup {
    fn sled() -> Self {
        Self {
            scratch: TempDir::new().unwrap(),
            url: None,
        }
    }

    /// A schema of its own, in the database that the lane throws away.
    async fn postgres() -> Self {
        let database =
            std::env::var("SUTLER_TEST_POSTGRES").expect("set by tests/interop/store-postgres/run");
        let schema = format!("test_{}", fastrand::u64(..));
        let url = format!("{database}?options=-csearch_path%3D{schema}");
        let session = Session::for_maintenance(&url).await.unwrap();
        session
            .execute(&format!("CREATE SCHEMA {schema}"))
            .await
            .unwrap();
        Self {
            url: Some(url),
            ..Self::sled()
        }
    }

    fn path(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    async fn open(&self, key: &SealingKey) -> Result<Opened> {
        self.open_with(key, &STEPS).await
    }

    async fn open_with(&self, key: &SealingKey, steps: &'static [Step]) -> Result<Opened> {
        let directory = DataDir::lock_with(&self.path(), steps)?;
        directory
            .open(self.url.as_deref(), key, |options| {
                options.history_bytes = 16 << 10
            })
            .await
    }

    /// Leaves a closed store in which `a` is `1`.
    async fn fill(&self, key: &SealingKey, steps: &'static [Step]) {
        let opened = self.open_with(key, steps).await.unwrap();
        put(&opened.store, "a", "1").await;
        opened.store.close().await;
    }

    /// Opens the store, reads `a` and closes it.
    async fn read(&self, key: &SealingKey, steps: &'static [Step]) -> Result<String> {
        let opened = self.open_with(key, steps).await?;
        let value = get(&opened.store, "a").await;
        opened.store.close().await;
        Ok(value)
    }
}

fn key() -> SealingKey {
    SealingKey::generate().unwrap()
}

async fn put(store: &Store, key: &str, value: &str) {
    let transaction = store.begin().await.unwrap();
    transaction.put(key, value.to_owned().into());
    transaction.commit().await.unwrap();
}

async fn get(store: &Store, key: &str) -> String {
    let entry = store.snapshot().await.unwrap().get(key).await.unwrap();
    String::from_utf8(entry.unwrap().value.into()).unwrap()
}

async fn entries(store: &Store) -> Vec<Entry> {
    store
        .begin()
        .await
        .unwrap()
        .scan("", usize::MAX)
        .await
        .unwrap()
}

/// Every file below `path`, with its contents.
fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(path).unwrap().map(|item| item.unwrap().path()) {
        if path.is_dir() {
            all.extend(files(&path));
        }
        all.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    all
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let refusal = outcome
        .err()
        .unwrap_or_else(|| panic!("not refused: {words}"))
        .to_string();
    assert!(refusal.contains(words), "{refusal}");
}
