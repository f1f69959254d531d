//! Runs one controller: feeds its queue from the store, and hands ready keys to a bounded number of workers.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use parking_lot::Mutex;
use sutler_api::{Kind, KindInfo};
use sutler_store::{Revision, Term};
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
};
use tracing::Instrument;

use super::{
    failure::{self, FAILURES_TO_SHOW},
    pass::{Controller, LeaderContext, Pass, Requeue},
    queue::{Key, Queue},
    settings::Backoff,
    slots::Waiter,
    trigger::{Trigger, Wake},
};
use crate::{
    core::{
        objects::{ObjectRef, keys},
        registry::Registry,
        share::work,
    },
    support::{
        clock,
        error::{Error, Result},
    },
};

/// Passes mostly wait for a commit, and the more that wait together, the more share each sync.
const WORKERS: usize = 128;
/// The most keys that the pass at start puts ahead of fresh work.
const SWEEP_PAGE: usize = 256;
const LOOKUPS_AT_ONCE: usize = 16;
/// For faults of our own, such as a full disk. Short, so that work resumes soon after it is fixed.
const AFTER_ERROR: Backoff = Backoff {
    min: Duration::from_millis(50),
    max: Duration::from_secs(5),
};

type Reconcile = dyn for<'a> Fn(&'a Pass) -> BoxFuture<'a, Result<Requeue>> + Send + Sync;

/// A controller of any kind.
pub struct AnyController {
    pub(super) kind: &'static KindInfo,
    pub(super) name: &'static str,
    concerns: fn(&[u8]) -> bool,
    triggers: Vec<Trigger>,
    reconcile: Box<Reconcile>,
    show_failure: for<'a> fn(&'a Pass, Option<&'a Error>) -> BoxFuture<'a, Result<()>>,
}

pub fn erase<C: Controller>(controller: C) -> AnyController {
    let mut triggers = controller.triggers();
    triggers.push(Trigger::on::<C::Kind>(|change| {
        let is_news = !change.is_echo() && change.stored().is_none_or(C::concerns);
        Vec::from_iter(is_news.then(|| Wake::Key(change.key.clone())))
    }));
    let controller = Arc::new(controller);
    AnyController {
        kind: C::Kind::INFO,
        name: C::NAME.unwrap_or(C::Kind::INFO.kind),
        concerns: C::concerns,
        show_failure: |pass, error| Box::pin(failure::show::<C::Kind>(pass, error)),
        triggers,
        reconcile: Box::new(move |pass| {
            let controller = controller.clone();
            Box::pin(async move { controller.reconcile(pass).await })
        }),
    }
}

