//! Transactions that run again when what they read has changed.

use std::sync::Arc;

use sutler_store::{
    Committed, Lease, Store,
    seal::{KeyState, Keyring},
};

use super::{
    key_locks::{KeyLock, KeyLocks},
    watch_index::WatchIndex,
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        audit::AuditLog,
        feature::Features,
        objects::{Codec, Index, Journal, Txn},
        share::{self, LastWriters},
    },
    support::{
        clock::Clock,
        error::{Error, Result},
    },
};

/// A transaction whose snapshot keeps ageing out is too slow for the write rate, and more tries will not help.
const MOST_TRIES_WHEN_TOO_OLD: u32 = 8;

#[derive(Clone)]
pub struct Registry {
    store: Store,
    codec: Arc<Codec>,
    features: &'static Features,
    clock: Clock,
    key_locks: Arc<KeyLocks>,
    watch_index: Arc<WatchIndex>,
    last_writers: Arc<LastWriters>,
    lease: Option<Lease>,
    audit_log: Option<AuditLog>,
}

impl Registry {
    pub fn new(
        store: Store,
        keys: impl Into<Keyring>,
        features: &'static Features,
        clock: Clock,
    ) -> Self {
        Self {
            store,
            codec: Arc::new(Codec::new(keys.into())),
            features,
            clock,
            key_locks: Arc::default(),
            watch_index: Arc::default(),
            last_writers: Arc::default(),
            lease: None,
            audit_log: None,
        }
    }

    pub fn audited_in(self, audit_log: Option<AuditLog>) -> Self {
        Self { audit_log, ..self }
    }

    pub fn audit_log(&self) -> Option<&AuditLog> {
        self.audit_log.as_ref()
    }

    /// The same registry, but its commits fail once `lease` is lost.
    pub fn fenced(&self, lease: Lease) -> Self {
        Self {
            lease: Some(lease),
            ..self.clone()
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn codec(&self) -> &Codec {
        &self.codec
    }

    pub(super) fn watch_index(&self) -> &WatchIndex {
        &self.watch_index
    }

    pub fn last_writers(&self) -> &Arc<LastWriters> {
        &self.last_writers
    }

    pub fn features(&self) -> &'static Features {
        self.features
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Whether `error` only repeats a fault that the store has logged.
    pub fn is_logged_outage(&self, error: &Error) -> bool {
        matches!(error, Error::Store(_)) && self.store.health().is_err()
    }

    /// Brings the store's indexes into line with those that the features declare. For start-up.
    pub async fn build_indexes(&self) -> Result<()> {
        let indexes = self.features.indexes().map(|declared| {
            let (Index { name, version }, terms) = (declared.index, declared.terms);
            let codec = self.codec.clone();
            sutler_store::Index::new(name, version, &declared.prefix, move |entry| {
                terms(&codec, entry).map_err(|error| error.to_string())
            })
        });
        Ok(self.store.build_indexes(&Vec::from_iter(indexes)).await?)
    }

    /// One consistent view to read from. It is never committed, and should not be kept across a wait.
    pub async fn view(&self) -> Result<Txn> {
        Ok(Txn::new(
            self.store.begin().await?,
            self.codec.clone(),
            self.features,
            self.clock.now(),
        ))
    }

    /// Runs `work` and commits what it wrote, all or nothing. It is run afresh whenever something that it
    /// read changed first, so it must have no effect outside the transaction.
    pub async fn transact<T, F>(&self, actor: &Actor, work: impl FnMut(Writer) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        Ok(self.run(actor, true, work).await?.0)
    }

    /// Runs `work`, admission included, and stores nothing.
    pub async fn dry_run<T, F>(&self, actor: &Actor, work: impl FnMut(Writer) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        Ok(self.run(actor, false, work).await?.0)
    }

    pub(super) async fn run<T, F>(
        &self,
        actor: &Actor,
        commit: bool,
        mut work: impl FnMut(Writer) -> F,
    ) -> Result<(T, Option<Committed>)>
    where
        F: Future<Output = Result<T>>,
    {
        let actor = Arc::new(actor.clone());
        let mut lock: Option<(Arc<str>, KeyLock)> = None;
        let mut tries_left = MOST_TRIES_WHEN_TOO_OLD;
        loop {
            let txn = self.view().await?;
            // As a precondition, it keeps a value that an old key sealed from being committed after a change.
            if let Some(state) = txn.raw().get(KeyState::KEY).await? {
                self.codec.keys().follow(&state)?;
            }
            if commit && self.audit_log.is_some() {
                txn.journal().writes = Some(Vec::new());
            }
            if !commit {
                txn.mark_as_dry_run();
            }
            if lock.is_none() {
                txn.allow_presuming();
            }
            let attempt = match work(Writer::new(txn.clone(), actor.clone())).await {
                Ok(value) if commit => self
                    .commit(&txn)
                    .await
                    .map(|committed| (value, Some(committed))),
                outcome => match txn.raw().confirm().await {
                    Ok(()) => outcome.map(|value| (value, None)),
                    Err(error) => Err(error.into()),
                },
            };
            let journal = std::mem::take(&mut *txn.journal());
            drop(txn);
            match attempt {
                Err(Error::Store(sutler_store::Error::Conflict { on })) => {
                    // One lock at a time is held, so no two transactions can wait for each other.
                    if lock.take_if(|(held, _)| *held != on).is_some() || lock.is_none() {
                        lock = Some((on.clone(), self.key_locks.take(on).await));
                    }
                }
                Err(Error::Store(sutler_store::Error::TooOld)) if tries_left > 0 => tries_left -= 1,
                Err(Error::Store(sutler_store::Error::TooOld)) => {
                    return Err(sutler_store::Error::Unavailable(
                        "too many writes at once; try again".to_owned(),
                    )
                    .into());
                }
                outcome => {
                    if commit && outcome.is_ok() {
                        share::work::note_commit();
                    }
                    if commit {
                        self.log(journal, outcome.as_ref().err()).await;
                    }
                    return outcome;
                }
            }
        }
    }

    /// `error` is why the transaction was not committed, or may not have been.
    async fn log(&self, journal: Journal, error: Option<&Error>) {
        let mut lines = journal.writes.unwrap_or_default();
        match error {
            None => {
                journal.on_commit.into_iter().for_each(|log| log());
                // Its writer went on after these refusals, and reports them in status.
                lines.retain(|line| line.code < 400);
            }
            Some(Error::Refused(_)) => lines.retain(|line| line.code >= 400),
            Some(error @ Error::Store(sutler_store::Error::OutcomeUnknown(_))) => lines
                .iter_mut()
                .for_each(|line| drop(line.set_error(error))),
            Some(_) => return,
        }
        if let Some(log) = self.audit_log.as_ref().filter(|_| !lines.is_empty()) {
            log.append(lines).await;
        }
    }

    async fn commit(&self, txn: &Txn) -> Result<Committed> {
        if let Some(lease) = &self.lease {
            txn.raw().fence(lease);
        }
        share::work::charge_write(txn.raw().weight());
        Ok(txn.raw().commit().await?)
    }
}
