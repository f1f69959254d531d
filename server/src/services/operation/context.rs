//! What a decision is made with, and what it comes to. Nothing here does I/O.

use std::{collections::BTreeMap, time::Duration};

use sutler_api::{
    Cause, EventType, LifecycleReason, ManagementPolicy, ObjectMeta, ServicePlanSpec, Timestamp,
};
use uuid::Uuid;

use super::record::{Operation, Origin};
use crate::{
    core::{
        controller::{Settings, StatusSummary, jitter},
        objects::{Authors, ObjectRef},
    },
    osb::{BrokerRequest, HOLDER_MARK, Reply, RequestBodies, Target},
    support::{clock, planted_bugs::planted_bug},
};

/// How many things a message names before it says "and more".
pub const MOST_NAMED: usize = 5;
/// How many fetches in a row may fail before an Event says so.
pub const MOST_FAILED_FETCHES: u32 = 4;
/// After this many broker timeouts, a call that was never answered is taken to have landed or died.
const TIMEOUTS_TO_LAND: u32 = 10;

/// What only this process knows of an object. Losing it is safe: a call is then repeated, or comes early.
///
/// The times of polls and fetches live here, so that one which brings no news writes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TransientState {
    /// The id and attempt whose intent is recorded, but which has surely not left.
    pub unsent: Option<(String, u32)>,
    /// When each id is next polled.
    pub polls: BTreeMap<String, Schedule>,
    /// When the object is next fetched.
    pub next_fetch: Option<Schedule>,
}

impl TransientState {
    /// For when a deletion takes over from whatever went before.
    pub fn clear_schedules(&mut self) {
        self.polls.clear();
        self.next_fetch = None;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub at: Timestamp,
    /// How many came before in a row without the hoped-for answer.
    pub count: u32,
    /// How many of those, up to the last, got no usable answer at all.
    pub failures: u32,
    /// Of what the last fetch that found a binding showed.
    pub digest: Option<u64>,
}

impl Schedule {
    pub fn first(at: Timestamp) -> Self {
        Self {
            at,
            count: 0,
            failures: 0,
            digest: None,
        }
    }
}

/// An Event to record.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingEvent {
    pub type_: EventType,
    pub reason: LifecycleReason,
    pub message: String,
}

/// One moment in an object's life: the facts that hold for all its operations, and what they give rise to.
#[derive(Clone)]
pub struct Context<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub organization: Uuid,
    pub metadata: &'a ObjectMeta,
    pub authors: &'a Authors,
    pub policies: &'a [ManagementPolicy],
    /// The plan whose `maximum_polling_duration` applies.
    pub plan: Option<&'a ServicePlanSpec>,
    /// Whether the class lets the object be fetched.
    pub can_fetch: bool,
    pub transient: TransientState,
    pub events: Vec<PendingEvent>,
    /// The DELETEs that Orphans are to repeat.
    pub repeats: Vec<Operation>,
    /// The broker whose catalog is to be fetched again.
    pub stale_catalog: Option<String>,
    /// The broker that gave a call no answer.
    pub silent_broker: Option<String>,
}

impl<'a> Context<'a> {
    /// Moving an expiry or a share is no reason to try a failed call again, so such generations do not count.
    pub fn generation(&self) -> u64 {
        (self.authors.work_generation).unwrap_or(self.metadata.generation)
    }

    /// Who and what an operation that starts now is for.
    pub fn origin(&self) -> Origin {
        let author = self.authors.deletion.as_ref().unwrap_or(&self.authors.spec);
        Origin {
            generation: self.generation(),
            author: author.clone(),
        }
    }