/// Starts `work` again, with backoff, each time that it fails.
pub async fn retry_forever<T, F>(what: &str, mut work: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T>>,
{
    let mut failures = 0;
    loop {
        let started = tokio::time::Instant::now();
        match work().await {
            Ok(value) => return value,
            // The store logs an outage that lasts.
            Err(error @ Error::Store(_)) if failures > 0 && started.elapsed() < AFTER_ERROR.max => {
                tracing::debug!(%error, "{what} failed again");
            }
            Err(error) => tracing::warn!(%error, "{what} failed, and will start again"),
        }
        if started.elapsed() > AFTER_ERROR.max {
            failures = 0;
        }
        tokio::time::sleep(AFTER_ERROR.delay(failures)).await;
        failures = failures.saturating_add(1);
    }
}

/// The index terms whose objects are still to be woken.
#[derive(Default)]
struct PendingTerms {
    terms: Mutex<BTreeSet<Term>>,
    added: Notify,
}

pub(super) struct Runtime {
    controller: Arc<AnyController>,
    leader: Arc<LeaderContext>,
    pub queue: Arc<Queue>,
    /// How often in a row a key's pass has failed. Nearly always empty.
    failures: Mutex<HashMap<Key, u32>>,
}

impl Runtime {
    pub fn new(controller: Arc<AnyController>, leader: Arc<LeaderContext>) -> Self {
        Self {
            controller,
            leader,
            queue: Arc::default(),
            failures: Mutex::default(),
        }
    }

    /// Returns after shutdown is asked for, once the running passes have ended. Dropping it stops them.
    pub async fn run(self: Arc<Self>) {
        let mut passes = JoinSet::new();
        let what = format!("watching for {}", self.controller.kind.plural);
        tokio::select! {
            biased;
            () = self.leader.shutdown.cancelled() => {}
            never = retry_forever(&what, || self.watch_and_enqueue()) => match never {},
            () = self.dispatch(&mut passes) => {}
        }
        passes.join_all().await;
    }

    fn registry(&self) -> &Registry {
        &self.leader.registry
    }

    /// Wakes every key, and from then on those that changes call for. A watch that falls behind ends
    /// this, and starting again makes up for whatever it missed.
    async fn watch_and_enqueue(&self) -> Result<Infallible> {
        let from = self.registry().store().snapshot().await?.revision();
        let pending = PendingTerms::default();
        let watches = self
            .controller
            .triggers
            .iter()
            .map(|trigger| self.watch_trigger(trigger, from, &pending));
        futures_util::try_join!(
            try_join_all(watches),
            self.enqueue_indexed(&pending),
            self.enqueue_all()
        )?;
        Err(Error::internal("a controller has nothing to watch"))
    }

    async fn enqueue_all(&self) -> Result<()> {
        let prefix = keys::collection(self.controller.kind, "");
        let mut after: Option<Arc<str>> = None;
        loop {
            let snapshot = self.registry().store().snapshot().await?;
            let page = snapshot.scan(&prefix, after.as_deref(), SWEEP_PAGE).await?;
            drop(snapshot);
            if page.is_empty() {
                return Ok(());
            }
            after = page.last().map(|entry| entry.key.clone());
            for entry in page
                .iter()
                .filter(|it| (self.controller.concerns)(&it.value))
            {
                // An earlier process left the condition, and the next pass that succeeds must remove it.
                if failure::may_be_shown(&entry.value)
                    && let Some(object) = ObjectRef::parse(&entry.key)
                {
                    self.failures
                        .lock()
                        .entry(Key::from(&object.key))
                        .or_insert(FAILURES_TO_SHOW);
                }
                self.wake_owner(&entry.key);
            }
            self.queue.catch_up().await;
        }
    }

    /// Never waits for a read of the store, so that it keeps up with any rate of writes.
    async fn watch_trigger(
        &self,
        trigger: &Trigger,
        from: Revision,
        pending: &PendingTerms,
    ) -> Result<Infallible> {
        let mut watch = self.registry().store().watch(&trigger.prefix, from).await?;
        loop {
            for change in watch.next().await? {
                for wake in (trigger.wakes)(&change, self.registry().codec()) {
                    match wake {
                        Wake::Key(key) => self.queue.wake(Key::from(&key)),
                        Wake::Indexed(term) => {
                            pending.terms.lock().insert(term);
                            pending.added.notify_one();
                        }
                    }
                }
            }
        }
    }

    /// Wakes the objects under the terms that changes have named.
    async fn enqueue_indexed(&self, pending: &PendingTerms) -> Result<Infallible> {
        let (store, collection) = (
            self.registry().store(),
            keys::collection(self.controller.kind, ""),
        );
        loop {
            pending.added.notified().await;
            let terms = Vec::from_iter(std::mem::take(&mut *pending.terms.lock()));
            // With no object to wake there is nothing to look up, and one made later gets its own pass.
            if terms.len() > 1
                && store
                    .snapshot()
                    .await?
                    .scan(&collection, None, 1)
                    .await?
                    .is_empty()
            {
                continue;
            }
            for terms in terms.chunks(LOOKUPS_AT_ONCE) {
                let snapshot = store.snapshot().await?;
                let lookups: Vec<_> = terms
                    .iter()
                    .map(|term| snapshot.lookup(term, usize::MAX))
                    .collect();
                try_join_all(lookups)
                    .await?
                    .iter()
                    .flatten()
                    .for_each(|owner| self.wake_owner(owner));
            }
        }
    }

    fn wake_owner(&self, store_key: &str) {
        if let Some(owner) = ObjectRef::parse(store_key)
            && owner.kind == self.controller.kind
        {
            self.queue.wake(Key::from(&owner.key));
        }
    }

    async fn dispatch(self: &Arc<Self>, passes: &mut JoinSet<()>) {
        let workers = Arc::new(Semaphore::new(WORKERS));
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let waiter = Waiter {
                key: self.queue.next().await,
                queue: self.queue.clone(),
            };
            while passes.try_join_next().is_some() {}
            let pass = Pass::new(waiter.clone(), self.leader.clone(), worker);
            let span = tracing::info_span!("reconcile", kind = self.controller.kind.kind, key = %pass.key());
            passes.spawn(self.clone().run_pass(pass, waiter).instrument(span));
        }
    }

    /// `previous_failures` passes in a row had failed before the one that came to `outcome`.
    async fn show_in_status(
        &self,
        pass: &Pass,
        outcome: Result<Requeue>,
        previous_failures: u32,
    ) -> Result<Requeue> {
        let show = self.controller.show_failure;
        match &outcome {
            // Status cannot be written now, and `/readyz` says why.
            Err(Error::Store(_)) => {}
            // The pass's own error is the one to log.
            Err(error) if previous_failures >= FAILURES_TO_SHOW - 1 => {
                drop(show(pass, Some(error)).await)
            }
            Ok(_) if previous_failures >= FAILURES_TO_SHOW => show(pass, None).await?,
            _ => {}
        }
        outcome
    }

    async fn run_pass(self: Arc<Self>, pass: Pass, waiter: Waiter) {
        let reconciling = work::run(pass.work.clone(), async {
            let turn = (self.leader.shutdown).run_until_cancelled(pass.work.wait_for_turn());
            match turn.await.is_none() || pass.work.is_parked() {
                true => Ok(Requeue::OnChange),
                false => (self.controller.reconcile)(&pass).await,
            }
        });
        let attempt = AssertUnwindSafe(reconciling).catch_unwind().await;
        if pass.work.is_parked() {
            self.leader.slots.pass_ended(&waiter);
            return self.queue.finish(waiter.key, None);
        }
        let outcome = attempt.unwrap_or_else(|_| Err(Error::internal("the pass panicked")));
        let previous_failures = self.failures.lock().remove(&waiter.key).unwrap_or(0);
        let outcome = self.show_in_status(&pass, outcome, previous_failures).await;
        let again_in = match outcome {
            Ok(Requeue::OnChange) => None,
            Ok(Requeue::Now) => Some(Duration::ZERO),
            Ok(Requeue::At(time)) => Some(clock::between(pass.now(), time)),
            Err(error) => {
                match previous_failures {
                    0 if self.registry().is_logged_outage(&error) => {
                        tracing::debug!(%error, "the pass failed, and will be tried again");
                    }
                    0 => tracing::warn!(%error, "the pass failed, and will be tried again"),
                    _ => {}
                }
                self.failures
                    .lock()
                    .insert(waiter.key.clone(), previous_failures.saturating_add(1));
                Some(AFTER_ERROR.delay(previous_failures))
            }
        };
        self.leader.slots.pass_ended(&waiter);
        self.queue.finish(waiter.key, again_in);
    }
}
