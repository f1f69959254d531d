//! The order in which children are deleted: dependants first.

use std::collections::BTreeSet;

use super::inputs::Situation;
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

pub fn next_wave(situation: &Situation, is_doomed: impl Fn(&ChildId) -> bool) -> Wave {
    let doomed: Vec<_> = (situation.stored.record.children.iter())
        .filter(|member| is_doomed(&member.id))
        .filter_map(|member| Some((member, situation.children.get(&member.id)?)))
        .collect();
    let needed: BTreeSet<_> = doomed
        .iter()
        .flat_map(|(member, _)| &member.needs)
        .collect();
    let mut wave = doomed.clone();
    wave.retain(|(member, _)| !needed.contains(&member.id.key));
    if wave.is_empty() {
        // They need each other in a circle, so their kinds alone decide.
        wave = doomed;
    }
    let last_kind = wave.iter().map(|(member, _)| member.id.kind).max();
    wave.retain(|(member, _)| Some(member.id.kind) == last_kind);

    let names: Vec<_> = wave
        .iter()
        .map(|(member, _)| situation.describe(&member.id))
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
                situation.describe(&member.id)
            )),
            _ => None,
        }),
    }
}
