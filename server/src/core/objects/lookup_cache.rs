//! What look-ups among the few, hot objects found, so that each write need not find and decode them again.

use std::{any::Any, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use sutler_store::Revision;

use super::persist::{Persist, Stored};

const LOOK_UPS: usize = 128;
const STORED_BYTES: u64 = 4 << 20;

/// Objects, and how many bytes they are stored in.
pub(super) struct Found<K: Persist> {
    pub objects: Vec<Arc<Stored<K>>>,
    pub bytes: usize,
}

#[derive(Clone)]
struct CachedLookup {
    stamp: Revision,
    bytes: usize,
    objects: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, CachedLookup> for ByBytes {
    fn weight(&self, prefix: &String, cached: &CachedLookup) -> u64 {
        (size_of::<CachedLookup>() + prefix.len() + cached.bytes) as u64
    }
}

/// By the key prefix that was looked up. An entry is good for one stamp of its kind's collection.
pub(super) struct LookupCache(Cache<String, CachedLookup, ByBytes>);

impl Default for LookupCache {
    fn default() -> Self {
        Self(Cache::with_weighter(LOOK_UPS, STORED_BYTES, ByBytes))
    }
}

impl LookupCache {
    pub fn get<K: Persist>(&self, prefix: &str, stamp: Revision) -> Option<Vec<Arc<Stored<K>>>> {
        let cached = self.0.get(prefix).filter(|cached| cached.stamp == stamp)?;
        cached.objects.downcast_ref().cloned()
    }

    pub fn insert<K: Persist>(&self, prefix: &str, stamp: Revision, found: &Found<K>) {
        let cached = CachedLookup {
            stamp,
            bytes: found.bytes,
            objects: Arc::new(found.objects.clone()),
        };
        self.0.insert(prefix.to_owned(), cached);
    }
}
