//! One create, update or delete of one id at a broker, as a private record keeps it.
//!
//! It holds the whole request, so a restart resends exactly what was sent, and an Orphan can take it over
//! from an object that is gone. `engine` moves it from phase to phase.

use serde::{Deserialize, Serialize};
use sutler_api::{JsonObject, LifecycleReason, Timestamp};
use sutler_store::Term;

use crate::{
    core::objects::Index,
    osb::{SensitiveValues, Target},
    support::author::Author,
};

pub const INSTANCE_IDS: Index = Index::new("instance-id", 1);
pub const BINDING_IDS: Index = Index::new("binding-id", 1);
pub const INSTANCE_DEPENDANTS: Index = Index::new("instance-dependants", 1);
pub const RETRYING: Index = Index::new("retrying-at", 1);

impl Target {
    /// Leads to the object or Orphan that answers for this id.
    pub fn holder(&self) -> Term {
        id_holder(self.is_binding(), self.id())
    }

    /// Leads to the bindings and binding Orphans that must go before this instance does.
    pub fn instance_dependants(&self) -> Term {
        INSTANCE_DEPENDANTS.term(&[&self.broker, &self.instance_id])
    }
}

/// Not by broker, since two Brokers may lead to the same service.
pub fn id_holder(is_binding: bool, id: &str) -> Term {
    if is_binding {
        BINDING_IDS
    } else {
        INSTANCE_IDS
    }
    .term(&[id])
}

/// Leads to the objects whose last call failed, at one broker or at any.
pub fn retrying_at(broker: Option<&str>) -> Term {
    RETRYING.term(broker.as_slice())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    Delete,
}

/// What earlier sendings of a create or update may have done. A delete inherits that of the create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Uncertainty {
    None,
    MayHaveActed,
    /// The broker may be working on one still, so a 410 may only mean "not yet".
    MayStillFinish,
    /// One was never answered, so it may take effect even after a DELETE.
    MayStillArrive,
}

impl Uncertainty {
    /// What is in doubt about something that exists, if a create of it may still land `until` then.
    pub fn of_late_create(until: Option<Timestamp>, now: Timestamp) -> Self {
        match until {
            Some(until) if now < until => Self::MayStillArrive,
            _ => Self::None,
        }
    }
}

/// An operation that the broker accepted with a 202.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingOperation {
    pub token: Option<String>,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Not on the wire, and to be sent at this time.
    Due(Timestamp),
    /// Durable before the request leaves, so whoever finds it must assume that it arrived.
    Sent,
    Polling(PendingOperation),
    /// A replayed create got 409; a poll decides whether the first one took.
    #[serde(rename = "Probing")]
    PollingAfterConflict(PendingOperation),
    /// A DELETE came too early, and the create is polled to its end.
    AwaitingCreate(PendingOperation),
    /// An async bind succeeded, and its credentials are fetched.
    Fetching(PendingOperation),
    /// A bind brought no credentials; this many fetches have failed since.
    #[serde(rename = "Recovering")]
    RefetchingCredentials(u32),
    /// An unbind keeps getting 422, and a fetch is to show that its instance is gone, and not just busy.
    CheckingInstance,
    /// The DELETE keeps being denied, and the catalog is to show that it is the broker that answers.
    CheckingBroker,
    /// It is, and a fetch is to show that there is nothing to delete.
    CheckingAbsence,
}

/// The write that called for an operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub generation: u64,
    pub author: Author,
}

/// What decides the fate of a bind whose reply brings no credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BindTerms {
    /// The class lets bindings be fetched.
    pub can_fetch: bool,
    /// It replaces credentials, so to end without any would break a working application.
    pub needs_credentials: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub action: Action,
    pub target: Target,
    pub body: Option<JsonObject>,
    #[serde(rename = "confidences")]
    pub sensitive_values: SensitiveValues,
    #[serde(default)]
    pub bind_terms: BindTerms,
    pub origin: Origin,
    pub started_at: Timestamp,
    pub phase: Phase,
    pub doubt: Uncertainty,
    /// How often the request was sent.
    pub attempts: u32,
    /// For a delete: the async create that it interrupted, until that is known to have ended.
    pub running_create: Option<PendingOperation>,
    /// Why the last attempt failed.
    pub failure: Option<String>,
    /// What the last poll said.
    pub progress: Option<String>,
    /// What the broker said when it succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_message: Option<String>,
    /// For a delete: how many attempts in a row got an answer that may mean "no such thing".
    #[serde(default)]
    pub denials: u32,
    /// The broker's warnings that have become Events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Operation {
    /// An operation that is due now and has no body yet.
    pub fn new(
        action: Action,
        target: Target,
        sensitive_values: SensitiveValues,
        origin: Origin,
        now: Timestamp,
    ) -> Self {
        Self {
            action,
            target,
            body: None,
            bind_terms: BindTerms::default(),
            sensitive_values,
            origin,
            started_at: now,
            phase: Phase::Due(now),
            doubt: Uncertainty::None,
            attempts: 0,
            running_create: None,
            failure: None,
            progress: None,
            last_message: None,
            denials: 0,
            warnings: Vec::new(),
        }
    }

    /// Whether the broker is not working on it, so that an edit may replace it.
    pub fn is_due(&self) -> bool {
        matches!(self.phase, Phase::Due(_))
    }

    /// Whether it waits to be sent again.
    pub fn is_backing_off(&self) -> bool {
        self.is_due() && self.attempts > 0
    }

    /// Whether a create or update may have changed anything at the broker.
    pub fn may_have_acted(&self) -> bool {
        self.doubt != Uncertainty::None || !self.is_due()
    }

    /// Whether its target may exist at the broker.
    pub fn owes_delete(&self) -> bool {
        self.action != Action::Create || self.may_have_acted()
    }

    /// The DELETE, due now, that makes sure that its target is gone. `None` if the target never existed.
    pub fn deletion(&self, origin: &Origin, now: Timestamp) -> Option<Self> {
        let mut deletion = Self::new(
            Action::Delete,
            self.target.clone(),
            self.sensitive_values.clone(),
            origin.clone(),
            now,
        );
        match (self.action, &self.phase) {
            (Action::Delete, Phase::Due(_)) => {
                deletion = Self {
                    origin: origin.clone(),
                    phase: Phase::Due(now),
                    ..self.clone()
                };
            }
            (Action::Delete, _) => {
                deletion = Self {
                    origin: origin.clone(),
                    ..self.clone()
                }
            }
            (Action::Update, _) => {}
            (Action::Create, Phase::Sent) => deletion.doubt = Uncertainty::MayStillArrive,
            (Action::Create, Phase::Polling(pending) | Phase::PollingAfterConflict(pending)) => {
                deletion.doubt = self.doubt;
                deletion.running_create = Some(pending.clone());
            }
            (Action::Create, _) => deletion.doubt = self.doubt,
        }
        self.owes_delete().then_some(deletion)
    }
}

/// Why the server gave up on a create or update. It lasts until the next generation, or its `cure`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: LifecycleReason,
    pub words: String,
    pub generation: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cure: Option<RetryWhen>,
}

/// What makes a failed request worth another try, though nobody has asked for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RetryWhen {
    /// A catalog in which the plan has another maintenance version than this.
    OtherVersion(Option<String>),
    Time,
    /// The user's consent to what it would destroy.
    DestroyAllowed,
}

impl Failure {
    /// Whether it was for a version other than the one that the plan now `offers`.
    pub fn is_outdated(&self, offers: Option<&str>) -> bool {
        matches!(&self.cure, Some(RetryWhen::OtherVersion(version)) if version.as_deref() != offers)
    }
}
