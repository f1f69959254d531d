//! What look-ups among the few, hot objects found, so that each write need not find and decode them again.

use std::{any::Any, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use sutler_store::Revision;

use super::persist::{Persist, Stored};

const LOOK_UPS: usize = 256;
/// Catalogs are seldom larger, and a look-up that finds more than this is simply made again.
const OBJECTS: u64 = 4096;

type Found<K> = Vec<Arc<Stored<K>>>;

#[derive(Clone)]
struct Memory {
    stamp: Revision,
    count: usize,
    found: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone)]
struct ByCount;

impl Weighter<String, Memory> for ByCount {
    fn weight(&self, _prefix: &String, memory: &Memory) -> u64 {
        memory.count as u64 + 1
    }
}

/// By the key prefix that was looked up. An entry is good for one stamp of its kind's collection.
pub(super) struct Memo(Cache<String, Memory, ByCount>);

impl Default for Memo {
    fn default() -> Self {
        Self(Cache::with_weighter(LOOK_UPS, OBJECTS, ByCount))
    }
}

impl Memo {
    pub fn recall<K: Persist>(&self, prefix: &str, stamp: Revision) -> Option<Found<K>> {
        let memory = self.0.get(prefix).filter(|memory| memory.stamp == stamp)?;
        memory.found.downcast_ref().cloned()
    }

    pub fn keep<K: Persist>(&self, prefix: &str, stamp: Revision, found: &Found<K>) {
        let memory = Memory {
            stamp,
            count: found.len(),
            found: Arc::new(found.clone()),
        };
        self.0.insert(prefix.to_owned(), memory);
    }
}
