//! The ways in which a Stack's children can fall short of what it asks for.

use serde_json::json;
use sutler_api::StackReason;

use super::{
    inputs::Inputs,
    refresh::{Freshness, freshness},
    render::Renderer,
};
use crate::{
    core::controller::{Activity, StatusSummary},
    stacks::{
        blueprint::analysis::{Piece, reads_in, undisputed_resources},
        record::{Digest, Health, Member, StackRecord},
    },
};

pub const APPLY_IT: &str = "trigger a plan that applies it";

/// Of the children that are not as the Stack asks, the one that most needs to be known of.
pub fn worst_lag(inputs: &Inputs, record: &StackRecord) -> Option<StatusSummary> {
    let renderer = Renderer::new(inputs);
    let staying = record.children.iter().filter(|member| !member.is_leaving);
    staying
        .filter_map(|member| lag_of(member, record, &renderer))
        .chain(left_out(record, &renderer))
        .min_by_key(|lag| match lag.activity {
            Activity::Stalled => 0,
            Activity::Reconciling => 1,
            Activity::Idle => 2,
        })
}

fn lag_of(member: &Member, record: &StackRecord, renderer: &Renderer<'_>) -> Option<StatusSummary> {
    use StackReason::*;

    let inputs = renderer.inputs;
    let name = inputs.describe(&member.id);
    let stalled = |reason, message: String| Some(StatusSummary::stalled(false, reason, message));
    let working = |message: String| Some(StatusSummary::reconciling(false, ChildBehind, message));
    let Some(child) = inputs.children.get(&member.id) else {
        return stalled(
            ChildMissing,
            format!("{name} is gone; {APPLY_IT} to make a new one"),
        );
    };
    let is_retained = inputs.is_retained(&member.id);
    match &child.health {
        _ if is_retained => {}
        Health::Current => {}
        Health::Stalled(why) => return stalled(ChildStalled, format!("{name} is stalled: {why}")),
        Health::Behind(state) => {
            let message = format!("{name} is not up to date ({state})");
            return match child.is_settled && !child.metadata.is_deleting() {
                true => Some(StatusSummary::idle(false, ChildBehind, message)),
                false => working(message),
            };
        }
    }
    match (freshness(inputs, member, child), &member.refused_refresh) {
        (Freshness::Fresh | Freshness::Pending, _) => {}
        (Freshness::Unrenderable(why), _) => {
            return stalled(
                RefreshFailed,
                format!("{name} cannot follow the credentials that it is made from: {why}"),
            );
        }
        (Freshness::Due(_), Some(refused)) => {
            return stalled(
                RefreshFailed,
                format!(
                    "{name} cannot follow what it is made from: {}",
                    refused.message
                ),
            );
        }
        (Freshness::Due(_), None) => {
            return working(format!(
                "{name} is taking new values from what it is made from"
            ));
        }
    }
    let last_write = member.last_write.as_ref().filter(|_| !is_retained)?;
    let mut fields = last_write.fields.iter();
    if let Some((field, _)) = fields.find(|(field, was)| Digest::of(&child.field(field)) != **was) {
        return stalled(
            ChildEdited,
            format!("{field} of {name} was changed by someone else; {APPLY_IT} to put that back"),
        );
    }
    // While a plan is owed, that plan is the cure.
    if !record.owes_a_plan() && renderer.would_change(&member.id, last_write) {
        return stalled(
            ChildOutdated,
            format!("{name} was made from other parameters or another template; {APPLY_IT}"),
        );
    }
    None
}

/// A child that `deploy` would make or delete, and that the plan of a change has passed over.
fn left_out(record: &StackRecord, renderer: &Renderer<'_>) -> Option<StatusSummary> {
    if !record.is_deployed || record.owes_a_plan() || renderer.inputs.stack().metadata.is_deleting()
    {
        return None;
    }
    let (inputs, blueprint) = (renderer.inputs, renderer.inputs.blueprint());
    undisputed_resources(blueprint)
        .into_iter()
        .find_map(|(key, piece)| {
            let is_wanted = match piece {
                Piece::Apply(_) => true,
                Piece::Toggle(task) => {
                    let toggle = blueprint.tasks.get(task)?.toggle.as_ref()?;
                    // Any other `when` holds only for the moment at which it is read.
                    let reads = reads_in(&json!(toggle.when));
                    let is_lasting = reads.iter().all(|read| read.variable == "params");
                    is_lasting.then(|| renderer.when(task, toggle))?.ok()?
                }
                Piece::Delete(_) | Piece::Call(_) => return None,
            };
            let id = inputs.id_of(key)?;
            let is_made = record
                .children
                .iter()
                .any(|it| it.id == id && !it.is_leaving);
            let fault = match (is_wanted, is_made) {
                (true, false) => "has not been made",
                (false, true) => "is toggled off, but has not been deleted",
                _ => return None,
            };
            let message = format!("{} {fault}; trigger deploy", inputs.describe(&id));
            Some(StatusSummary::stalled(
                false,
                StackReason::ChildOutdated,
                message,
            ))
        })
}
