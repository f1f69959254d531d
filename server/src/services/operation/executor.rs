//! The only part of the engine that does I/O: save the decision, make its call, and start over with the reply.
//!
//! A result and the next intent share one commit, so a synchronous provision takes two.

use std::{collections::HashMap, hash::BuildHasher, pin::pin, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use sutler_api::ObjectKey;

use super::{
    context::{Schedule, Step, TransientState},
    evaluation::{Environment, Evaluation, evaluate},
    managed::{Exchange, Managed},
};
use crate::{
    catalog::{BrokerClient, relist_driver_soon, relist_soon},
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Pass, Requeue, Trigger},
        objects::{Stored, Txn, keys},
    },
    osb::{BrokerRequest, Meaning, Reply, RequestKind},
    services::{expiry::Expiry, orphan::record::OrphanRecord},
    support::error::Result,
};

/// How long a result waits for the fetch that follows it, so that both fit in one commit.
const WAIT_FOR_FETCH: Duration = Duration::from_millis(250);

/// The controller of one kind.
#[derive(Default)]
pub struct Executor<K: Managed> {
    cache: Mutex<Cache<K>>,
}

/// What is kept about the objects that no pass is working on.
#[derive(Default)]
struct Cache<K: Managed> {
    busy: HashMap<ObjectKey, CacheEntry<K>>,
    /// A settled object needs only the time of its next fetch, so it is kept small, under its key's hash.
    /// A hash collision would make one fetch early or late.
    settled: HashMap<u64, Schedule>,
}

impl<K: Managed> Cache<K> {
    fn take(&mut self, key: &ObjectKey) -> CacheEntry<K> {
        self.busy.remove(key).unwrap_or_else(|| {
            let next_fetch = self.settled.remove(&self.settled.hasher().hash_one(key));
            CacheEntry {
                transient: TransientState {
                    next_fetch,
                    ..TransientState::default()
                },
                ..CacheEntry::default()
            }
        })
    }

    fn put(&mut self, key: &ObjectKey, entry: CacheEntry<K>) {
        if entry.is_busy() {
            self.busy.insert(key.clone(), entry);
        } else if let Some(next_fetch) = entry.transient.next_fetch {
            self.settled
                .insert(self.settled.hasher().hash_one(key), next_fetch);
        }
    }
}

/// What is kept about an object between passes.
#[derive(Default)]
struct CacheEntry<K: Managed> {
    /// Which object it is about, where that matters: a name can pass to another object between two passes.
    uid: Option<String>,
    transient: TransientState,
    /// The record that the last call was decided from. Its reply fits no other.
    decided_from: Option<Box<K::Record>>,
    /// Replies that are not saved yet. They outlive a failed commit, since credentials may be shown only once.
    unsaved: Vec<Exchange>,
    /// The broker's address and credentials when a call last failed.
    access_version: Option<u64>,
    skips_backoff: bool,
    expiry: Expiry,
}

/// A decision that is durable.
struct Saved {
    step: Step,
    is_observed: bool,
    backoff_broker: Option<String>,
}

#[async_trait]
impl<K: Managed> Controller for Executor<K> {
    type Kind = K;

    fn triggers(&self) -> Vec<Trigger> {
        K::triggers()
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let expiry = Expiry::enforce::<K>(pass).await?;
        let mut entry = self.cache.lock().take(pass.key());
        entry.expiry = expiry.clone();
        let next = entry.work(pass).await;
        self.cache.lock().put(pass.key(), entry);
        Ok(expiry.requeue(next?))
    }
}

impl<K: Managed> CacheEntry<K> {
    fn is_busy(&self) -> bool {
        let TransientState { unsent, polls, .. } = &self.transient;
        unsent.is_some()
            || !polls.is_empty()
            || !self.unsaved.is_empty()
            || self.access_version.is_some()
    }

