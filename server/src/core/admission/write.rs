//! One write on its way through admission, and what became of it.

use std::sync::Arc;

use bytes::Bytes;
use sutler_api::Faults;

use crate::core::{
    access::Actor,
    objects::{Persist, Stored, Txn},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeleteOptions {
    /// Delete an instance's bindings first.
    pub cascade: bool,
    /// Take `sutler/cleanup` off at once.
    pub force: bool,
    /// Delete a Stack without its `cleanup` plan.
    pub skip_cleanup: bool,
    pub cause: DeletionCause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeletionCause {
    #[default]
    Request,
    /// Its time has come. Nobody is there to ask, so it spares more than a request does.
    Expiry,
    /// It has lost its right to what it stands for, which no protection of its own can keep.
    Withdrawal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    /// Changes spec and metadata. A PUT and a PATCH both end here.
    Update,
    /// An update to a saved spec, which still holds the `resolved` that it was saved with.
    Rollback,
    /// Changes status alone.
    UpdateStatus,
    /// The server changes status, the private record and metadata, but never the spec.
    Reconcile,
    Delete(DeleteOptions),
}

pub struct Write<K: Persist> {
    pub txn: Txn,
    pub actor: Arc<Actor>,
    pub verb: Verb,
    /// `None` for a create.
    pub old: Option<Arc<Stored<K>>>,
    pub new: Stored<K>,
    /// Gathered up to the references layer, then refused together with a 422.
    pub faults: Faults,
    /// Sent back as `Warning` headers.
    pub warnings: Vec<String>,
}

impl<K: Persist> Write<K> {
    pub fn old_object(&self) -> Option<&K> {
        self.old.as_ref().map(|old| &old.object)
    }

    /// Whether it creates the object or asks for another spec. Only such a write is judged against other objects.
    pub fn changes_spec(&self) -> bool {
        matches!(self.verb, Verb::Create | Verb::Update | Verb::Rollback)
            && self
                .old_object()
                .is_none_or(|old| !old.same_spec(&self.new.object))
    }

    /// Whether the object goes with this write.
    pub fn removes(&self) -> bool {
        let metadata = self.new.object.metadata();
        metadata.is_deleting() && metadata.finalizers.is_empty()
    }

    /// Whether `sutler/cleanup` is being taken off by force or by a patch, not by the reconciler that finished.
    pub fn abandons_cleanup(&self) -> bool {
        self.verb != Verb::Reconcile
            && self
                .old_object()
                .is_some_and(|old| old.metadata().awaits_cleanup())
            && !self.new.object.metadata().awaits_cleanup()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Created,
    Changed,
    Unchanged,
    Removed,
}

/// An admitted write. It takes effect when its transaction commits.
pub struct Outcome<K: Persist> {
    pub effect: Effect,
    /// The object as admitted. Its `resourceVersion` is still the one that was read.
    pub stored: Arc<Stored<K>>,
    /// Its JSON as staged, if it was.
    pub json: Option<Bytes>,
    pub warnings: Vec<String>,
}
