//! What the user asked for and what happened to each id, against which every call is checked.
//!
//! Each instance and binding carries a unique `owner` parameter, which ties its ids to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    broker::{Broker, Call, POLLING_LIMIT_SECONDS, Verb},
    check::{Check, Violation, require},
};

pub const ROTATION_OVERLAP: Duration = Duration::from_secs(20);

struct Id {
    owner: String,
    body: Value,
    first_sent: Instant,
    /// Whether anything happened that could leave the server unsure of its create.
    is_doubtful: bool,
    /// Whether a ready object has shown it, so that someone may rely on it.
    was_ready: bool,
    /// When a rotation replaced it.
    retired: Option<Instant>,
    /// Whether the broker has confirmed that it is gone.
    is_known_gone: bool,
    is_adopted: bool,
    /// Whether its object went without the `Delete` policy, which leaves it at the broker on purpose.
    is_left: bool,
    /// Whether the user has revoked its binding since it was sent.
    is_revoked: bool,
    /// Whether it had been handed out by then.
    may_have_leaked: bool,
}

impl Id {
    fn new(owner: &str, body: Value) -> Self {
        Self {
            owner: owner.to_owned(),
            body,
            first_sent: Instant::now(),
            is_doubtful: false,
            was_ready: false,
            retired: None,
            is_known_gone: false,
            is_adopted: false,
            is_left: false,
            is_revoked: false,
            may_have_leaked: false,
        }
    }
}

#[derive(Default)]
pub struct History {
    ids: BTreeMap<String, Id>,
    /// The owners that the user deleted, and those that it has paused.
    pub deleted: BTreeSet<String>,
    pub paused: BTreeMap<String, Instant>,
    /// The owners that were adopted on trust with a spec that was untrue by then, which no server could know.
    pub misdescribed: BTreeSet<String>,
    /// When each owner is to expire.
    pub expiries: BTreeMap<String, Instant>,
    /// The owners that were revoked while a bind was recorded, which may have been sent only later.
    revoked_while_binding: BTreeSet<String>,
    /// Set once everything has settled.
    pub expects_quiet: bool,
    /// The owners whose operation a restart found recorded. The server cannot know if it was sent.
    interrupted: BTreeSet<String>,
    /// Since when an owner's policies have lacked a change.
    barred: BTreeMap<(String, Verb), Instant>,
}

impl History {
    pub fn set_policies(&mut self, owner: &str, policies: &[&str]) {
        for (verb, policy) in [
            (Verb::Create, "Create"),
            (Verb::Update, "Update"),
            (Verb::Delete, "Delete"),
        ] {
            let key = (owner.to_owned(), verb);
            if policies.contains(&policy) || policies.contains(&"*") {
                self.barred.remove(&key);
            } else {
                self.barred.entry(key).or_insert_with(Instant::now);
            }
        }
    }

    pub fn adopted(&mut self, owner: &str, id: &str) {
        let adopted = Id {
            is_adopted: true,
            ..Id::new(owner, Value::Null)
        };
        self.ids.insert(id.to_owned(), adopted);
    }

    pub fn revoked(&mut self, owner: &str, is_binding_now: bool) {
        for id in self.ids.values_mut().filter(|id| id.owner == owner) {
            id.is_revoked = true;
            id.may_have_leaked |= id.was_ready;
        }
        (self.revoked_while_binding).extend(is_binding_now.then(|| owner.to_owned()));
    }

    pub fn must_be_revoked(&self, id: &str) -> bool {
        self.ids.get(id).is_some_and(|id| {
            let is_barred = self.barred.contains_key(&(id.owner.clone(), Verb::Delete));
            id.may_have_leaked && !id.is_left && !is_barred
        })
    }

    pub fn left_at_broker(&mut self, owner: &str) {
        for id in self.ids.values_mut().filter(|id| id.owner == owner) {
            id.is_left = true;
        }
    }

    /// Whether the server owes no DELETE for it: it was left on purpose, or its adoption never completed.
    pub fn is_unmanaged(&self, id: &str) -> bool {
        (self.ids.get(id)).is_some_and(|id| id.is_left || id.is_adopted && !id.was_ready)
    }

    /// A Stack has made a child anew, with the `owner` of a deleted one. Tells their ids apart.
    pub fn owner_reused(&mut self, owner: &str) {
        if !self.deleted.remove(owner) {
            return;
        }
        let former = format!("former {owner}");
        for id in self.ids.values_mut() {
            if id.owner == owner && id.first_sent < Instant::now() {
                id.owner.clone_from(&former);
            }
        }
        self.deleted.insert(former);
    }

    pub fn restarted_during_operation_of(&mut self, owner: &str) {
        self.interrupted.insert(owner.to_owned());
        for id in self.ids.values_mut().filter(|id| id.owner == owner) {
            id.is_doubtful = true;
        }
    }

    pub fn mark_doubtful(&mut self, id: &str) {
        self.ids
            .entry(id.to_owned())
            .and_modify(|id| id.is_doubtful = true);
    }

