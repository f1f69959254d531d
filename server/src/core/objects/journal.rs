//! What a transaction has to tell the log and the audit log, once its outcome is known.

use super::keys::ObjectRef;
use crate::core::audit::AuditLine;
use sutler_api::{KindInfo, ObjectKey};

/// A transaction may be run again or thrown away, so nothing is logged while it runs.
#[derive(Default)]
pub struct Journal {
    /// The writes that it made or was refused. `None` if there is no audit log.
    pub writes: Option<Vec<AuditLine>>,
    requested: Option<ObjectRef>,
    pub on_commit: Vec<Box<dyn FnOnce() + Send>>,
}

impl Journal {
    /// The write to this object has its request's line in the audit log, and needs no other.
    pub fn leave_to_the_request(&mut self, kind: &'static KindInfo, key: &ObjectKey) {
        if self.writes.is_some() {
            self.requested = Some(ObjectRef {
                kind,
                key: key.clone(),
            });
        }
    }

    pub fn audits(&self, kind: &KindInfo, key: impl Fn() -> ObjectKey) -> bool {
        self.writes.is_some()
            && !self
                .requested
                .as_ref()
                .is_some_and(|it| it.kind == kind && it.key == key())
    }
}
