//! A pass over a Stack: it saves what `decide` made of it, then has the next actions carried out.

use async_trait::async_trait;
use sutler_api::{ObjectKey, Secret, ServiceBinding, ServiceInstance, Stack};

use super::{
    calls_in_flight::CallsInFlight,
    decide::{Decision, NextActions, decide},
    executor::Target,
    inputs::Inputs,
    report::RunEvent,
    task::Action,
};
use crate::{
    core::{
        access::Actor,
        admission::{Outcome, Writer},
        controller::{Controller, Pass, Requeue, Settings, Trigger, Wake},
        objects::{Persist, Stored},
    },
    services::expiry::Expiry,
    stacks::record::{StackRecord, parents},
    support::{clock::after, error::Result},
};

#[derive(Default)]
pub struct StackController {
    calls: CallsInFlight,
}

#[async_trait]
impl Controller for StackController {
    type Kind = Stack;

    fn triggers(&self) -> Vec<Trigger> {
        fn on_child<K: Persist>() -> Trigger {
            Trigger::on::<K>(|change| vec![Wake::Indexed(parents(&change.key))])
        }
        vec![
            on_child::<ServiceInstance>(),
            on_child::<ServiceBinding>(),
            on_child::<Secret>(),
            on_child::<Stack>(),
        ]
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let expiry = Expiry::enforce::<Stack>(pass).await?;
        let (uid, mut next) = (pass.registry())
            .transact(&Actor::server(), |writer| {
                decide_and_save(writer, pass.key(), pass.settings(), &expiry)
            })
            .await?;
        let target = Target {
            registry: pass.registry().clone(),
            settings: pass.settings().clone(),
            key: pass.key().clone(),
            uid,
        };

        let (mut calls, mut changes) = (Vec::new(), Vec::new());
        for (position, action) in std::mem::take(&mut next.actions) {
            match action {
                Action::Call(call) => {
                    // A call that ends wakes the Stack by its note, unless the store could not take that.
                    next.wake_by(after(pass.now(), pass.settings().broker_timeout));
                    let attempt = (target.uid.clone(), position, call.attempt);
                    calls.push((
                        attempt,
                        target.clone().call(position, call, pass.gate().clone()),
                    ));
                }
                Action::Change(change) => changes.push((position, change)),
            }
        }
        self.calls.set(pass.key(), calls);
        target.change_in_batches(&changes, next.batch_size).await?;
        for refresh in &next.refreshes {
            target.refresh(refresh).await?;
        }
        if let Some(plan) = &next.plan {
            let work = |writer| target.start_queued(writer, plan);
            target.registry.transact(&Actor::server(), work).await?;
        }
        if !next.teardown.is_empty() {
            let work = |writer| target.tear_down(writer, &next.teardown);
            target.registry.transact(&Actor::server(), work).await?;
        }
        Ok(expiry.requeue(next.wake_at.map_or(Requeue::OnChange, Requeue::At)))
    }
}

/// Saves how far the Stack has come, and gives its uid and what is to be done.
async fn decide_and_save(
    writer: Writer,
    key: &ObjectKey,
    settings: &Settings,
    expiry: &Expiry,
) -> Result<(String, NextActions)> {
    let Some(stored) = writer.get::<Stack>(key).await? else {
        return Ok(Default::default());
    };
    let mut inputs = Inputs::load(&writer, stored).await?;
    inputs.expiry = expiry.clone();
    let Decision {
        record,
        stack,
        events,
        next,
    } = decide(&inputs, settings);
    save(&writer, stack, record, &events).await?;
    Ok((inputs.stack().metadata.uid.clone(), next))
}

/// `writer` must have the server's rights.
pub(super) async fn save(
    writer: &Writer,
    stack: Stack,
    record: StackRecord,
    events: &[RunEvent],
) -> Result<Outcome<Stack>> {
    for event in events {
        (writer.record_event(&stack, event.type_, event.reason, &event.message)).await?;
    }
    writer.save(Stored::new(stack, record)).await
}
