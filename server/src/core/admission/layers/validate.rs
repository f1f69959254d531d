//! The checks that need only the object and its former self.

use sutler_api::{Cause, CauseReason, names::CLEANUP_FINALIZER};

use super::step::{Step, unless_faulty};
use crate::{
    core::admission::{
        kind_rules::Rules,
        spec_fields,
        write::{Verb, Write},
    },
    support::{
        clock,
        error::{Error, Refused, Result},
    },
};

#[derive(Clone)]
pub struct Validate;

impl Step for Validate {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        match write.verb {
            Verb::Create | Verb::Update | Verb::Rollback => {
                write
                    .new
                    .object
                    .metadata()
                    .check(K::INFO.scope, &mut write.faults);
                check_finalizers(write);
                if write.changes_spec() {
                    write.new.object.check(&mut write.faults);
                    K::validate(write);
                    check_expiry(write);
                    return unless_faulty(write, hold_spec_while_deleting(write));
                }
            }
            Verb::UpdateStatus => {
                if let Some(progress) = write.new.object.progress() {
                    progress.conditions.check(&mut write.faults);
                }
            }
            Verb::Reconcile
                if write
                    .old_object()
                    .is_some_and(|old| !old.same_spec(&write.new.object)) =>
            {
                return Err(Error::internal(
                    "a reconciler may not write the spec of what it reconciles",
                ));
            }
            Verb::Reconcile | Verb::Delete(_) => {}
        }
        Ok(())
    }
}

/// A slip of the year must not delete anything.
fn check_expiry<K: Rules>(write: &mut Write<K>) {
    let (expiry, now) = (write.new.object.expires_at(), write.txn.now());
    if expiry.is_some_and(|it| clock::by_server(it) <= now)
        && expiry != write.old_object().and_then(K::expires_at)
    {
        let message =
            format!("has passed, as it is now {now:.0}; give a later time, or delete the object");
        write.faults.invalid("spec.expiresAt", message);
    }
}

fn check_finalizers<K: Rules>(write: &mut Write<K>) {
    let new = write.new.object.metadata();
    let old = write.old_object().map(K::metadata);
    let adds = |finalizer: &String| old.is_none_or(|old| !old.finalizers.contains(finalizer));
    let fault = if new.is_deleting() {
        new.finalizers
            .iter()
            .any(adds)
            .then(|| "none can be added while the object is being deleted".to_owned())
    } else if write.abandons_cleanup() {
        Some(format!(
            "{CLEANUP_FINALIZER} can be removed only while deleting; delete the object first"
        ))
    } else {
        (new.awaits_cleanup() && !K::NEEDS_CLEANUP).then(|| {
            format!(
                "a {} needs no clean-up; remove {CLEANUP_FINALIZER}",
                K::INFO.kind
            )
        })
    };
    if let Some(fault) = fault {
        write.faults.invalid("metadata.finalizers", fault);
    }
}

fn hold_spec_while_deleting<K: Rules>(write: &Write<K>) -> Result<()> {
    let Some(old) = write
        .old_object()
        .filter(|old| old.metadata().is_deleting() && !write.actor.is_server())
    else {
        return Ok(());
    };
    let refusal = |field| {
        Cause::new(
            field,
            CauseReason::Deleting,
            "cannot change while the object is being deleted",
        )
    };
    let causes: Vec<_> = spec_fields::frozen_while_deleting(old, &write.new.object)
        .into_iter()
        .map(refusal)
        .collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Error::with_causes(Refused::Conflict, causes))
    }
}
