//! Fetching the binding whose credentials are in the Secret, to learn that they were revoked or changed.
//!
//! The stored credentials may be the only copy, so no fetch takes any away.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde_json::Value;
use sutler_api::{LifecycleReason, ServiceBindingSpec};

use super::{inputs::Inputs, record::Issued};
use crate::{
    osb::{BrokerRequest, Meaning, Reply},
    services::operation::context::{Context, Schedule, Step},
    support::clock,
};

pub const REVOKED: &str = "the broker no longer has this binding, so its credentials may not work; for new ones, raise spec.rotationRequests";

/// How long a broker may deny having a binding that it just made.
const TIME_TO_SHOW_BIND: Duration = Duration::from_secs(30);
/// How many fetches come early after a 404, which may be a router's during a short outage.
const MOST_EARLY_FETCHES: u32 = 9;

pub fn next_step(issued: &mut Issued, inputs: &Inputs, context: &mut Context<'_>) -> Step {
    if !inputs.can_fetch {
        issued.is_revoked = false;
        return Step::Idle;
    }
    context
        .fetch_when_due(|| BrokerRequest::fetch(issued.target.clone(), issued.sensitive_values()))
}

pub fn apply_reply(
    spec: &ServiceBindingSpec,
    issued: &mut Issued,
    inputs: &Inputs,
    reply: &Reply,
    context: &mut Context<'_>,
) {
    let last = context.begin_next_fetch_interval();
    let is_adopted = spec.external_id == issued.target.binding_id;
    let may_not_show_yet = !is_adopted
        && last.digest.is_none()
        && context.now < clock::after(issued.issued_at, TIME_TO_SHOW_BIND);
    let may_be_hidden = inputs.live().is_some_and(|live| live.may_be_hidden());
    match reply.meaning {
        Meaning::Done => {
            let follows_credentials = !is_adopted || spec.credentials_from.is_none();
            found(issued, reply, follows_credentials, last, context);
        }
        Meaning::NotFound | Meaning::Gone if may_not_show_yet => {}
        // Asked again with backoff, so that a true 404 is believed soon after the update ends.
        Meaning::NotFound | Meaning::Gone if may_be_hidden => fetch_early(last, u32::MAX, context),
        Meaning::NotFound | Meaning::Gone => {
            if !std::mem::replace(&mut issued.is_revoked, true) {
                let message = format!("{} ({REVOKED})", reply.words);
                context.warn(LifecycleReason::NotFoundAtBroker, message);
            }
            fetch_early(last, MOST_EARLY_FETCHES, context);
        }
        _ => context.count_failed_fetch(last, reply),
    }
}

fn found(
    issued: &mut Issued,
    reply: &Reply,
    follows_credentials: bool,
    last: Schedule,
    context: &mut Context<'_>,
) {
    if std::mem::take(&mut issued.is_revoked) {
        context.note(LifecycleReason::Observing, "the broker has it again");
    }
    for (key, value) in reply.credentials() {
        if issued.credentials.get(&key) == Some(&value) {
            issued.unmasked_keys.insert(key);
        }
    }
    let shown = as_shown(issued, reply, follows_credentials);
    let digest = Some(digest_of(&shown));
    if let Some(next_fetch) = &mut context.transient.next_fetch {
        next_fetch.digest = digest;
    }
    if shown == *issued {
        return;
    }
    // A broker that makes up a token or an expiry for each fetch would cause a write each time.
    if digest != last.digest {
        return fetch_early(last, 1, context);
    }
    if shown.credentials != issued.credentials {
        let message = "the broker shows other credentials, so the Secret follows";
        context.note(LifecycleReason::Rotated, message);
    }
    *issued = shown;
}

/// Brings the next fetch forward, at most `most` times in a row.
fn fetch_early(last: Schedule, most: u32, context: &mut Context<'_>) {
    let soon = context.after(context.settings.retry.delay(last.count));
    if let Some(next_fetch) = &mut context.transient.next_fetch {
        next_fetch.count = last.count.saturating_add(1);
        if last.count < most {
            next_fetch.at = next_fetch.at.min(soon);
        }
    }
}

/// `issued`, with whatever the fetch shows in place of what it has.
fn as_shown(issued: &Issued, reply: &Reply, follows_credentials: bool) -> Issued {
    let mut shown = issued.clone();
    if follows_credentials {
        let given = reply.credentials().into_iter();
        let is_real = |(key, value): &(String, Value)| {
            let is_new = !issued.credentials.contains_key(key);
            (is_new || issued.unmasked_keys.contains(key)) && !is_withheld(value)
        };
        shown.credentials.extend(given.filter(is_real));
    }
    if !reply.endpoints.is_empty() {
        shown.endpoints.clone_from(&reply.endpoints);
    }
    shown.expires_at = reply.binding_time("expires_at").or(issued.expires_at);
    shown.renew_before = reply.binding_time("renew_before").or(issued.renew_before);
    shown
}

/// Whether any part of it is blanked or masked.
fn is_withheld(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => {
            text.is_empty() || text.contains("***") || text.to_lowercase().contains("redacted")
        }
        Value::Array(items) => items.is_empty() || items.iter().any(is_withheld),
        Value::Object(members) => members.is_empty() || members.values().any(is_withheld),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn digest_of(issued: &Issued) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&issued.credentials, &issued.endpoints).hash(&mut hasher);
    (issued.expires_at, issued.renew_before).hash(&mut hasher);
    hasher.finish()
}
