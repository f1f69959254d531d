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
    decide::{NextActions, decide, shortened},
    inputs::Inputs,
    progress::{Progress, TaskPosition},
    report::{self, Teardown},
    task::{Action, Change},
    teardown,
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Pass, Requeue, Settings, Trigger, Wake},
        objects::{Persist, Stored, Txn},
        registry::Registry,
    },
    osb::Transport,
    stacks::record::{StackRecord, parents},
    support::{
        clock::{after, between},
        error::{Error, Refused, Result},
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
                    pass.check_lease()?;
                    // A call that ends wakes the Stack by its note, unless the store could not take that.
                    next.wake_by(after(pass.now(), pass.settings().broker_timeout));
                    let attempt = (target.uid.clone(), position, call.attempt);
                    calls.push((
                        attempt,
                        target.clone().call(position, call, pass.transport()),
                    ));
                }
                Action::Change(change) => changes.push((position, change)),
            }
        }
        self.calls.set(pass.key(), calls);
        for (position, change) in &changes {
            target.change_children(*position, change).await?;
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
    let (mut record, mut next) = decide(&inputs);
    let metadata = &inputs.stack().metadata;
    let mut teardown = None;
    if let Some(since) = metadata.deletion_timestamp
        && !metadata.is_paused()
        && !record.is_held_by_cleanup()
    {
        teardown = Some(tear_down(&writer, &inputs, &mut record).await?);
        if matches!(teardown, Some(Teardown::Blocked(_))) {
            // What blocks it may be no child, and so may go without waking the Stack.
            let wait = (between(since, inputs.now) / 4)
                .min(settings.poll.max)
                .max(settings.retry.plain(0));
            next.wake_by(after(inputs.now, wait));
        }
    }
    report::save(&writer, &inputs, record, teardown).await?;
    Ok((metadata.uid.clone(), next))
}

async fn tear_down(writer: &Writer, inputs: &Inputs, record: &mut StackRecord) -> Result<Teardown> {
    // The DELETE was authorized, so the children go even if its author has lost that right since.
    let author = inputs.stored.authors.deletion.clone().unwrap_or_default();
    let deleter = Writer::new(
        Txn::clone(writer),
        Arc::new(Actor::resume(&author, None).as_server()),
    );
    let wave = teardown::next_wave(inputs, |_| true);
    let mut blocked = wave.blocked;
    for id in wave.due {
        // Without a cascade, a DELETE is refused before it has staged anything.
        match children::delete(&deleter, inputs.stack(), &id).await {
            Ok(()) => Progress::DeletionAsked(vec![id]).note_children(record),
            Err(Error::Refused(refusal)) => blocked = Some(refusal.message),
            Err(error) => return Err(error),
        }
    }
    Ok(match (blocked, wave.message) {
        (Some(why), _) => Teardown::Blocked(shortened(why)),
        (None, Some(message)) => Teardown::Waiting(shortened(message)),
        (None, None) => Teardown::Done,
    })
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
    /// The Stack, unless the step at `position` has stopped running meanwhile.
    async fn still_at(
        &self,
        position: TaskPosition,
        writer: &Writer,
    ) -> Result<Option<Arc<Stored<Stack>>>> {
        let stored = writer.get::<Stack>(&self.key).await?;
        Ok(stored
            .filter(|it| it.object.metadata.uid == self.uid && position.is_running_in(&it.record)))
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
            Err(Error::Refused(refusal)) => match refusal.how {
                Refused::Conflict | Refused::AlreadyExists | Refused::TooManyRequests => {
                    Progress::Failed(shortened(refusal.message), None)
                }
                _ => Progress::Fatal(shortened(refusal.message)),
            },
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
    async fn call(
        self,
        position: TaskPosition,
        call: Box<Call>,
        transport: Arc<dyn Transport>,
    ) -> bool {
        let outcome = transport
            .send(call.request(self.settings.broker_timeout))
            .await;
        let progress = call.interpret(&outcome, self.registry.clock().now());
        let noted = self.note(position, &progress).await;
        noted.inspect_err(|error| tracing::warn!(stack = %self.key, %error, "cannot note the outcome of an http task")).is_ok()
    }
}
