//! The end of the chain: an admitted write gets its generation and its revision, and enters the transaction.

use std::sync::Arc;

use super::{
    hooks::Stage,
    kind_rules::Rules,
    logging, spec_fields,
    write::{Effect, Outcome, Verb, Write},
};
use crate::{
    core::objects::revisions,
    support::{
        document::Size,
        error::{Error, Result},
    },
};

pub(super) async fn stage<K: Rules>(mut write: Box<Write<K>>) -> Result<Outcome<K>> {
    // A DELETE can change the spec too, when it starts a Stack's `cleanup`.
    let is_new_generation = write
        .old_object()
        .is_none_or(|old| !old.same_spec(&write.new.object));
    if is_new_generation {
        write.new.authors.work_generation = (write.old.as_deref())
            .filter(|old| {
                K::NEEDS_CLEANUP
                    && spec_fields::only_changes_standing(&old.object, &write.new.object)
            })
            .map(|old| {
                old.authors
                    .work_generation
                    .unwrap_or(old.object.metadata().generation)
            });
        write.new.object.metadata_mut().generation += 1;
        write.new.authors.spec = write.actor.author.clone();
    }
    K::stage_consequences(&mut write).await?;
    write.run_hooks(Stage::Consequences).await?;

    logging::log_stall(&write);
    let removes = write.removes();
    let Write {
        txn,
        actor,
        verb,
        old,
        mut new,
        warnings,
        ..
    } = *write;
    let effect = match &old {
        None => Effect::Created,
        Some(old) if removes => {
            revisions::remove_all(&txn, old);
            txn.remove(old);
            return Ok(Outcome {
                effect: Effect::Removed,
                stored: Arc::new(new),
                json: None,
                warnings,
            });
        }
        Some(old) if **old == new => {
            return Ok(Outcome {
                effect: Effect::Unchanged,
                stored: old.clone(),
                json: None,
                warnings,
            });
        }
        Some(_) => Effect::Changed,
    };
    if is_new_generation && K::INFO.has_revisions {
        let is_kept = old
            .as_ref()
            .is_none_or(|old| spec_fields::deserves_revision(&old.object, &new.object));
        revisions::advance(&txn, old.as_deref(), &mut new, is_kept);
    }
    revisions::prune(&txn, &mut new);

    // What the server must record about the outside world is never refused for its size.
    let is_limited = !actor.is_server() && !matches!(verb, Verb::Delete(_));
    let (stored, json) = txn.put(old.as_deref(), new, |object, json| {
        if !is_limited || Size::estimate(json).fits(K::LIMIT) {
            return Ok(());
        }
        let old = old.as_ref().map(|old| &old.object);
        check_size(old, object, verb, is_new_generation)
    })?;
    Ok(Outcome {
        effect,
        stored,
        json: Some(json),
        warnings,
    })
}

/// A write that makes an object no larger is never refused, whatever an earlier release or the server has put in it.
fn check_size<K: Rules>(
    old: Option<&K>,
    new: &K,
    verb: Verb,
    is_new_generation: bool,
) -> Result<()> {
    let before = old.map(|old| written_size(old, verb)).unwrap_or_default();
    let after = written_size(new, verb);
    if after.bytes > K::LIMIT.bytes.max(before.bytes) {
        return Err(Error::too_large(
            "the object would be larger than the limit of 1 MiB; make it smaller",
        ));
    }
    let is_metadata_only = !is_new_generation && verb != Verb::UpdateStatus;
    if !is_metadata_only && after.values > K::LIMIT.values.max(before.values) {
        return Err(Error::too_large(format!(
            "the object would be over {}; make it smaller, or give its data as one string",
            K::LIMIT.values_limit()
        )));
    }
    Ok(())
}

/// Status mirrors the parameters, and must not stop their owner from labelling or editing the object.
fn written_size<K: Rules>(object: &K, verb: Verb) -> Size {
    let mut written = object.clone();
    if verb != Verb::UpdateStatus {
        written.copy_status_from(&K::default());
    }
    written.metadata_mut().resource_version.clear();
    Size::of_json(&written.to_json())
}
