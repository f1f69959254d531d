//! Sealing keys in files, and what a change of key is judged by.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{api::Api, process::sutler, server::ServerBuilder};

#[derive(Clone)]
pub struct KeyFile {
    pub path: PathBuf,
    pub id: String,
}

impl KeyFile {
    /// As `sutler key new` makes one.
    pub fn new(folder: &Path, name: &str) -> Self {
        let mut command = sutler();
        let command = command.args(["key", "new", name, "-o", "json"]);
        let made = command.current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let made: Value = serde_json::from_slice(&made.stdout).unwrap();
        Self {
            path: folder.join(name),
            id: made["key"].as_str().unwrap().to_owned(),
        }
    }

    /// Whether `bytes` hold a value that it sealed, since each starts with its id.
    pub fn sealed_any_of(&self, bytes: &[u8]) -> bool {
        memchr::memmem::find(bytes, &hex::decode(&self.id).unwrap()).is_some()
    }
}

impl ServerBuilder {
    pub fn with_key(self, key: &KeyFile) -> Self {
        (self.without("--old-key-file")).flag("--key-file", key.path.display())
    }

    pub fn changing_key(self, old: &KeyFile, new: &KeyFile) -> Self {
        (self.with_key(new)).flag("--old-key-file", old.path.display())
    }
}

impl Api {
    /// Waits until that key alone opens the store.
    pub async fn sealed_with(&self, key: &KeyFile) -> Value {
        let is_done = |it: &Value| it["done"] == true && it["key"] == key.id;
        self.until("sealing", is_done).await
    }
}
