//! All that is known of one bucket, apart from its values.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::{Plan, Role, Settings};

/// How long work on a large bucket takes: enough to watch, and no more.
const WORK_TAKES: SignedDuration = SignedDuration::from_millis(1500);

#[derive(Serialize, Deserialize)]
pub struct Bucket {
    pub id: String,
    pub shape: Shape,
    /// Work in progress. No task drives it: whoever next reads the bucket sees that it has ended,
    /// so it carries on across a restart.
    pub work: Option<Work>,
    pub bindings: BTreeMap<String, Role>,
    pub snapshots: Vec<Snapshot>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub plan: Plan,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    pub job: Job,
    started_at: Timestamp,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Job {
    Create,
    Reshape(Shape),
    Delete,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub id: String,
    /// The bucket's plan when the snapshot was taken.
    pub plan: String,
    pub keys: usize,
    pub note: Value,
    pub created_at: Timestamp,
    pub idempotency_key: Option<String>,
}

impl Bucket {
    pub fn new(id: String, shape: Shape) -> Self {
        Self {
            id,
            shape,
            work: None,
            bindings: BTreeMap::new(),
            snapshots: Vec::new(),
        }
    }

    /// In MiB.
    pub fn size(&self) -> u64 {
        self.shape
            .settings
            .size
            .unwrap_or(self.shape.plan.default_size())
    }

    pub fn job(&self) -> Option<&Job> {
        self.work.as_ref().map(|work| &work.job)
    }
}

impl Work {
    pub fn begin(job: Job) -> Self {
        Self {
            job,
            started_at: Timestamp::now(),
        }
    }

    /// In steps of 20.
    pub fn percent_done(&self) -> i128 {
        let elapsed = Timestamp::now().duration_since(self.started_at);
        (elapsed.as_millis() * 5 / WORK_TAKES.as_millis()).clamp(0, 5) * 20
    }
}

impl Job {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Reshape(_) => "update",
            Self::Delete => "delete",
        }
    }
}
