//! Comparing what a fetch shows with what was sent.
//!
//! Brokers add defaults, normalise values and leave things out. So a value counts as drifted only if it differs
//! both from what was sent and from what the broker showed right after, and only where the fetch shows it.

use std::collections::BTreeSet;

use serde_json::Value;
use sutler_api::ServiceInstanceSpec;

use super::{
    inputs::Inputs,
    record::{Live, Observation, Properties},
};
use crate::osb::Observed;

/// What `shown` has of the compared fields that is not as it was sent.
pub fn differing(spec: &ServiceInstanceSpec, live: &Live, mut shown: Observed) -> Observed {
    shown.plan_id.take_if(|id| *id == live.applied.plan_id);
    let ignored: BTreeSet<_> = spec.ignore_drift.iter().collect();
    shown.parameters.retain(|key, value| {
        let sent = live.applied.parameters.plain.get(key);
        !ignored.contains(key)
            && sent.is_some_and(|sent| {
                !agree(sent, value)
                    || omits(value, sent) && was_replaced(&live.observation, key, value)
            })
    });
    shown
}

/// Whether `value` is exactly what an unconfirmed update of `key` replaced.
fn was_replaced(observation: &Observation, key: &str, value: &Value) -> bool {
    let is_old = |old: &Observed| old.parameters.get(key) == Some(value);
    observation.unseen.has_key(key) && observation.replaced.iter().any(is_old)
}

/// The part of `differing` that is what an update replaced.
pub fn lagging(live: &Live, differing: &Observed) -> Observed {
    let Observation {
        unseen, replaced, ..
    } = &live.observation;
    let mut lagging = differing.clone();
    lagging
        .plan_id
        .take_if(|id| !unseen.plan || !replaced.iter().any(|old| old.plan_id.as_ref() == Some(id)));
    lagging.parameters.retain(|key, value| {
        let sent = live.applied.parameters.plain.get(key);
        unseen.has_key(key)
            && !sent.is_some_and(|sent| reads_alike(sent, value))
            && replaced
                .iter()
                .filter_map(|old| old.parameters.get(key))
                .any(|old| agree(old, value))
    });
    lagging
}

/// The part of `differing` that neither the baseline nor an unfinished update explains.
pub fn drifted(live: &Live, inputs: &Inputs, mut differing: Observed) -> Observed {
    let Observation {
        unseen, baseline, ..
    } = &live.observation;
    // The id of another plan in the catalog is no other spelling of this one's.
    let is_alias = |id: &String| baseline.plan_id.as_ref() == Some(id) && inputs.plan(id).is_none();
    (differing.plan_id).take_if(|id| unseen.plan || live.unsure.plan || is_alias(id));
    differing.parameters.retain(|key, value| {
        let is_baseline = baseline
            .parameters
            .get(key)
            .is_some_and(|first| agree(first, value));
        !(unseen.has_key(key) || live.unsure.has_key(key) || is_baseline)
    });
    differing
}

/// The values of `shown` that are those of `applied` in another spelling.
pub fn normalised(applied: &Properties, mut shown: Observed) -> Observed {
    shown.plan_id = None;
    shown.parameters.retain(|key, shown| {
        (applied.parameters.plain.get(key)).is_some_and(|it| it != shown && reads_alike(it, shown))
    });
    shown
}

/// Equal, as far as both go: a key that either object lacks is not compared, and 5 is 5.0.
pub fn agree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one
            .iter()
            .all(|(key, value)| other.get(key).is_none_or(|other| agree(value, other))),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| agree(one, other))
        }
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => one == other,
    }
}

/// Whether `shown` lacks a key that `sent` has, at any depth.
fn omits(shown: &Value, sent: &Value) -> bool {
    match (shown, sent) {
        (Value::Object(shown), Value::Object(sent)) => sent
            .iter()
            .any(|(key, sent)| shown.get(key).is_none_or(|shown| omits(shown, sent))),
        (Value::Array(shown), Value::Array(sent)) => shown
            .iter()
            .zip(sent)
            .any(|(shown, sent)| omits(shown, sent)),
        _ => false,
    }
}

/// Whether a broker could well show one for the other.
pub fn reads_alike(one: &Value, other: &Value) -> bool {
    one.to_string()
        .trim_matches('"')
        .eq_ignore_ascii_case(other.to_string().trim_matches('"'))
}
