//! Whether the actor may make this write: the kind, the verb, and the fields that are for admins alone.

use sutler_api::{
    Cause, CauseReason, Writers,
    names::{CLEANUP_FINALIZER, PAUSED_ANNOTATION},
};

use super::step::Step;
use crate::{
    core::{
        access::Permission,
        admission::{
            hooks::Stage,
            kind_rules::Rules,
            spec_fields,
            write::{Verb, Write},
        },
    },
    support::error::{Error, Refused, Result},
};

#[derive(Clone)]
pub struct Authorize;

impl Step for Authorize {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        if write.actor.is_server() {
            return Ok(());
        }
        let (plain, key) = (Permission::Write(K::INFO), write.new.object.key());
        let permission = match write.verb {
            Verb::Reconcile => return Err(Error::internal("only the server reconciles")),
            Verb::UpdateStatus => Permission::Admin,
            Verb::Update if !plain.allows(&write.actor, &key) && only_operates(write) => {
                Permission::Operate(K::INFO)
            }
            _ => plain,
        };
        permission.require(&write.actor, &key)?;
        if write.actor.is_admin() {
            leave_to_the_server(write)
        } else {
            leave_to_admins(write)?;
            write.run_hooks(Stage::Authorize).await
        }
    }
}

/// Whether it changes no more than counters, triggers and `sutler/paused`.
fn only_operates<K: Rules>(write: &Write<K>) -> bool {
    let without_pause = |object: &K| {
        let mut metadata = object.metadata().clone();
        metadata.annotations.remove(PAUSED_ANNOTATION);
        metadata
    };
    let new = &write.new.object;
    K::INFO.has_status
        && write.old_object().is_some_and(|old| {
            without_pause(old) == without_pause(new) && spec_fields::only_asks_for_work(old, new)
        })
}

/// On what the server writes, an admin may still change labels, annotations and status.
fn leave_to_the_server<K: Rules>(write: &Write<K>) -> Result<()> {
    let may_delete = match K::INFO.writers {
        Writers::Users | Writers::Admins => return Ok(()),
        Writers::Server => false,
        Writers::ServerAndDeletingAdmins => true,
    };
    let held = write
        .old_object()
        .map_or(&[][..], |old| &old.metadata().finalizers);
    let adds_finalizer = write
        .new
        .object
        .metadata()
        .finalizers
        .iter()
        .any(|finalizer| !held.contains(finalizer));
    if write.changes_spec()
        || adds_finalizer
        || matches!(write.verb, Verb::Delete(_)) && !may_delete
    {
        let message = format!(
            "{} are written by the server; you may change their labels and annotations",
            K::INFO.plural
        );
        return Err(Error::forbidden("", message));
    }
    Ok(())
}

fn leave_to_admins<K: Rules>(write: &Write<K>) -> Result<()> {
    let mut causes: Vec<_> = (write
        .new
        .object
        .admin_only_changes(write.old_object())
        .into_iter())
    .map(|field| {
        Cause::new(
            field,
            CauseReason::Forbidden,
            "only an admin may set this; leave it out",
        )
    })
    .collect();
    if write.abandons_cleanup() || matches!(write.verb, Verb::Delete(options) if options.force) {
        let message = format!("only an admin may force a deletion or remove {CLEANUP_FINALIZER}");
        causes.push(Cause::new(
            "metadata.finalizers",
            CauseReason::Forbidden,
            message,
        ));
    }
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Error::with_causes(Refused::Forbidden, causes))
    }
}
