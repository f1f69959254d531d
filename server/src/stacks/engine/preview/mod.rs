//! Says what writing a Stack would do, by doing it in a transaction that is never committed.
//!
//! The Stack and its children, those of nested Stacks too, pass the real admission and the real templates.
//! No call is sent, so what only a broker can tell stays unknown, and no refusal that may hang on it counts.

mod controllers;
mod dry_run;
mod order;
mod unknown;

use std::sync::Arc;

use sutler_api::{Kind, Stack, StackPreview};

use self::dry_run::DryRun;
use crate::{
    core::{
        admission::{Submitted, Writer, spec_fields::patch_between},
        objects::Stored,
    },
    support::error::{Error, Result},
};

/// `writer` must belong to a dry run.
pub async fn preview(writer: &Writer, desired: Submitted<Stack>) -> Result<StackPreview> {
    let old = writer.get::<Stack>(&desired.object.key()).await?;
    let old = old.as_ref().map(|old| &old.object);
    let new = writer.put(desired).await?.stored;
    let mut preview = StackPreview {
        patch: patch_between(old, &new.object),
        ..StackPreview::default()
    };
    let execution = &new.object.spec.plan_execution;
    if old.is_none_or(|old| old.spec.plan_execution != *execution) {
        preview.plan.clone_from(&execution.plan_name);
        preview.later_plans.clone_from(&new.record.queued_plans);
        let is_upgrade = old.is_some_and(|old| old.spec.blueprint != new.object.spec.blueprint);
        let found = DryRun::of(writer, new, is_upgrade).await?;
        (preview.children, preview.refusals) = (found.changes, found.refusals);
    }
    Ok(preview)
}

/// Refuses a dry run of a write to a Stack if the run that it starts would fail or be held up.
pub async fn check_dry_run(writer: &Writer, stack: Arc<Stored<Stack>>) -> Result<()> {
    if stack
        .record
        .running()
        .is_none_or(|(_, run)| run.has_started())
        || stack.object.metadata.is_deleting()
    {
        return Ok(());
    }
    let found = DryRun::of(writer, stack, false).await?;
    match found.how {
        Some(how) => Err(Error::with_causes(how, found.refusals)),
        None => Ok(()),
    }
}