    pub fn confirmed_gone(&mut self, id: &str) {
        self.ids
            .entry(id.to_owned())
            .and_modify(|id| id.is_known_gone = true);
    }

    /// A ready object shows `shown` as its id.
    pub fn shown_ready(&mut self, owner: &str, shown: &str) {
        for (name, id) in self.ids.iter_mut().filter(|(_, id)| id.owner == owner) {
            if name == shown {
                id.was_ready = true;
            } else if id.was_ready {
                id.retired.get_or_insert_with(Instant::now);
            }
        }
    }

    /// Checks a call as it leaves the server.
    pub fn sent(&mut self, call: &Call) -> Result<(), Violation> {
        let is_change = !matches!(call.verb, Verb::Poll | Verb::Fetch);
        require(
            !(is_change && self.expects_quiet),
            Check::SettledIsQuiet,
            || format!("{call:?}"),
        )?;
        if call.verb == Verb::Create {
            let owner = call.body["parameters"]["owner"]
                .as_str()
                .unwrap_or_default();
            let id = self.ids.entry(call.id.clone()).or_insert_with(|| Id {
                is_doubtful: self.interrupted.contains(owner),
                ..Id::new(owner, call.body.clone())
            });
            require(
                id.is_adopted || id.body == call.body,
                Check::ReplaysAreIdentical,
                || format!("{call:?}"),
            )?;
        }
        // An Orphan that repeats a DELETE is an object of its own, which nobody paused.
        let id = self.ids.get(&call.id).filter(|id| !id.is_known_gone);
        let paused = id.and_then(|id| self.paused.get(&id.owner));
        require(
            paused.is_none_or(|since| *since == Instant::now()),
            Check::PauseHolds,
            || format!("{call:?}"),
        )
    }

    /// Checks a call as it reaches the broker, by when every write that it followed has been seen.
    pub fn check_arrival(&self, call: &Call, broker: &Broker) -> Result<(), Violation> {
        self.check_policies(call)?;
        match call.verb {
            Verb::Create => self.check_create(call),
            Verb::Delete => self.check_delete(call, broker),
            _ => Ok(()),
        }
    }

    fn check_policies(&self, call: &Call) -> Result<(), Violation> {
        // An Orphan that repeats a confirmed DELETE has no policies.
        let is_repeat = |id: &&Id| id.is_known_gone && call.verb == Verb::Delete;
        let id = self.ids.get(&call.id).filter(|id| !is_repeat(id));
        let barred = id.and_then(|id| self.barred.get(&(id.owner.clone(), call.verb)));
        require(
            barred.is_none_or(|since| *since >= call.sent_at),
            Check::PoliciesHold,
            || format!("{call:?}"),
        )
    }

    fn check_create(&self, call: &Call) -> Result<(), Violation> {
        let created = &self.ids[&call.id];
        // A binding may get further ids, by rotation.
        let others = || {
            (self.ids.iter())
                .filter(|(id, it)| {
                    call.parent.is_none() && it.owner == created.owner && **id != call.id
                })
                .map(|(_, it)| it)
        };
        require(
            !created.is_adopted && !others().any(|it| it.is_adopted),
            Check::AdoptionCreatesNothing,
            || format!("{call:?}"),
        )?;
        require(
            !others().any(|it| it.was_ready && it.first_sent < created.first_sent),
            Check::InstancesAreNotReplaced,
            || format!("{call:?}"),
        )
    }

    fn check_delete(&self, call: &Call, broker: &Broker) -> Result<(), Violation> {
        let is_called_for = match self.ids.get(&call.id) {
            // Its create was recorded, and then never left.
            None => !self.interrupted.is_empty() || !self.deleted.is_empty(),
            Some(id) if self.deleted.contains(&id.owner) => true,
            Some(id) if id.is_revoked || self.revoked_while_binding.contains(&id.owner) => true,
            Some(id) if id.was_ready || id.is_adopted => {
                call.parent.is_some()
                    && id
                        .retired
                        .is_some_and(|since| since.elapsed() >= ROTATION_OVERLAP)
            }
            Some(id) => {
                id.is_doubtful || id.first_sent.elapsed().as_secs() >= POLLING_LIMIT_SECONDS
            }
        };
        require(is_called_for, Check::NothingIsDestroyedUnasked, || {
            format!("{call:?}")
        })?;

        let is_known = |binding: &String| {
            self.ids.get(binding).is_some_and(|id| !id.is_known_gone) && !self.is_unmanaged(binding)
        };
        let mut bindings = broker
            .resources
            .iter()
            .filter(|(_, it)| it.parent.as_ref() == Some(&call.id));
        let left = bindings
            .find(|(binding, _)| is_known(binding))
            .map(|(binding, _)| binding);
        require(left.is_none(), Check::BindingsGoFirst, || {
            format!("{} still has {left:?}", call.id)
        })
    }
}
