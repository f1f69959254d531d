//! Holding a reply until an object has settled or gone.

use serde::Deserialize;
use sutler_api::{Condition, Conditions, KindInfo, ObjectKey, ObjectMeta, Progress};

use super::handle::Registry;
use crate::{
    core::{
        objects::{PublicJson, keys},
        share::work,
    },
    support::error::{Error, Result},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Settled,
    Gone,
}

#[derive(Debug, PartialEq)]
pub enum Waited {
    Settled,
    Stalled(Condition),
    Gone,
}

#[derive(Deserialize)]
struct ObjectProgress {
    metadata: ObjectMeta,
    status: Option<CommonStatus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommonStatus {
    observed_generation: u64,
    conditions: Conditions,
}

impl ObjectProgress {
    fn of(object: &PublicJson) -> Result<Self> {
        serde_json::from_slice(&object.json).map_err(Error::internal)
    }

    fn result(&self) -> Option<Waited> {
        let Some(CommonStatus {
            observed_generation,
            conditions,
        }) = &self.status
        else {
            return Some(Waited::Settled);
        };
        let progress = Progress {
            observed_generation: *observed_generation,
            latest_ready_generation: None,
            conditions,
        };
        let stalled = conditions.stall().cloned();
        progress
            .is_settled(self.metadata.generation)
            .then(|| stalled.map_or(Waited::Settled, Waited::Stalled))
    }
}

impl Registry {
    /// Follows an object from the version in `newest`, which it keeps current so that the caller can give
    /// up at any time and still have something to answer with.
    pub async fn wait(
        &self,
        kind: &KindInfo,
        key: &ObjectKey,
        goal: Goal,
        newest: &mut PublicJson,
    ) -> Result<Waited> {
        let first = ObjectProgress::of(newest)?;
        let first_result = first.result();
        let store_key = keys::object(kind, key);
        let outcome = |progress: ObjectProgress| match (goal, progress.result()) {
            _ if progress.metadata.uid != first.metadata.uid => Some(Waited::Gone),
            (Goal::Settled, result) => result,
            // A stall from before the DELETE says nothing about the deletion, and a pause only holds it.
            (Goal::Gone, result @ Some(Waited::Stalled(_)))
                if result != first_result && !progress.metadata.is_paused() =>
            {
                result
            }
            (Goal::Gone, _) => None,
        };
        loop {
            work::proceed().await;
            let snapshot = self.store().snapshot().await?;
            let changes = self.store().watch(&store_key, snapshot.revision()).await;
            let Some(entry) = snapshot.get(&store_key).await? else {
                return Ok(Waited::Gone);
            };
            drop(snapshot);
            let object = self.codec().public(&entry)?;
            let waited = outcome(ObjectProgress::of(&object)?);
            if waited != Some(Waited::Gone) {
                *newest = object;
            }
            if let Some(waited) = waited {
                return Ok(waited);
            }
            work::pause();
            // The prefix also matches longer names. A watch that fails is made up for by reading again.
            let Ok(mut changes) = changes else { continue };
            while changes
                .next()
                .await
                .is_ok_and(|changes| changes.iter().all(|change| *change.key != *store_key))
            {
            }
        }
    }
}
