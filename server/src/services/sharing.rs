//! An instance that other namespaces may bind to.
//!
//! A binding from another namespace exists only while a share allows it: it is refused without one, and deleted in the
//! transaction that takes the share away. So nothing else has to ask, and a stranger can never hold an instance up.

use std::sync::Arc;

use sutler_api::{
    CauseReason, EventType, Kind, LifecycleReason, ServiceBinding, ServiceClass, ServiceInstance,
    Share,
};

use super::binding::record::bindings_of;
use crate::{
    core::{
        admission::{DeleteOptions, DeletionCause, Write, Writer},
        objects::{Stored, Txn},
    },
    support::{error::Result, planted_bugs::planted_bug},
};

const MOST_NAMED_BINDINGS: usize = 50;

/// The binding's instance, if it is in the same namespace or shared with the binding's.
pub async fn instance_of(
    txn: &Txn,
    binding: &ServiceBinding,
) -> Result<Option<Arc<Stored<ServiceInstance>>>> {
    let instance = txn.get::<ServiceInstance>(&binding.instance_key()).await?;
    Ok(instance.filter(|it| !binding.uses_share() || share_of(&it.object, binding).is_some()))
}

fn share_of<'a>(instance: &'a ServiceInstance, binding: &ServiceBinding) -> Option<&'a Share> {
    instance.spec.share_for(&binding.metadata.namespace)
}

/// Puts the share's parameters into the binding's spec, where Policies see them and no Secret can replace them.
pub async fn force_parameters(write: &mut Write<ServiceBinding>) -> Result<()> {
    let binding = &mut write.new.object;
    if !binding.uses_share() {
        binding.spec.instance_ref.namespace.clear();
        return Ok(());
    }
    // What was forced once may be left out of later writes.
    for (key, value) in write.old.iter().flat_map(|old| &old.object.spec.parameters) {
        (binding.spec.parameters.entry(key)).or_insert_with(|| value.clone());
    }
    let instance = instance_of(&write.txn, binding).await?;
    let share = instance
        .as_ref()
        .and_then(|it| share_of(&it.object, binding));
    for (key, value) in share.iter().flat_map(|share| &share.parameters) {
        let given = binding.spec.parameters.insert(key.clone(), value.clone());
        if given.is_some_and(|given| given != *value) {
            (write.warnings).push(format!(
                "spec.parameters.{key} is {value}, since the share forces that"
            ));
        }
    }
    Ok(())
}

pub fn is_shareable(class: Option<&Stored<ServiceClass>>) -> bool {
    class.is_some_and(|it| {
        it.object
            .spec
            .metadata
            .get("shareable")
            .is_some_and(|it| it == true)
    })
}

/// Shares can be withdrawn whatever the catalog says by now.
pub async fn check_shareable(write: &mut Write<ServiceInstance>) -> Result<()> {
    let spec = &write.new.object.spec;
    let held = write
        .old_object()
        .map_or(&[][..], |old| &old.spec.shared_with);
    let is_held = |pattern: &String| held.iter().any(|share| share.namespaces.contains(pattern));
    let mut patterns = spec.shared_with.iter().flat_map(|share| &share.namespaces);
    if patterns.all(is_held) {
        return Ok(());
    }
    let class = write
        .txn
        .class_by_id(&spec.broker, &spec.resolved.class_id)
        .await?;
    if class.is_some() && !is_shareable(class.as_deref()) {
        let message = format!(
            "class {:?} cannot be shared, since its broker's catalog lacks metadata.shareable: true; remove this",
            spec.class
        );
        write
            .faults
            .add("spec.sharedWith", CauseReason::Invalid, message);
    }
    Ok(())
}

/// Deletes the bindings that the new shares do not allow as they are.
pub async fn withdraw(write: &mut Write<ServiceInstance>) -> Result<()> {
    let instance = &write.new.object;
    if write
        .old_object()
        .is_none_or(|old| old.spec.shared_with == instance.spec.shared_with)
    {
        return Ok(());
    }
    planted_bug!(KeepsWithdrawnBindings => return Ok(()));
    let is_allowed = |binding: &ServiceBinding| {
        share_of(instance, binding).is_some_and(|share| {
            let parameters = &binding.spec.parameters;
            (share.parameters.iter()).all(|(key, value)| parameters.get(key) == Some(value))
        })
    };
    let (writer, mut names) = (Writer::following(write), Vec::new());
    let (warning, reason) = (EventType::Warning, LifecycleReason::ShareWithdrawn);
    let options = DeleteOptions {
        cause: DeletionCause::Withdrawal,
        ..DeleteOptions::default()
    };
    for stored in writer
        .find::<ServiceBinding>(&bindings_of(&instance.key()))
        .await?
    {
        let binding = &stored.object;
        if binding.uses_share() && !binding.metadata.is_deleting() && !is_allowed(binding) {
            let message = format!(
                "it is being deleted, since the share of instance {} was withdrawn or changed",
                instance.key()
            );
            writer
                .record_event(binding, warning, reason, &message)
                .await?;
            writer
                .delete::<ServiceBinding>(&binding.key(), options)
                .await?;
            names.push(binding.key().to_string());
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    if names.len() > MOST_NAMED_BINDINGS {
        let rest = names.split_off(MOST_NAMED_BINDINGS);
        names.push(format!("and {} more", rest.len()));
    }
    let message = format!(
        "these bindings lose their share, and are unbound: {}",
        names.join(", ")
    );
    writer
        .record_event(instance, warning, reason, &message)
        .await?;
    write.warnings.push(message);
    Ok(())
}
