//! The checks against other objects. It is the last layer that gathers faults, so it refuses them all.

use sutler_api::{CauseReason, Writers, names::PROTECTED_ANNOTATION};

use super::step::{Step, unless_faulty};
use crate::{
    core::admission::{
        hooks::Stage,
        kind_rules::Rules,
        write::{DeletionCause, Verb, Write},
    },
    support::error::{Error, Result, refuse_faults},
};

#[derive(Clone)]
pub struct References;

impl Step for References {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        if let Verb::Delete(options) = write.verb {
            if options.cause != DeletionCause::Withdrawal {
                spare_protected(write)?;
                refuse_orphaning(write)?;
            }
            K::check_deletion(write, options).await?;
            write.run_hooks(Stage::Deletion).await?;
        } else if write.changes_spec() {
            let result = K::check_references(write).await;
            unless_faulty(write, result)?;
        }
        refuse_faults(std::mem::take(&mut write.faults))
    }
}

/// In Kubernetes this finalizer keeps an object's dependents when it is deleted.
fn refuse_orphaning<K: Rules>(write: &Write<K>) -> Result<()> {
    let metadata = write.new.object.metadata();
    let has_dependents = K::INFO.has_status && K::INFO.writers != Writers::Server;
    if has_dependents && metadata.finalizers.iter().any(|it| it == "orphan") {
        let message = format!(
            "the finalizer orphan is not supported, as deleting a {} also deletes what it made; remove it to delete {}",
            K::INFO.kind,
            metadata.key()
        );
        return Err(Error::conflict(
            "metadata.finalizers",
            CauseReason::Protected,
            message,
        ));
    }
    Ok(())
}

fn spare_protected<K: Rules>(write: &Write<K>) -> Result<()> {
    let metadata = write.new.object.metadata();
    // What the server writes only mirrors something else, and has to follow it.
    if !metadata.is_protected() || K::INFO.writers == Writers::Server {
        return Ok(());
    }
    let message = format!(
        "{} {} is protected; remove its {PROTECTED_ANNOTATION} annotation to delete it",
        K::INFO.kind,
        metadata.key()
    );
    Err(Error::conflict("", CauseReason::Protected, message))
}
