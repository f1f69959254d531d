//! The thin executor: it saves what `decide` made of a Stack, then carries out the agenda.
//!
//! A task's children and the note that they were written share one transaction, so a crash repeats no write.

use std::sync::Arc;

use async_trait::async_trait;
use sutler_api::{ObjectKey, Secret, ServiceBinding, ServiceInstance, Stack};

use super::{
    call::Call,
    calls_in_flight::CallsInFlight,
    children,
    decide::{Agenda, decide, shortened},
    inputs::Situation,
    progress::{Place, Progress},
    report::{self, Teardown},
    task::{Action, Change},
    teardown,
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Next, Pass, Settings, Trigger, Wake},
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

    async fn reconcile(&self, pass: &Pass) -> Result<Next> {
        let (uid, mut agenda) = (pass.registry())
            .transact(&Actor::server(), |writer| {
                take_stock(writer, pass.key(), pass.settings())
            })
            .await?;
        let target = Target {
            registry: pass.registry().clone(),
            settings: pass.settings().clone(),
            key: pass.key().clone(),
            uid,
        };

        let (mut calls, mut changes) = (Vec::new(), Vec::new());
        for (place, action) in std::mem::take(&mut agenda.actions) {
            match action {
                Action::Call(call) => {
                    pass.check_lease()?;
                    // A call that ends wakes the Stack by its note, unless the store could not take that.
                    agenda.wake_by(after(pass.now(), pass.settings().broker_timeout));
                    let attempt = (target.uid.clone(), place, call.attempt);
                    calls.push((attempt, target.clone().call(place, call, pass.transport())));
                }
                Action::Change(change) => changes.push((place, change)),
            }
        }
        self.calls.set(pass.key(), calls);
        for (place, change) in &changes {
            target.change_children(*place, change).await?;
        }
        Ok(agenda.wake_at.map_or(Next::Rest, Next::At))
    }
}

/// Saves how far the Stack has come, and gives its uid and what is to be done.
async fn take_stock(
    writer: Writer,
    key: &ObjectKey,
    settings: &Settings,
) -> Result<(String, Agenda)> {
    let Some(stored) = writer.get::<Stack>(key).await? else {
        return Ok(Default::default());
    };
    let situation = Situation::load(&writer, stored).await?;
    let (mut record, mut agenda) = decide(&situation);
    let metadata = &situation.stack().metadata;
    let mut teardown = None;
    if let Some(since) = metadata.deletion_timestamp
        && !metadata.is_paused()
        && !record.is_held_by_cleanup()
    {
        teardown = Some(tear_down(&writer, &situation, &mut record).await?);
        if matches!(teardown, Some(Teardown::Blocked(_))) {
            // What blocks it may be no child, and so may go without waking the Stack.
            let wait = (between(since, situation.now) / 4)
                .min(settings.poll.max)
                .max(settings.retry.plain(0));
            agenda.wake_by(after(situation.now, wait));
        }
    }
    report::save(&writer, &situation, record, teardown).await?;
    Ok((metadata.uid.clone(), agenda))
}

async fn tear_down(
    writer: &Writer,
    situation: &Situation,
    record: &mut StackRecord,
) -> Result<Teardown> {
    // The DELETE was authorized, so the children go even if its author has lost that right since.
    let author = situation
        .stored
        .authors
        .deletion
        .clone()
        .unwrap_or_default();
    let deleter = Writer::new(
        Txn::clone(writer),
        Arc::new(Actor::resume(&author, None).served()),
    );
    let wave = teardown::next_wave(situation, |_| true);
    let mut blocked = wave.blocked;
    for id in wave.due {
        // Without a cascade, a DELETE is refused before it has staged anything.
        match children::delete(&deleter, situation.stack(), &id).await {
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

/// The Stack that an agenda was drawn up for.
#[derive(Clone)]
struct Target {
    registry: Registry,
    settings: Settings,
    key: ObjectKey,
    uid: String,
}

impl Target {
    /// The Stack, unless the step at `place` has stopped running meanwhile.
    async fn still_at(&self, place: Place, writer: &Writer) -> Result<Option<Arc<Stored<Stack>>>> {
        let stored = writer.get::<Stack>(&self.key).await?;
        Ok(stored
            .filter(|it| it.object.metadata.uid == self.uid && place.is_running_in(&it.record)))
    }

    async fn note_in(&self, writer: &Writer, place: Place, progress: Progress) -> Result<()> {
        if let Some(stored) = self.still_at(place, writer).await? {
            let mut stored = Arc::unwrap_or_clone(stored);
            progress.note(place, &mut stored.record, &self.settings, writer.now());
            writer.save(stored).await?;
        }
        Ok(())
    }

    async fn note(&self, place: Place, progress: &Progress) -> Result<()> {
        let work = |writer| async move { self.note_in(&writer, place, progress.clone()).await };
        self.registry.transact(&Actor::server(), work).await
    }

    async fn change_children(&self, place: Place, change: &Change) -> Result<()> {
        let work = |writer| self.change_children_in(writer, place, change);
        let progress = match self.registry.transact(&Actor::server(), work).await {
            Err(Error::Refused(refusal)) => match refusal.how {
                Refused::Conflict | Refused::AlreadyExists | Refused::TooManyRequests => {
                    Progress::Failed(shortened(refusal.message), None)
                }
                _ => Progress::Fatal(shortened(refusal.message)),
            },
            outcome => return outcome,
        };
        self.note(place, &progress).await
    }

    async fn change_children_in(
        &self,
        writer: Writer,
        place: Place,
        change: &Change,
    ) -> Result<()> {
        let Some(stored) = self.still_at(place, &writer).await? else {
            return Ok(());
        };
        let Some((_, run)) = stored.record.running() else {
            return Ok(());
        };
        let starter = writer.in_the_name_of(&run.author).await?;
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
        self.note_in(&writer, place, progress).await
    }

    /// Gives whether the outcome was noted.
    async fn call(self, place: Place, call: Box<Call>, transport: Arc<dyn Transport>) -> bool {
        let outcome = transport
            .send(call.request(self.settings.broker_timeout))
            .await;
        let progress = call.interpret(&outcome, self.registry.clock().now());
        let noted = self.note(place, &progress).await;
        noted.inspect_err(|error| tracing::warn!(stack = %self.key, %error, "cannot note the outcome of an http task")).is_ok()
    }
}
