//! Orphans: how one comes to be. Only the server writes them, so they have no rules of their own.

use sutler_api::{
    EventType, Kind, LifecycleReason, ManagementPolicy, ObjectKey, ObjectMeta, Orphan,
    OrphanSource, OrphanSpec, names,
};
use uuid::Uuid;

use super::record::OrphanRecord;
use crate::{
    core::admission::{Rules, Write, Writer},
    services::operation::record::{Operation, Origin},
    support::error::Result,
};

impl Rules for Orphan {}

impl Writer {
    /// Hands a DELETE over from `from` to a new Orphan, which is paused if `from` is.
    pub async fn leave_orphan<K: Kind>(&self, from: &K, record: OrphanRecord) -> Result<()> {
        let Some(Operation { target, .. }) = record.operation() else {
            return Ok(());
        };
        let ObjectKey { namespace, name } = from.key();
        // Ids may hold any character, so the name has only their digest.
        let ids = format!(
            "{} {:?} {:?}",
            from.metadata().uid,
            target.instance_id,
            target.binding_id
        );
        let digest = Uuid::new_v5(&Uuid::nil(), ids.as_bytes()).as_u64_pair().1;
        let key = ObjectKey::server_wide(format!("{}-{digest:016x}", names::to_label_value(&name)));
        let message = format!("Orphan {key} takes over the DELETE of {}", target.id());
        let mut metadata = ObjectMeta::named(&key);
        if from.metadata().is_paused() {
            metadata
                .annotations
                .insert(names::PAUSED_ANNOTATION.to_owned(), "true".to_owned());
        }
        let spec = OrphanSpec {
            broker: target.broker.clone(),
            instance_id: target.instance_id.clone(),
            binding_id: target.binding_id.clone(),
            service_id: target.service_id.clone(),
            plan_id: target.plan_id.clone(),
            from: OrphanSource {
                kind: K::INFO.kind.to_owned(),
                namespace,
                name,
            },
        };
        self.create_with_record(Orphan::new(metadata, spec), record)
            .await?;
        self.record_event(
            from,
            EventType::Warning,
            LifecycleReason::Orphaned,
            &message,
        )
        .await
    }
}

/// Who forces a deletion. The DELETEs that Orphans then send name them.
pub fn forced_by<K: Rules>(write: &Write<K>) -> Origin {
    Origin {
        generation: write.new.object.metadata().generation,
        author: write.actor.author.clone(),
    }
}

/// Leaves an Orphan for each DELETE that a forced deletion would otherwise forget.
pub async fn take_over<K: Rules>(
    write: &Write<K>,
    policies: &[ManagementPolicy],
    owed: Vec<Operation>,
) -> Result<()> {
    if ManagementPolicy::Delete.is_allowed_by(policies) {
        for deletion in owed {
            Writer::following(write)
                .leave_orphan(&write.new.object, OrphanRecord::Owed(Box::new(deletion)))
                .await?;
        }
    }
    Ok(())
}
