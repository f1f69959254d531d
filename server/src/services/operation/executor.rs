//! The only part of the engine that does I/O: save the decision, make its call, and start over with the reply.
//!
//! A result and the next intent share one commit, so a synchronous provision takes two.

use std::{collections::HashMap, hash::BuildHasher, pin::pin, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use sutler_api::ObjectKey;

use super::{
    context::{Memory, Pace, Step},
    evaluation::{Circumstances, Thought, think},
    managed::{Exchange, Managed},
};
use crate::{
    catalog::BrokerClient,
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Next, Pass, Trigger},
        objects::{Stored, Txn, keys},
    },
    osb::{Inquiry, Meaning, Question, Reply},
    services::orphan::record::OrphanRecord,
    support::error::Result,
};

/// How long a result waits for the fetch that follows it, so that both fit in one commit.
const PATIENCE_WITH_FETCH: Duration = Duration::from_millis(250);

/// The controller of one kind.
#[derive(Default)]
pub struct Executor<K: Managed> {
    shelf: Mutex<Shelf<K>>,
}

/// The desks of the objects that no pass is working on.
#[derive(Default)]
struct Shelf<K: Managed> {
    busy: HashMap<ObjectKey, Desk<K>>,
    /// A settled object needs only the time of its next fetch, so it is kept small, under its key's hash.
    /// A clash would make one fetch early or late.
    settled: HashMap<u64, Pace>,
}

impl<K: Managed> Shelf<K> {
    fn take(&mut self, key: &ObjectKey) -> Desk<K> {
        self.busy.remove(key).unwrap_or_else(|| {
            let look = self.settled.remove(&self.settled.hasher().hash_one(key));
            Desk {
                memory: Memory {
                    look,
                    ..Memory::default()
                },
                ..Desk::default()
            }
        })
    }

    fn put(&mut self, key: &ObjectKey, desk: Desk<K>) {
        if desk.is_busy() {
            self.busy.insert(key.clone(), desk);
        } else if let Some(look) = desk.memory.look {
            self.settled
                .insert(self.settled.hasher().hash_one(key), look);
        }
    }
}

/// What is kept about an object between passes.
#[derive(Default)]
struct Desk<K: Managed> {
    /// Whose desk it is, where that matters: a name can pass to another object between two passes.
    uid: Option<String>,
    memory: Memory,
    /// The record that the last call was decided from. Its reply fits no other.
    basis: Option<Box<K::Record>>,
    /// Replies that are not saved yet. They outlive a failed commit, since credentials may be shown only once.
    unsaved: Vec<Exchange>,
    /// The broker's address and credentials when a call last failed.
    access_version: Option<u64>,
    skips_backoff: bool,
}

/// A decision that is durable.
struct Saved {
    step: Step,
    is_observed: bool,
    backing_off_at: Option<String>,
}

#[async_trait]
impl<K: Managed> Controller for Executor<K> {
    type Kind = K;

    fn triggers(&self) -> Vec<Trigger> {
        K::triggers()
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Next> {
        let mut desk = self.shelf.lock().take(pass.key());
        let next = desk.work(pass).await;
        self.shelf.lock().put(pass.key(), desk);
        next
    }
}

impl<K: Managed> Desk<K> {
    fn is_busy(&self) -> bool {
        let Memory { unsent, polls, .. } = &self.memory;
        unsent.is_some()
            || !polls.is_empty()
            || !self.unsaved.is_empty()
            || self.access_version.is_some()
    }

    async fn work(&mut self, pass: &Pass) -> Result<Next> {
        while let Some(saved) = self.save(pass).await? {
            let next = match saved.step {
                Step::Ask(inquiry) => {
                    let Some(client) = pass.broker(&inquiry.target.broker).await? else {
                        self.basis = None;
                        return Ok(Next::Rest);
                    };
                    self.ask(pass, client, *inquiry, saved.is_observed).await?;
                    continue;
                }
                Step::WaitUntil(time) => Next::At(time),
                Step::Rest | Step::Release => Next::Rest,
            };
            let access_version = match saved.backing_off_at {
                Some(broker) => Some(pass.unlimited_client(&broker).await?.access_version()),
                None => None,
            };
            let before = std::mem::replace(&mut self.access_version, access_version);
            self.skips_backoff = before
                .zip(access_version)
                .is_some_and(|(before, now)| before != now);
            if !self.skips_backoff {
                return Ok(next);
            }
        }
        *self = Self::default();
        Ok(Next::Rest)
    }

