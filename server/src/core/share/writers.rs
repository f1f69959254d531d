//! Whose share pays for the reconcilers' work in a namespace.

use std::sync::Arc;

use quick_cache::sync::Cache;

use super::caller::Share;

const MOST_NAMESPACES: usize = 4096;

/// The caller that last wrote in each namespace, unless that was an admin.
pub struct LastWriters(Cache<String, Arc<Share>>);

impl Default for LastWriters {
    fn default() -> Self {
        Self(Cache::new(MOST_NAMESPACES))
    }
}

impl LastWriters {
    pub fn note(&self, namespace: &str, share: &Arc<Share>) {
        if share.is_admin || namespace.is_empty() {
            self.note_admin(namespace);
        } else {
            self.0.insert(namespace.to_owned(), share.clone());
        }
    }

    pub fn note_admin(&self, namespace: &str) {
        self.0.remove(namespace);
    }

    pub fn of(&self, namespace: &str) -> Option<Arc<Share>> {
        self.0.get(namespace)
    }
}