    async fn work(&mut self, pass: &Pass) -> Result<Requeue> {
        while let Some(saved) = self.save(pass).await? {
            let next = match saved.step {
                Step::Call(request) => {
                    let Some(client) = pass.broker(&request.target.broker).await? else {
                        self.decided_from = None;
                        return Ok(Requeue::OnChange);
                    };
                    self.call(pass, client, *request, saved.is_observed).await?;
                    continue;
                }
                Step::WaitUntil(time) => Requeue::At(time),
                Step::Idle | Step::Release => Requeue::OnChange,
            };
            let access_version = match saved.backoff_broker {
                Some(broker) => Some(pass.client_without_slot(&broker).await?.access_version()),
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
        Ok(Requeue::OnChange)
    }

    async fn call(
        &mut self,
        pass: &Pass,
        client: BrokerClient,
        request: BrokerRequest,
        is_observed: bool,
    ) -> Result<()> {
        self.transient.unsent = None;
        self.access_version = Some(client.access_version());
        let exchange = send(pass, &client, request).await?;
        let has_finished =
            exchange.reply.meaning == Meaning::Done && exchange.request.kind != RequestKind::Fetch;
        self.unsaved.push(exchange);
        if !(is_observed && has_finished) {
            return Ok(());
        }
        let Some(fetch) = self.next_fetch(pass).await? else {
            return Ok(());
        };
        let mut fetching = pin!(send(pass, &client, fetch));
        let fetched = match tokio::time::timeout(WAIT_FOR_FETCH, &mut fetching).await {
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
    async fn next_fetch(&self, pass: &Pass) -> Result<Option<BrokerRequest>> {
        let evaluation = self.evaluate(pass, &pass.registry().view().await?).await?;
        Ok(match evaluation.map(|(evaluation, _)| evaluation.step) {
            Some(Step::Call(request)) if request.kind == RequestKind::Fetch => Some(*request),
            _ => None,
        })
    }

    /// Decides and commits. `None` if the object is gone.
    async fn save(&mut self, pass: &Pass) -> Result<Option<Saved>> {
        let entry = &*self;
        let committed = pass
            .registry()
            .transact(&Actor::server(), |writer| async move {
                let Some((evaluation, inputs)) = entry.evaluate(pass, &writer).await? else {
                    return Ok(None);
                };
                if let Some(broker) = &evaluation.stale_catalog {
                    relist_soon(&writer, broker, pass.settings().retry).await?;
                }
                if let Some(broker) = &evaluation.silent_broker {
                    relist_driver_soon(&writer, broker, pass.settings().retry).await?;
                }
                let Stored { object, record, .. } = &evaluation.stored;
                let entry = Self {
                    uid: Some(object.metadata().uid.clone()),
                    transient: evaluation.transient.clone(),
                    decided_from: matches!(evaluation.step, Step::Call(_))
                        .then(|| Box::new(record.clone())),
                    access_version: entry.access_version,
                    expiry: entry.expiry.clone(),
                    ..Self::default()
                };
                let saved = Saved {
                    backoff_broker: object.backoff_broker(record).map(str::to_owned),
                    is_observed: K::is_observed(&inputs),
                    step: stage(&writer, evaluation, &inputs).await?,
                };
                Ok(Some((entry, saved)))
            })
            .await?;
        Ok(committed.map(|(entry, saved)| {
            *self = entry;
            saved
        }))
    }

    async fn evaluate(&self, pass: &Pass, txn: &Txn) -> Result<Option<(Evaluation<K>, K::Inputs)>> {
        let Some(old) = txn.get::<K>(pass.key()).await? else {
            return Ok(None);
        };
        pass.work_for(&old.authors);
        let inputs = K::gather(txn, &old).await?;
        let is_same_object = self
            .uid
            .as_ref()
            .is_none_or(|uid| *uid == old.object.metadata().uid);
        let transient = if is_same_object {
            self.transient.clone()
        } else {
            TransientState::default()
        };
        // It differs after a forced deletion, a time when another replica led, or a commit that seemed to fail.
        let is_record_unchanged =
            is_same_object && self.decided_from.as_deref() == Some(&old.record);
        let exchanges = if is_record_unchanged {
            self.unsaved.as_slice()
        } else {
            &[]
        };
        let environment = Environment {
            now: txn.now(),
            settings: pass.settings(),
            organization: pass.organization_guid(),
            skips_backoff: self.skips_backoff,
            expiry: &self.expiry,
        };
        Ok(Some((
            evaluate(&old, &inputs, exchanges, transient, &environment),
            inputs,
        )))
    }
}

async fn send(pass: &Pass, client: &BrokerClient, request: BrokerRequest) -> Result<Exchange> {
    let outcome = client.call(&request.to_call()).await?;
    let reply = Reply::of(&request, &outcome, client.redactor(), pass.now());
    Ok(Exchange { request, reply })
}

/// Writes what an evaluation changes, and gives the step that is to follow the commit.
async fn stage<K: Managed>(
    writer: &Writer,
    evaluation: Evaluation<K>,
    inputs: &K::Inputs,
) -> Result<Step> {
    let object = &evaluation.stored.object;
    K::publish(writer, &evaluation.stored, inputs).await?;
    for repeat in &evaluation.repeats {
        writer
            .leave_orphan(object, OrphanRecord::Repeating(Box::new(repeat.clone())))
            .await?;
    }
    for event in &evaluation.events {
        writer
            .record_event(object, event.type_, event.reason, &event.message)
            .await?;
    }
    let key = object.key();
    let old = writer.require::<K>(&key).await?;
    if *old != evaluation.stored {
        // Status is never read back, and a call is followed by another decision anyway.
        if old.record == evaluation.stored.record || matches!(evaluation.step, Step::Call(_)) {
            writer.raw().mark_echo(keys::object(K::INFO, &key));
        }
        writer.save(evaluation.stored).await?;
    }
    Ok(evaluation.step)
}
