//! The order in which children are deleted: dependants first.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use crate::stacks::record::{ChildId, Health};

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
