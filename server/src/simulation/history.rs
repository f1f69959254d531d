//! What the user asked for and what happened to each id, against which every call is judged as it is made.
//!
//! Each object that the user makes carries a unique `owner` parameter, which ties its ids to it.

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
    /// Whether the broker once said that it has no such thing.
    was_denied: bool,
}

#[derive(Default)]
pub struct History {
    ids: BTreeMap<String, Id>,
    /// The owners that the user deleted, and those that it has paused.
    pub deleted: BTreeSet<String>,
    pub paused: BTreeMap<String, Instant>,
    /// Set once everything has settled.
    pub expects_quiet: bool,
    /// The owners whose operation a restart found recorded. The server cannot know if it was sent.
    interrupted: BTreeSet<String>,
}

impl History {
    pub fn restarted_during_operation_of(&mut self, owner: &str) {
        self.interrupted.insert(owner.to_owned());
        for id in self.ids.values_mut().filter(|id| id.owner == owner) {
            id.is_doubtful = true;
        }
    }

    pub fn cast_doubt(&mut self, id: &str) {
        self.ids
            .entry(id.to_owned())
            .and_modify(|id| id.is_doubtful = true);
    }

    pub fn denied(&mut self, id: &str) {
        self.ids
            .entry(id.to_owned())
            .and_modify(|id| id.was_denied = true);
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

    /// Judges a call as it leaves the server.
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
                owner: owner.to_owned(),
                body: call.body.clone(),
                first_sent: Instant::now(),
                is_doubtful: self.interrupted.contains(owner),
                was_ready: false,
                retired: None,
                was_denied: false,
            });
            require(id.body == call.body, Check::ReplaysAreIdentical, || {
                format!("{call:?}")
            })?;
        }
        // An Orphan that repeats a DELETE is an object of its own, which nobody paused.
        let id = self.ids.get(&call.id).filter(|id| !id.was_denied);
        let paused = id.and_then(|id| self.paused.get(&id.owner));
        require(
            paused.is_none_or(|since| *since == Instant::now()),
            Check::PauseHolds,
            || format!("{call:?}"),
        )
    }

    /// Judges a DELETE as it reaches the broker, by when every write that it followed has been seen.
    pub fn delete_arrived(&self, call: &Call, broker: &Broker) -> Result<(), Violation> {
        let is_called_for = match self.ids.get(&call.id) {
            // Its create was recorded, and then never left.
            None => !self.interrupted.is_empty() || !self.deleted.is_empty(),
            Some(id) if self.deleted.contains(&id.owner) => true,
            Some(id) if id.was_ready => {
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

        let is_known = |binding: &String| self.ids.get(binding).is_some_and(|id| !id.was_denied);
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
