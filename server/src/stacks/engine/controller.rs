//! The thin executor: it saves what `decide` made of a Stack, then carries out the next actions.
//!
//! A task's children and the note that they were written share one transaction, so a crash repeats no write.

use std::sync::Arc;

use async_trait::async_trait;
use sutler_api::{ObjectKey, Secret, ServiceBinding, ServiceInstance, Stack};

use super::{
    call::Call,
    calls_in_flight::CallsInFlight,
    children,
    decide::{Decision, NextActions, decide},
    inputs::Inputs,
    progress::{Progress, TaskPosition},
    report::RunEvent,
    task::{Action, Change},
    teardown,
};
use crate::{
    core::{
        access::Actor,
        admission::{Outcome, Writer},
        controller::{Controller, Gate, Pass, Requeue, Settings, Trigger, Wake},
        objects::{Persist, Stored, Txn},
        registry::Registry,
    },
    stacks::record::{ChildId, StackRecord, parents},
    support::{
        clock::after,
        error::{Error, Result},
    },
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
        let (uid, mut next) = (pass.registry())
            .transact(&Actor::server(), |writer| {
                decide_and_save(writer, pass.key(), pass.settings())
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
        for (position, change) in &changes {
            target.change_children(*position, change).await?;
        }
        if !next.teardown.is_empty() {
            let work = |writer| target.tear_down(writer, &next.teardown);
            target.registry.transact(&Actor::server(), work).await?;
        }
        Ok(next.wake_at.map_or(Requeue::OnChange, Requeue::At))
    }
}

/// Saves how far the Stack has come, and gives its uid and what is to be done.
async fn decide_and_save(
    writer: Writer,
    key: &ObjectKey,
    settings: &Settings,
) -> Result<(String, NextActions)> {
    let Some(stored) = writer.get::<Stack>(key).await? else {
        return Ok(Default::default());
    };
    let inputs = Inputs::load(&writer, stored).await?;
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

/// The Stack that the actions were decided for.
#[derive(Clone)]
struct Target {
    registry: Registry,
    settings: Settings,
    key: ObjectKey,
    uid: String,
}

impl Target {
    /// The Stack, unless another has taken its name.
    async fn read(&self, writer: &Writer) -> Result<Option<Arc<Stored<Stack>>>> {
        let stored = writer.get::<Stack>(&self.key).await?;
        Ok(stored.filter(|it| it.object.metadata.uid == self.uid))
    }

    /// The Stack, unless the step at `position` has stopped running meanwhile.
    async fn still_at(
        &self,
        position: TaskPosition,
        writer: &Writer,
    ) -> Result<Option<Arc<Stored<Stack>>>> {
        Ok((self.read(writer).await?).filter(|it| position.is_running_in(&it.record)))
    }

    async fn tear_down(&self, writer: Writer, due: &[ChildId]) -> Result<()> {
        let stored = self.read(&writer).await?;
        let Some(stored) = stored.filter(|it| teardown::is_due(&it.object, &it.record)) else {
            return Ok(());
        };
        let mut stored = Arc::unwrap_or_clone(stored);
        // The DELETE was authorized, so the children go even if its author has lost that right since.
        let author = stored.authors.deletion.clone().unwrap_or_default();
        let deleter = Writer::new(
            Txn::clone(&writer),
            Arc::new(Actor::resume(&author, None).as_server()),
        );
        let record = &mut stored.record;
        record.teardown_refusal = None;
        for id in due {
            // Without a cascade, a DELETE is refused before it has staged anything.
            match children::delete(&deleter, &stored.object, id).await {
                Ok(()) => Progress::DeletionAsked(vec![id.clone()]).note_children(record),
                Err(Error::Refused(refusal)) => record.teardown_refusal = Some(refusal.message),
                Err(error) => return Err(error),
            }
        }
        writer.save(stored).await.map(drop)
    }

    async fn note_in(
        &self,
        writer: &Writer,
        position: TaskPosition,
        progress: Progress,
    ) -> Result<()> {
        if let Some(stored) = self.still_at(position, writer).await? {
            let mut stored = Arc::unwrap_or_clone(stored);
            progress.note(position, &mut stored.record, &self.settings, writer.now());
            writer.save(stored).await?;
        }
        Ok(())
    }

    async fn note(&self, position: TaskPosition, progress: &Progress) -> Result<()> {
        let work = |writer| async move { self.note_in(&writer, position, progress.clone()).await };
        self.registry.transact(&Actor::server(), work).await
    }

    async fn change_children(&self, position: TaskPosition, change: &Change) -> Result<()> {
        let work = |writer| self.change_children_in(writer, position, change);
        let progress = match self.registry.transact(&Actor::server(), work).await {
            Err(Error::Refused(refusal)) => Progress::refused(&refusal),
            outcome => return outcome,
        };
        self.note(position, &progress).await
    }

    async fn change_children_in(
        &self,
        writer: Writer,
        position: TaskPosition,
        change: &Change,
    ) -> Result<()> {
        let Some(stored) = self.still_at(position, &writer).await? else {
            return Ok(());
        };
        let Some((_, run)) = stored.record.running() else {
            return Ok(());
        };
        let starter = writer.on_behalf_of(&run.author).await?;
        let progress = match change {
            Change::Write(rendered) => {
                for child in rendered {
                    children::write(&starter, &stored.object, child).await?;
                }
                Progress::Written(rendered.iter().map(|child| child.member.clone()).collect())
            }
            Change::Delete(ids) => {
                for id in ids {
                    children::delete(&starter, &stored.object, id).await?;
                }
                Progress::DeletionAsked(ids.clone())
            }
        };
        self.note_in(&writer, position, progress).await
    }

    /// Gives whether the outcome was noted.
    async fn call(self, position: TaskPosition, call: Box<Call>, gate: Arc<Gate>) -> bool {
        let Ok(outcome) = gate.send(call.request(self.settings.broker_timeout)).await else {
            return false;
        };
        let progress = call.interpret(&outcome, self.registry.clock().now());
        let noted = self.note(position, &progress).await;
        noted.inspect_err(|error| tracing::warn!(stack = %self.key, %error, "cannot note the outcome of an http task")).is_ok()
    }
}
