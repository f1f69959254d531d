//! `trigger` and `cancel`.

use std::sync::Arc;

use sutler_api::{CauseReason, Kind, ObjectKey, PlanExecution, Stack};
use uuid::Uuid;

use super::{controller::save, inputs::Inputs, report};
use crate::{
    core::{
        access::Permission,
        admission::{Outcome, Writer},
        objects::{Stored, Txn},
    },
    stacks::record::Ending,
    support::error::{Error, Refused, Result},
};

/// A direct trigger with a new `uid`.
pub async fn trigger(writer: &Writer, key: &ObjectKey, plan: &str) -> Result<Outcome<Stack>> {
    let mut stack = writer.require::<Stack>(key).await?.object.clone();
    if plan.is_empty() {
        return Err(Error::because(
            Refused::Invalid,
            "plan",
            CauseReason::Required,
            "is required; name the plan to run",
        ));
    }
    stack.spec.plan_execution = PlanExecution {
        plan_name: Some(plan.to_owned()),
        uid: Uuid::new_v4().to_string(),
    };
    writer.update(stack).await
}

/// Ends the running plan. Status is written here too, so the reply shows it and the next write need not wait.
pub async fn cancel(writer: &Writer, key: &ObjectKey) -> Result<Outcome<Stack>> {
    Permission::Write(Stack::INFO).require(writer.actor(), key)?;
    let stored = writer.require::<Stack>(key).await?;
    let server = Writer::new(Txn::clone(writer), Arc::new(writer.actor().as_server()));
    if stored.record.running().is_none() {
        // The plan may have ended while the request was on its way, which is no fault of the caller's.
        let mut outcome = server.save(Stored::clone(&stored)).await?;
        outcome
            .warnings
            .push("no plan is running, so none was cancelled".to_owned());
        return Ok(outcome);
    }
    let mut record = stored.record.clone();
    record.end(
        Ending::Cancelled(format!("cancelled by {}", writer.actor().name())),
        writer.now(),
    );
    let inputs = Inputs::load(writer, stored).await?;
    let stack = report::reported(&inputs, &record, None);
    let events = report::events(inputs.stack(), &stack);
    save(&server, stack, record, &events).await
}
