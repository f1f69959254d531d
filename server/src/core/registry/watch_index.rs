//! Wakes only the watches that a change concerns.
//!
//! The store tells a watch of every change under its prefix. One that wants few of those, for its selectors or its
//! caller's rights, sleeps here instead. One task for each kind looks at each change once, finds the watches that it
//! may concern, and tells them from which revision to read the store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sutler_api::KindInfo;
use sutler_store::{Change, Revision, Watch};
use tokio::sync::{Notify, OnceCell, mpsc, oneshot};

use super::{
    handle::Registry,
    query::Query,
    selectable::{Selectable, Subject},
};
use crate::{
    core::{
        access::{Actor, Permission, Readers},
        objects::{ObjectRef, PublicJson, keys},
    },
    support::error::Result,
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct WatchIndex(Mutex<HashMap<&'static str, Arc<OnceCell<Arc<KindIndex>>>>>);

struct KindIndex {
    /// By the namespace that they watch, which is empty for all.
    audiences: Mutex<HashMap<String, Vec<Audience>>>,
    /// Each is answered with a revision up to which every watch has been told.
    questions: mpsc::UnboundedSender<oneshot::Sender<Revision>>,
}

/// A caller whose rights hide some namespaces, with the readers of the kind.
pub(super) type Reader = (Actor, Readers);

/// The watches that may see the same objects.
struct Audience {
    reader: Option<Reader>,
    /// Those that want one value of a label or field.
    pinned: HashMap<Subject, HashMap<String, Vec<Arc<Sleeper>>>>,
    others: Vec<Arc<Sleeper>>,
}

struct Sleeper {
    query: Query,
    /// The first change that may concern it since it last looked.
    first: Mutex<Option<Revision>>,
    woken: Notify,
}

impl Sleeper {
    fn wake(&self, revision: Revision) {
        self.first.lock().get_or_insert(revision);
        self.woken.notify_one();
    }
}

impl Audience {
    fn is_for(&self, reader: Option<&Reader>) -> bool {
        match (&self.reader, reader) {
            (Some((own, _)), Some((other, _))) => {
                own.name() == other.name() && own.grants() == other.grants()
            }
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    fn sleepers_like(&mut self, query: &Query) -> &mut Vec<Arc<Sleeper>> {
        match query.pin() {
            Some((subject, value)) => {
                let by_value = self.pinned.entry(subject).or_default();
                by_value.entry(value.to_owned()).or_default()
            }
            None => &mut self.others,
        }
    }

    fn remove(&mut self, sleeper: &Arc<Sleeper>) {
        let alike = self.sleepers_like(&sleeper.query);
        alike.retain(|other| !Arc::ptr_eq(other, sleeper));
        if alike.is_empty()
            && let Some((subject, value)) = sleeper.query.pin()
            && let Some(by_value) = self.pinned.get_mut(&subject)
        {
            by_value.remove(value);
            if by_value.is_empty() {
                self.pinned.remove(&subject);
            }
        }
    }

    fn wake_matching(&self, object: &Selectable<'_>, revision: Revision) {
        let pinned = (self.pinned.iter())
            .filter_map(|(subject, by_value)| by_value.get(&object.get(subject)?));
        for sleeper in pinned.flatten().chain(&self.others) {
            // A long selector is left to its watch, whose caller pays for the time.
            if sleeper.query.is_long || sleeper.query.selects(object) {
                sleeper.wake(revision);
            }
        }
    }

    fn wake_all(&self, revision: Revision) {
        let pinned = self.pinned.values().flat_map(HashMap::values).flatten();
        pinned.chain(&self.others).for_each(|it| it.wake(revision));
    }
}

impl Registry {
    /// From now on, the subscription learns of every change that `query` selects and `reader` may see.
    pub(super) async fn subscribe(
        &self,
        query: &Query,
        reader: Option<Reader>,
    ) -> Result<Subscription> {
        let cell = Arc::clone(
            self.watch_index()
                .0
                .lock()
                .entry(query.kind.plural)
                .or_default(),
        );
        let index = Arc::clone(
            cell.get_or_try_init(|| self.start_index(query.kind))
                .await?,
        );
        let sleeper = Arc::new(Sleeper {
            query: query.clone(),
            first: Mutex::default(),
            woken: Notify::new(),
        });
        {
            let mut audiences = index.audiences.lock();
            let audiences = audiences.entry(query.namespace.clone()).or_default();
            let known = audiences.iter().position(|it| it.is_for(reader.as_ref()));
            let place = known.unwrap_or_else(|| {
                audiences.push(Audience {
                    reader: reader.clone(),
                    pinned: HashMap::new(),
                    others: Vec::new(),
                });
                audiences.len() - 1
            });
            audiences[place].sleepers_like(query).push(sleeper.clone());
        }
        Ok(Subscription {
            index,
            reader,
            sleeper,
        })
    }

    async fn start_index(&self, kind: &KindInfo) -> Result<Arc<KindIndex>> {
        let (prefix, told) = (keys::collection(kind, ""), self.store().head());
        let changes = self.store().watch(&prefix, told).await?;
        let (questions, asked) = mpsc::unbounded_channel();
        let index = Arc::new(KindIndex {
            audiences: Mutex::default(),
            questions,
        });
        let dispatcher = Dispatcher {
            registry: self.clone(),
            index: index.clone(),
            prefix,
            changes,
            told,
        };
        tokio::spawn(dispatcher.run(asked));
        Ok(index)
    }
}

pub(super) struct Subscription {
    index: Arc<KindIndex>,
    reader: Option<Reader>,
    sleeper: Arc<Sleeper>,
}

impl Subscription {
    /// Call it before reading the store up to its head.
    pub fn reset(&self) {
        *self.sleeper.first.lock() = None;
    }

    /// Waits for a change that may concern it, and gives the first such since [`Self::reset`]. Cancel-safe.
    pub async fn first_change(&self) -> Revision {
        loop {
            let first = *self.sleeper.first.lock();
            match first {
                Some(revision) => return revision,
                None => self.sleeper.woken.notified().await,
            }
        }
    }

    /// A recent revision, if nothing has concerned it from [`Self::reset`] up to there.
    pub async fn quiet_until(&self) -> Option<Revision> {
        let (question, answer) = oneshot::channel();
        self.index.questions.send(question).ok()?;
        let told = answer.await.ok()?;
        self.sleeper.first.lock().is_none().then_some(told)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut by_namespace = self.index.audiences.lock();
        let namespace = &self.sleeper.query.namespace;
        let Some(audiences) = by_namespace.get_mut(namespace) else {
            return;
        };
        audiences.retain_mut(|audience| {
            if audience.is_for(self.reader.as_ref()) {
                audience.remove(&self.sleeper);
            }
            !audience.pinned.is_empty() || !audience.others.is_empty()
        });
        if audiences.is_empty() {
            by_namespace.remove(namespace);
        }
    }
}

struct Dispatcher {
    registry: Registry,
    index: Arc<KindIndex>,
    prefix: String,
    changes: Watch,
    /// Every watch has been told of the changes up to here.
    told: Revision,
}

impl Dispatcher {
    async fn run(mut self, mut asked: mpsc::UnboundedReceiver<oneshot::Sender<Revision>>) {
        loop {
            let outcome = tokio::select! {
                changes = self.changes.next() => changes.map(|changes| self.dispatch(&changes)),
                Some(question) = asked.recv() => self.catch_up().map(|()| {
                    // A watch that has ended needs no answer.
                    let _ = question.send(self.told);
                }),
            };
            if outcome.is_err() {
                self.start_again().await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn catch_up(&mut self) -> sutler_store::Result<()> {
        let head = self.registry.store().head();
        while self.told < head && !self.changes.is_idle() {
            let changes = self.changes.try_next()?;
            self.dispatch(&changes);
        }
        self.told = self.told.max(head);
        Ok(())
    }

    /// Each watch reads what was missed for itself, or learns from the store that it cannot.
    async fn start_again(&mut self) {
        let head = self.registry.store().head();
        let reopened = self.registry.store().watch(&self.prefix, head).await;
        for audience in self.index.audiences.lock().values().flatten() {
            audience.wake_all(self.told + 1);
        }
        match reopened {
            Ok(changes) => (self.changes, self.told) = (changes, head),
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }

    fn dispatch(&mut self, changes: &[Arc<Change>]) {
        for change in changes {
            self.wake_concerned(change);
            self.told = change.revision;
        }
    }

    fn wake_concerned(&self, change: &Change) {
        let by_namespace = self.index.audiences.lock();
        let Some(ObjectRef { kind, key }) = ObjectRef::parse(&change.key) else {
            return;
        };
        let own = Some(key.namespace.as_str()).filter(|it| !it.is_empty());
        let may_see = |audience: &&Audience| {
            (audience.reader.as_ref())
                .is_none_or(|(actor, readers)| Permission::Read(kind, *readers).allows(actor, &key))
        };
        let namespaces = own.into_iter().chain([""]);
        let audiences = namespaces.filter_map(|it| by_namespace.get(it)).flatten();
        let audiences: Vec<_> = audiences.filter(may_see).collect();
        if audiences.is_empty() {
            return;
        }
        for entry in change.previous.iter().chain(&change.entry()) {
            let matched = self.registry.codec().public(entry).and_then(|object| {
                let object = PublicJson {
                    revision: Some(change.revision),
                    ..object
                };
                let object = Selectable::new(&object)?;
                for audience in &audiences {
                    audience.wake_matching(&object, change.revision);
                }
                Ok(())
            });
            // Each watch then meets the fault itself, and reports it.
            if matched.is_err() {
                audiences.iter().for_each(|it| it.wake_all(change.revision));
            }
        }
    }
}
