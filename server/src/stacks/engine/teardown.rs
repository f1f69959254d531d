//! The deletion of children, dependants first.

use std::collections::BTreeSet;

use sutler_api::Stack;

use super::{
    decide::{NextActions, truncated},
    inputs::Inputs,
};
use crate::{
    core::controller::Settings,
    stacks::record::{ChildId, Health, StackRecord},
    support::clock::{after, between},
};

/// How far the deletion of the children has come.
pub enum Teardown {
    Waiting(String),
    Blocked(String),
    Done,
}

/// Whether the Stack is being deleted, and nothing holds its children back.
pub fn is_due(stack: &Stack, record: &StackRecord) -> bool {
    stack.metadata.is_deleting() && !stack.metadata.is_paused() && !record.is_held_by_cleanup()
}

/// Asks for the next children to go, if it is time for that.
pub fn advance(
    inputs: &Inputs,
    record: &mut StackRecord,
    settings: &Settings,
    next: &mut NextActions,
) -> Option<Teardown> {
    let stack = inputs.stack();
    let since = (stack.metadata.deletion_timestamp).filter(|_| is_due(stack, record))?;
    let wave = next_wave(inputs, |_| true);
    if wave.due.is_empty() {
        record.teardown_refusal = None;
    }
    next.teardown = wave.due;
    let blocked = record.teardown_refusal.clone().or(wave.blocked);
    Some(match (blocked, wave.message) {
        (Some(why), _) => {
            // What blocks it may be no child, and so may go without waking the Stack.
            let wait = (between(since, inputs.now) / 4)
                .min(settings.poll.max)
                .max(settings.retry.plain(0));
            next.wake_by(after(inputs.now, wait));
            Teardown::Blocked(truncated(why))
        }
        (None, Some(message)) => Teardown::Waiting(truncated(message)),
        (None, None) => Teardown::Done,
    })
}

/// The children that go next. The rest wait until these are gone.
pub struct Wave {
    /// Those not yet asked to go.
    pub due: Vec<ChildId>,
    /// What is being waited for; none once all are gone.
    pub message: Option<String>,
    /// Why one of them will not go until a person acts.
    pub blocked: Option<String>,
}

pub fn next_wave(inputs: &Inputs, is_to_be_deleted: impl Fn(&ChildId) -> bool) -> Wave {
    let remaining: Vec<_> = (inputs.stored.record.children.iter())
        .filter(|member| is_to_be_deleted(&member.id))
        .filter_map(|member| Some((member, inputs.children.get(&member.id)?)))
        .collect();
    let needed: BTreeSet<_> = remaining
        .iter()
        .flat_map(|(member, _)| &member.needs)
        .collect();
    let mut wave = remaining.clone();
    wave.retain(|(member, _)| !needed.contains(&member.id.key));
    if wave.is_empty() {
        // They need each other in a circle, so their kinds alone decide.
        wave = remaining;
    }
    let last_kind = wave.iter().map(|(member, _)| member.id.kind).max();
    wave.retain(|(member, _)| Some(member.id.kind) == last_kind);

    let names: Vec<_> = wave
        .iter()
        .map(|(member, _)| inputs.describe(&member.id))
        .collect();
    Wave {
        due: (wave.iter())
            .filter(|(member, child)| !(child.metadata.is_deleting() && member.is_leaving))
            .map(|(member, _)| member.id.clone())
            .collect(),
        message: (!names.is_empty()).then(|| format!("waiting for {} to go", names.join(", "))),
        blocked: wave.iter().find_map(|(member, child)| match &child.health {
            Health::Stalled(why) if child.metadata.is_deleting() => Some(format!(
                "{} cannot be deleted: {why}",
                inputs.describe(&member.id)
            )),
            _ => None,
        }),
    }
}
