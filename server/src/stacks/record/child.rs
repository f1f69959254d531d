//! One view of a Stack's children, whatever their kind.

use serde_json::{Value, json};
use sutler_api::{
    ChildKind, Condition, JsonObject, Kind, ObjectKey, ObjectMeta, Reason, ServiceBinding,
    StackReason,
};

use crate::{core::objects::Txn, support::error::Result};

/// Evaluates `$body` with `$K` standing for the type of a `ChildKind`.
macro_rules! with_kind {
    ($kind:expr, $K:ident => $body:expr) => {
        match $kind {
            sutler_api::ChildKind::Secret => {
                type $K = sutler_api::Secret;
                $body
            }
            sutler_api::ChildKind::ServiceInstance => {
                type $K = sutler_api::ServiceInstance;
                $body
            }
            sutler_api::ChildKind::Stack => {
                type $K = sutler_api::Stack;
                $body
            }
            sutler_api::ChildKind::ServiceBinding => {
                type $K = sutler_api::ServiceBinding;
                $body
            }
        }
    };
}
pub(crate) use with_kind;

/// Where a child stands with its current generation.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// Ready and up to date.
    Current,
    /// Not there yet, for the reason given.
    Behind(String),
    Stalled(String),
}

/// What the plan engine knows of a child.
#[derive(Clone)]
pub struct Child {
    pub metadata: ObjectMeta,
    /// What expressions see: no more than a viewer could read.
    pub public: Value,
    pub is_ready: bool,
    /// Its controller has nothing more to do unasked.
    pub is_settled: bool,
    pub health: Health,
    /// A binding's, as the broker gave them.
    pub credentials: Option<JsonObject>,
}

impl Child {
    pub fn of<K: Kind>(object: &K) -> Self {
        let metadata = object.metadata().clone();
        let Some(progress) = object.progress() else {
            return Self {
                public: json!({"kind": K::INFO.kind, "metadata": {"name": metadata.name, "namespace": metadata.namespace}}),
                is_ready: !metadata.is_deleting(),
                is_settled: true,
                health: Health::Current,
                credentials: None,
                metadata,
            };
        };
        let stalled = (progress.conditions.holding(Condition::STALLED))
            .filter(|_| progress.observed_generation == metadata.generation);
        let health = match stalled {
            Some(it) if it.reason == StackReason::DeletionBlocked.as_str() => {
                Health::Stalled(it.message.clone())
            }
            // Any other condition may be from before the deletion, which raises no generation.
            _ if metadata.is_deleting() => Health::Behind("Deleting".to_owned()),
            _ if progress.is_current(metadata.generation) => Health::Current,
            Some(stalled) => Health::Stalled(stalled.message.clone()),
            None => Health::Behind(progress.state(metadata.generation).to_owned()),
        };
        Self {
            public: object.to_value(),
            is_ready: !metadata.is_deleting() && progress.conditions.is_true(Condition::READY),
            is_settled: progress.is_settled(metadata.generation),
            health,
            credentials: None,
            metadata,
        }
    }
}

impl Txn {
    pub(super) async fn child(&self, kind: ChildKind, key: &ObjectKey) -> Result<Option<Child>> {
        let mut child =
            with_kind!(kind, K => self.get::<K>(key).await?.map(|it| Child::of(&it.object)));
        if let (ChildKind::ServiceBinding, Some(child)) = (kind, &mut child) {
            let binding = self.require::<ServiceBinding>(key).await?;
            child.credentials = binding.record.credentials().cloned();
        }
        Ok(child)
    }
}
