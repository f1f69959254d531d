//! One whole decision about one object: replies in, the next record and step out.
//!
//! It reads no clock, disk or network, so a transaction can run it again, and a preview cannot disagree with
//! a real run.

use sutler_api::{LifecycleReason, Reason, Timestamp};
use uuid::Uuid;

use super::{
    context::{Decision, Memory, Notice, Step, Turn},
    engine,
    managed::{Exchange, Managed},
    record::{Operation, Phase},
};
use crate::core::{
    controller::{Activity, Settings},
    objects::Stored,
};

pub struct Circumstances<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub organization: Uuid,
    /// The broker's address or credentials have changed, so a failed call is worth repeating now.
    pub skips_backoff: bool,
}

pub struct Thought<K: Managed> {
    /// To be saved before `step` is taken.
    pub stored: Stored<K>,
    pub step: Step,
    pub memory: Memory,
    pub notices: Vec<Notice>,
    pub repeats: Vec<Operation>,
}

pub fn think<K: Managed>(
    old: &Stored<K>,
    world: &K::World,
    exchanges: &[Exchange],
    memory: Memory,
    circumstances: &Circumstances<'_>,
) -> Thought<K> {
    let now = circumstances.now;
    let mut turn = Turn {
        now,
        settings: circumstances.settings,
        organization: circumstances.organization,
        metadata: old.object.metadata(),
        authors: &old.authors,
        policies: old.object.policies(),
        plan: K::polled_plan(world),
        memory,
        notices: Vec::new(),
        repeats: Vec::new(),
    };
    let mut stored = old.clone();
    for exchange in exchanges {
        old.object
            .absorb(&mut stored.record, world, exchange, &mut turn);
    }
    for operation in K::operations(&mut stored.record) {
        engine::recall(operation, &turn);
        if circumstances.skips_backoff && operation.is_backing_off() {
            operation.phase = Phase::Due(now);
        }
    }
    turn.memory.unsent = None;
    if let Some(look) = turn
        .memory
        .look
        .as_mut()
        .filter(|_| circumstances.skips_backoff)
    {
        look.at = now;
    }

    let decision = if turn.metadata.is_paused() {
        hold(&old.object, stored.record.clone(), world, turn.clone())
    } else {
        old.object.decide(&mut stored.record, world, &mut turn)
    };
    stored
        .object
        .mirror(&stored.record, world, &decision.verdict, now);
    if decision.step == Step::Release {
        let metadata = stored.object.metadata_mut();
        metadata.set_deleting(now);
        metadata.finish_cleanup();
    }
    Thought {
        stored,
        step: decision.step,
        memory: turn.memory,
        notices: turn.notices,
        repeats: turn.repeats,
    }
}

/// Decides on copies, only to learn whether the paused object is ready and up to date.
fn hold<K: Managed>(
    object: &K,
    mut record: K::Record,
    world: &K::World,
    mut turn: Turn<'_>,
) -> Decision {
    let mut verdict = object.decide(&mut record, world, &mut turn).verdict;
    let held = if turn.metadata.is_deleting() {
        "its deletion"
    } else {
        "all calls"
    };
    verdict.activity = Activity::Idle;
    verdict.reason = LifecycleReason::Paused.as_str();
    verdict.message = format!("sutler/paused holds {held}; remove the annotation to go on");
    Decision::rest(verdict)
}