    async fn ask(
        &mut self,
        pass: &Pass,
        client: BrokerClient,
        inquiry: Inquiry,
        is_observed: bool,
    ) -> Result<()> {
        self.memory.unsent = None;
        self.access_version = Some(client.access_version());
        let exchange = send(pass, &client, inquiry).await?;
        let has_finished =
            exchange.reply.meaning == Meaning::Done && exchange.inquiry.question != Question::Fetch;
        self.unsaved.push(exchange);
        if !(is_observed && has_finished) {
            return Ok(());
        }
        let Some(fetch) = self.next_fetch(pass).await? else {
            return Ok(());
        };
        let mut fetching = pin!(send(pass, &client, fetch));
        let fetched = match tokio::time::timeout(PATIENCE_WITH_FETCH, &mut fetching).await {
            Ok(fetched) => fetched,
            Err(_) => {
                let (saved, fetched) = tokio::join!(self.save(pass), fetching);
                saved?;
                fetched
            }
        };
        self.unsaved.push(fetched?);
        Ok(())
    }

    /// The fetch that would follow the unsaved replies. Changing nothing, it needs no saved intent.
    async fn next_fetch(&self, pass: &Pass) -> Result<Option<Inquiry>> {
        let thought = self.think(pass, &pass.registry().view().await?).await?;
        Ok(match thought.map(|(thought, _)| thought.step) {
            Some(Step::Ask(inquiry)) if inquiry.question == Question::Fetch => Some(*inquiry),
            _ => None,
        })
    }

    /// Decides and commits. `None` if the object is gone.
    async fn save(&mut self, pass: &Pass) -> Result<Option<Saved>> {
        let desk = &*self;
        let committed = pass
            .registry()
            .transact(&Actor::server(), |writer| async move {
                let Some((thought, world)) = desk.think(pass, &writer).await? else {
                    return Ok(None);
                };
                let Stored { object, record, .. } = &thought.stored;
                let desk = Self {
                    uid: Some(object.metadata().uid.clone()),
                    memory: thought.memory.clone(),
                    basis: matches!(thought.step, Step::Ask(_)).then(|| Box::new(record.clone())),
                    access_version: desk.access_version,
                    ..Self::default()
                };
                let saved = Saved {
                    backing_off_at: object.backing_off_at(record).map(str::to_owned),
                    is_observed: K::is_observed(&world),
                    step: stage(&writer, thought, &world).await?,
                };
                Ok(Some((desk, saved)))
            })
            .await?;
        Ok(committed.map(|(desk, saved)| {
            *self = desk;
            saved
        }))
    }

    async fn think(&self, pass: &Pass, txn: &Txn) -> Result<Option<(Thought<K>, K::World)>> {
        let Some(old) = txn.get::<K>(pass.key()).await? else {
            return Ok(None);
        };
        let world = K::gather(txn, &old).await?;
        let is_same_object = self
            .uid
            .as_ref()
            .is_none_or(|uid| *uid == old.object.metadata().uid);
        let memory = if is_same_object {
            self.memory.clone()
        } else {
            Memory::default()
        };
        // It differs after a forced deletion, a spell of another replica, or a commit that seemed to fail.
        let is_as_left = is_same_object && self.basis.as_deref() == Some(&old.record);
        let exchanges = if is_as_left {
            self.unsaved.as_slice()
        } else {
            &[]
        };
        let circumstances = Circumstances {
            now: txn.now(),
            settings: pass.settings(),
            organization: pass.organization_guid(),
            skips_backoff: self.skips_backoff,
        };
        Ok(Some((
            think(&old, &world, exchanges, memory, &circumstances),
            world,
        )))
    }
}

async fn send(pass: &Pass, client: &BrokerClient, inquiry: Inquiry) -> Result<Exchange> {
    let outcome = client.call(&inquiry.to_call()).await?;
    let reply = Reply::of(&inquiry, &outcome, client.redactor(), pass.now());
    Ok(Exchange { inquiry, reply })
}

/// Writes what a thought changes, and gives the step that is to follow the commit.
async fn stage<K: Managed>(writer: &Writer, thought: Thought<K>, world: &K::World) -> Result<Step> {
    let object = &thought.stored.object;
    K::publish(writer, &thought.stored, world).await?;
    for repeat in &thought.repeats {
        writer
            .leave_orphan(object, OrphanRecord::Repeating(Box::new(repeat.clone())))
            .await?;
    }
    for notice in &thought.notices {
        writer
            .record_event(object, notice.type_, notice.reason, &notice.message)
            .await?;
    }
    let key = object.key();
    let old = writer.require::<K>(&key).await?;
    if *old != thought.stored {
        // Status is never read back, and a call is followed by another decision anyway.
        if old.record == thought.stored.record || matches!(thought.step, Step::Ask(_)) {
            writer.raw().mark_echo(keys::object(K::INFO, &key));
        }
        writer.save(thought.stored).await?;
    }
    Ok(thought.step)
}
