//! Keeps what is made from credentials or a Secret in step with them, between runs and beside them.
//!
//! A Secret is rendered again; an instance is asked to update, and a binding to rotate. Until a child has the
//! new values its member keeps the old credentials' id, which holds their unbind back.

use std::collections::BTreeSet;

use serde_json::json;
use sutler_api::{ChildKind, Timestamp};

use super::{
    decide::{NextActions, truncated},
    inputs::Inputs,
    render::{Rendered, Renderer},
};
use crate::{
    core::controller::Settings,
    stacks::{
        blueprint::analysis::keys_applied,
        record::{
            Child, ChildId, Delivery, Digest, Member, RefusedRefresh, SecretTemplate, StackRecord,
            StepState,
        },
    },
    support::{clock::after, planted_bugs::planted_bug},
};

pub enum Refresh {
    /// Write the Secret anew.
    Rewrite(Box<Rendered>),
    /// Raise the counter of an instance or binding.
    Reread(ChildId),
}

impl Refresh {
    pub fn id(&self) -> &ChildId {
        match self {
            Self::Rewrite(rendered) => &rendered.member.id,
            Self::Reread(id) => id,
        }
    }
}

/// Where a child stands with what it is made from.
pub enum Freshness {
    Fresh,
    /// It, or a binding that it reads, is at work. That child's own status says so.
    Pending,
    Due(Refresh),
    /// The new credentials do not fit its template.
    Unrenderable(String),
}

pub fn freshness(inputs: &Inputs, member: &Member, child: &Child) -> Freshness {
    let Some(template) = template_of(member) else {
        return match child.sources.delivery {
            Delivery::Delivered => Freshness::Fresh,
            Delivery::Asked => Freshness::Pending,
            Delivery::Stale => Freshness::Due(Refresh::Reread(member.id.clone())),
        };
    };
    if inputs.credentials_digest(&template.bindings) == template.credentials {
        return Freshness::Fresh;
    }
    if (inputs.bindings(&template.bindings))
        .any(|(_, it)| it.credentials.is_none() && !it.is_settled)
    {
        return Freshness::Pending;
    }
    match Renderer::new(inputs).secret_again(member, template) {
        Ok(rendered) => Freshness::Due(Refresh::Rewrite(Box::new(rendered))),
        Err(why) => Freshness::Unrenderable(why),
    }
}

/// Notes which credentials each child may hold, and asks for the refreshes that are due.
pub fn advance(inputs: &Inputs, record: &mut StackRecord, next: &mut NextActions) {
    planted_bug!(IgnoresRotations => return record.children.iter_mut().for_each(|it| it.credential_ids.clear()));
    let is_at_rest = record.running().is_none() && !record.owes_a_plan();
    let left_to_the_run = keys_still_to_run(inputs, record);
    let author = record
        .newest(inputs.stack())
        .map(|(_, run)| run.author.clone());
    for member in &mut record.children {
        let child = inputs.children.get(&member.id);
        let Some(child) = child.filter(|it| !it.metadata.is_deleting()) else {
            // One that is being deleted may need its credentials for that.
            member.credential_ids.retain(|_| child.is_some());
            continue;
        };
        if is_at_rest && member.last_write.is_none() {
            take_baseline(inputs, member, child);
            if let Some(last_write) = &mut member.last_write {
                last_write.author = author.clone().unwrap_or_default();
            }
        }
        let current_ids = match template_of(member) {
            Some(template) => inputs.credential_ids(&template.bindings),
            None => child.sources.credential_ids.clone(),
        };
        let is_after_rotation = !member.credential_ids.is_subset(&current_ids);
        member.sources.clone_from(&child.sources.names);
        let freshness = freshness(inputs, member, child);
        if matches!(freshness, Freshness::Fresh) {
            member.credential_ids = current_ids;
        } else if member.id.kind != ChildKind::Secret {
            member.credential_ids.extend(current_ids);
        }
        let Freshness::Due(refresh) = freshness else {
            member.refused_refresh = None;
            continue;
        };
        // A Secret that a plan has changed must not reach a broker ahead of that plan's later steps.
        let may_go = (is_at_rest || is_after_rotation || member.id.kind == ChildKind::Secret)
            && !left_to_the_run.contains(&member.id.key)
            && !inputs.stack().metadata.is_paused();
        match &member.refused_refresh {
            _ if !may_go => {}
            Some(refused) if inputs.now < refused.retry_at => next.wake_by(refused.retry_at),
            _ => next.refreshes.push(refresh),
        }
    }
}

/// Notes that admission refused to refresh a child. What refused it may change, so it is tried again.
pub fn note_refusal(member: &mut Member, message: String, settings: &Settings, now: Timestamp) {
    let attempts = member.refused_refresh.as_ref().map_or(0, |it| it.attempts);
    member.refused_refresh = Some(RefusedRefresh {
        message: truncated(message),
        attempts: attempts.saturating_add(1),
        retry_at: after(now, settings.retry.delay(attempts)),
    });
}

fn template_of(member: &Member) -> Option<&SecretTemplate> {
    member.last_write.as_ref()?.secret_template.as_ref()
}

/// The resources that the running plan has yet to apply or delete.
fn keys_still_to_run<'a>(inputs: &'a Inputs, record: &StackRecord) -> BTreeSet<&'a String> {
    let blueprint = inputs.blueprint();
    let Some((plan, run)) = record.running() else {
        return BTreeSet::new();
    };
    let phases = blueprint
        .plans
        .get(plan)
        .into_iter()
        .flat_map(|it| &it.phases);
    let states = run.phases.iter().flat_map(|it| &it.steps);
    (phases.flat_map(|it| &it.steps).zip(states))
        .filter(|(_, held)| held.state != StepState::Complete)
        .flat_map(|(step, _)| &step.tasks)
        .filter_map(|name| blueprint.tasks.get(name))
        .flat_map(|task| keys_applied(task).chain(&task.delete))
        .collect()
}

/// Takes a child that format 1 recorded to be as its template says, but for a Secret's credentials.
fn take_baseline(inputs: &Inputs, member: &mut Member, child: &Child) {
    let resource = inputs.blueprint().resources.get(&member.id.key);
    let rendered = (resource.filter(|_| !inputs.is_retained(&member.id))).and_then(|resource| {
        Renderer::new(inputs)
            .child(member.id.clone(), resource)
            .ok()
    });
    let Some(rendered) = rendered else { return };
    let has_other_values = rendered.body["values"] != json!(child.values);
    *member = rendered.written_as(child);
    let template = member
        .last_write
        .as_mut()
        .and_then(|it| it.secret_template.as_mut());
    if let Some(template) = template.filter(|_| has_other_values) {
        template.credentials = Digest::default();
    }
}
