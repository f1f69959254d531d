//! What this process is doing to which state. Only the holder of a [`Claim`] writes a record.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::record::Key;
use crate::drivers::driver::Result;

#[derive(Default)]
pub struct Runs {
    claimed: Mutex<HashMap<Key, Arc<Activity>>>,
    drift: Mutex<HashMap<Key, DriftCheck>>,
}

/// What others can see of a run.
#[derive(Default)]
pub struct Activity {
    pub description: Mutex<Option<String>>,
    pub warning: Mutex<Option<String>>,
    /// Asks the run to stop as soon as it safely can.
    pub stop: CancellationToken,
    pub ended: CancellationToken,
}

#[derive(Clone)]
pub struct DriftCheck {
    /// The revision of the record that it is about.
    pub revision: u64,
    pub found: tokio::sync::watch::Receiver<Option<Result<Vec<String>>>>,
}

pub struct Claim {
    pub key: Key,
    pub activity: Arc<Activity>,
    runs: &'static Runs,
}

impl Runs {
    /// The claim, or else the activity of its holder.
    pub fn claim(&'static self, key: &Key) -> Result<Claim, Arc<Activity>> {
        let mut claimed = self.claimed.lock();
        if let Some(activity) = claimed.get(key) {
            return Err(activity.clone());
        }
        let activity = Arc::<Activity>::default();
        claimed.insert(key.clone(), activity.clone());
        Ok(Claim {
            key: key.clone(),
            activity,
            runs: self,
        })
    }

    pub fn take_drift_check(&self, key: &Key) -> Option<DriftCheck> {
        self.drift.lock().remove(key)
    }

    /// Keeps it for the next fetch.
    pub fn keep_drift_check(&self, key: &Key, check: DriftCheck) {
        self.drift.lock().insert(key.clone(), check);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.runs.claimed.lock().remove(&self.key);
        self.activity.ended.cancel();
    }
}
