//! Writes and deletes a Stack's children, through the same admission as any request.
//!
//! Ownership is checked here, in the transaction that writes, so what the Stack does not own is never touched.

use std::sync::Arc;

use serde_json::Value;
use sutler_api::{
    BlueprintPlan, ChildKind, ObjectKey, OwnerReference, PlanExecution, ServiceBinding,
    ServiceInstance, Stack, names,
};
use uuid::Uuid;

use super::render::Rendered;
use crate::{
    core::{
        admission::{DeleteOptions, Effect, Rules, Submitted, Writer, spec_fields::patch_between},
        objects::Stored,
    },
    stacks::record::{Child, ChildId, Health, with_kind},
    support::error::{Error, Refused, Result},
};

/// What writing a child did.
pub struct Written {
    pub effect: Effect,
    /// The changes to its spec. A Secret has none to show.
    pub patch: Vec<Value>,
}

pub async fn write(writer: &Writer, stack: &Stack, child: &Rendered) -> Result<Written> {
    let id = &child.member.id;
    let written = with_kind!(id.kind, K => write_as::<K>(writer, stack, child).await);
    written.map_err(|error| about(id, stack, error))
}

pub async fn delete(writer: &Writer, stack: &Stack, id: &ChildId) -> Result<()> {
    let deleted = with_kind!(id.kind, K => delete_as::<K>(writer, stack, &id.key_in(stack)).await);
    deleted.map_err(|error| about(id, stack, error))
}

async fn write_as<K: Rules>(writer: &Writer, stack: &Stack, child: &Rendered) -> Result<Written> {
    let key = child.member.id.key_in(stack);
    let mut submitted = Submitted::<K>::read(child.body.clone(), &key)?;
    let metadata = submitted.object.metadata_mut();
    (metadata.labels).insert(
        names::STACK_LABEL.to_owned(),
        names::to_label_value(&stack.metadata.name),
    );

    let old = writer.get::<K>(&key).await?;
    match old.as_ref().map(|old| old.object.metadata()) {
        None => metadata.owner_references.push(OwnerReference::to(stack)),
        Some(held) if !stack.owns(held) => {
            let message = "it already exists, and this Stack does not own it; delete it, or give the Stack another name";
            return Err(Error::refused(Refused::AlreadyExists, message));
        }
        Some(held) => {
            // What people added stays, `sutler/protected` above all.
            for (new, held) in [
                (&mut metadata.labels, &held.labels),
                (&mut metadata.annotations, &held.annotations),
            ] {
                *new = held
                    .clone()
                    .into_iter()
                    .chain(std::mem::take(new))
                    .collect();
            }
        }
    }
    let mut effect = writer.put(submitted).await?.effect;
    let mut new = writer.require::<K>(&key).await?;
    if retry_if_stopped(writer, child.member.id.kind, &new).await? {
        (effect, new) = (Effect::Changed, writer.require::<K>(&key).await?);
    }
    Ok(Written {
        effect,
        patch: patch_between(old.as_ref().map(|old| &old.object), &new.object),
    })
}

/// Gives a child that has stopped short of its spec the new generation that makes it try again.
async fn retry_if_stopped<K: Rules>(
    writer: &Writer,
    kind: ChildKind,
    child: &Stored<K>,
) -> Result<bool> {
    let key = child.object.key();
    let Child {
        health, is_ready, ..
    } = Child::of(&child.object);
    match (kind, health) {
        (ChildKind::ServiceInstance, Health::Stalled(_)) => {
            let mut instance = writer
                .require::<ServiceInstance>(&key)
                .await?
                .object
                .clone();
            instance.spec.update_requests = instance.spec.update_requests.saturating_add(1);
            writer.update(instance).await?;
        }
        (ChildKind::ServiceBinding, Health::Stalled(_)) => {
            let mut binding = writer.require::<ServiceBinding>(&key).await?.object.clone();
            binding.spec.rotation_requests = binding.spec.rotation_requests.saturating_add(1);
            writer.update(binding).await?;
        }
        (ChildKind::Stack, Health::Stalled(_) | Health::Behind(_)) => {
            let Stored {
                mut object, record, ..
            } = Arc::unwrap_or_clone(writer.require::<Stack>(&key).await?);
            if record.running().is_some() || is_ready && record.owed_plan.is_none() {
                return Ok(false);
            }
            let owed = record.owed_plan.filter(|_| record.is_deployed);
            object.spec.plan_execution = PlanExecution {
                plan_name: Some(owed.unwrap_or_else(|| BlueprintPlan::DEPLOY.to_owned())),
                uid: Uuid::new_v4().to_string(),
            };
            writer.update(object).await?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

async fn delete_as<K: Rules>(writer: &Writer, stack: &Stack, key: &ObjectKey) -> Result<()> {
    if let Some(child) = writer.get::<K>(key).await?
        && stack.owns(child.object.metadata())
        && !child.object.metadata().is_deleting()
    {
        writer.delete::<K>(key, DeleteOptions::default()).await?;
    }
    Ok(())
}

fn about(id: &ChildId, stack: &Stack, error: Error) -> Error {
    match error.refusal() {
        Some(how) => Error::refused(how, format!("{} was refused: {error}", id.describe(stack))),
        None => error,
    }
}