    pub fn bodies(&self) -> RequestBodies<'a> {
        RequestBodies {
            organization: self.organization,
            metadata: self.metadata,
        }
    }

    pub fn allows(&self, action: ManagementPolicy) -> bool {
        planted_bug!(IgnoresDeletePolicy => if action == ManagementPolicy::Delete { return true });
        action.is_allowed_by(self.policies)
    }

    pub fn after(&self, delay: Duration) -> Timestamp {
        clock::after(self.now, delay)
    }

    /// By when every call sent so far has reached its broker, if it ever will.
    pub fn after_calls_have_landed(&self) -> Timestamp {
        self.after(
            self.settings
                .broker_timeout
                .saturating_mul(TIMEOUTS_TO_LAND),
        )
    }

    pub fn polling_limit(&self) -> Duration {
        let seconds = self
            .plan
            .and_then(|plan| plan.maximum_polling_duration)
            .filter(|seconds| *seconds > 0);
        seconds
            .map_or(Duration::MAX, Duration::from_secs)
            .min(self.settings.operation_deadline)
    }

    /// The next fetch that nothing but time calls for.
    pub fn next_periodic_fetch(&self) -> Option<Schedule> {
        let interval = self.settings.observe_interval;
        (!interval.is_zero()).then(|| Schedule::first(self.after(jitter(interval))))
    }

    /// The fetch if it is due, or else the wait for it.
    pub fn fetch_when_due(&mut self, fetch: impl FnOnce() -> BrokerRequest) -> Step {
        let interval = self.settings.observe_interval;
        if self.transient.next_fetch.is_none() && !interval.is_zero() {
            // At random, so that after a restart not everything is fetched at once.
            let at = self.after(interval / 1000 * fastrand::u32(1..=1000));
            self.transient.next_fetch = Some(Schedule::first(at));
        }
        match self.transient.next_fetch {
            None => Step::Idle,
            Some(schedule) if self.now < schedule.at => Step::WaitUntil(schedule.at),
            Some(_) => Step::call(fetch()),
        }
    }

    /// For when a fetch has been answered. Gives the schedule that it was made by.
    pub fn begin_next_fetch_interval(&mut self) -> Schedule {
        let last = (self.transient.next_fetch).unwrap_or(Schedule::first(self.now));
        self.transient.next_fetch = self.next_periodic_fetch().map(|next| Schedule {
            digest: last.digest,
            ..next
        });
        last
    }

    /// Status keeps what was last seen, so an Event tells, once, that it is no longer being checked.
    pub fn count_failed_fetch(&mut self, last: Schedule, reply: &Reply) {
        let failures = last.failures.saturating_add(1);
        if let Some(next_fetch) = &mut self.transient.next_fetch {
            next_fetch.failures = failures;
        }
        if failures == MOST_FAILED_FETCHES {
            let message = format!(
                "cannot fetch it, so its status may be out of date; {}",
                reply.words
            );
            self.warn(LifecycleReason::Observing, message);
        }
    }

    /// `target` under an id that was never used. The uid makes it unique, and the time keeps it so when
    /// a backup is restored.
    pub fn with_new_id(&self, target: Target, lost_ids: u32) -> Target {
        let seed = format!(
            "{} {} {} {lost_ids} {}",
            self.metadata.uid,
            self.now,
            self.generation(),
            target.id()
        );
        let mut id = Uuid::new_v5(&self.organization, seed.as_bytes()).to_string();
        if let Some((_, holder)) =
            (target.binding_id.as_ref()).and_then(|id| id.split_once(HOLDER_MARK))
        {
            id.extend([HOLDER_MARK, holder]);
        }
        target.with_id(id)
    }

    pub fn note(&mut self, reason: LifecycleReason, message: impl Into<String>) {
        self.events.push(PendingEvent {
            type_: EventType::Normal,
            reason,
            message: message.into(),
        });
    }

    pub fn note_left_at_broker(&mut self, target: &Target) {
        let message = format!(
            "{} stays at broker {}, since the policies lack Delete",
            target.id(),
            target.broker
        );
        self.note(LifecycleReason::LeftAtBroker, message);
    }

    pub fn warn(&mut self, reason: LifecycleReason, message: impl Into<String>) {
        self.events.push(PendingEvent {
            type_: EventType::Warning,
            reason,
            message: message.into(),
        });
    }
}

/// What to do once the record is saved.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Nothing, until something changes.
    Idle,
    WaitUntil(Timestamp),
    Call(Box<BrokerRequest>),
    /// Take `sutler/cleanup` off.
    Release,
}

impl Step {
    pub fn call(request: BrokerRequest) -> Self {
        Self::Call(Box::new(request))
    }

    /// Whichever of the two is needed first.
    pub fn or_sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::WaitUntil(one), Self::WaitUntil(other)) => Self::WaitUntil(one.min(other)),
            (Self::Idle, step)
            | (Self::WaitUntil(_), step @ (Self::Call(_) | Self::Release))
            | (step, _) => step,
        }
    }
}

/// The next step, and what status is to say meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub step: Step,
    pub summary: StatusSummary,
}

impl Decision {
    pub fn idle(summary: StatusSummary) -> Self {
        Self {
            step: Step::Idle,
            summary,
        }
    }

    pub fn waiting(reason: LifecycleReason, message: impl Into<String>) -> Self {
        Self::idle(StatusSummary::reconciling(false, reason, message))
    }

    pub fn stalled(reason: LifecycleReason, message: impl Into<String>) -> Self {
        Self::idle(StatusSummary::stalled(false, reason, message))
    }

    pub fn released(reason: LifecycleReason, message: &str) -> Self {
        Self {
            step: Step::Release,
            summary: StatusSummary::idle(false, reason, message),
        }
    }

    pub fn waiting_for_bindings(dependants: &[ObjectRef]) -> Self {
        let names = some_of(dependants.iter().map(ObjectRef::to_string));
        Self::waiting(
            LifecycleReason::WaitingForBindings,
            format!("these must go first: {names}"),
        )
    }

    /// Admission saw the Secrets whole, so one has changed since.
    pub fn waiting_for_secrets(causes: &[Cause]) -> Self {
        Self::waiting(LifecycleReason::WaitingForSecret, in_words(causes))
    }
}

/// Says that `doing` needs `action`, and the cure.
pub fn barred(doing: &str, action: ManagementPolicy) -> String {
    format!("{doing} is barred by policy; an admin can add {action:?} to spec.managementPolicies")
}

pub fn in_words(causes: &[Cause]) -> String {
    some_of(
        causes
            .iter()
            .map(|cause| format!("{}: {}", cause.field, cause.message)),
    )
}

/// The first few of `items`, as a list in a message.
pub fn some_of(mut items: impl Iterator<Item = String>) -> String {
    let listed = items
        .by_ref()
        .take(MOST_NAMED)
        .collect::<Vec<_>>()
        .join(", ");
    if items.next().is_some() {
        listed + " and more"
    } else {
        listed
    }
}
