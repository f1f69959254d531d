//! Fetching an instance or binding that is to be adopted, until the broker shows it.

use sutler_api::LifecycleReason;

use super::{
    context::{Decision, Pace, Step, Turn},
    record::Setback,
};
use crate::{
    core::controller::Verdict,
    osb::{Confidences, Inquiry, Meaning, Reply, Target},
};

/// `setback` is why the last fetch failed.
pub fn advance(
    target: &Target,
    confidences: Confidences,
    setback: Option<&Setback>,
    turn: &Turn<'_>,
) -> Decision {
    let fetch = Step::ask(Inquiry::fetch(target.clone(), confidences));
    let Some(setback) = setback.filter(|setback| setback.generation == turn.generation()) else {
        let message = format!("asking broker {} for {}", target.broker, target.id());
        return Decision {
            step: fetch,
            verdict: Verdict::reconciling(false, LifecycleReason::Adopting, message),
        };
    };
    let is_retried = setback.reason == LifecycleReason::Adopting;
    let step = match turn.memory.look {
        Some(pace) if turn.now < pace.at => Step::WaitUntil(pace.at),
        None if !is_retried && turn.settings.observe_interval.is_zero() => Step::Rest,
        _ => fetch,
    };
    let verdict = if is_retried {
        Verdict::reconciling
    } else {
        Verdict::stalled
    };
    Decision {
        step,
        verdict: verdict(false, setback.reason, setback.words.clone()),
    }
}

/// Takes a reply that does not show what is to be adopted, and plans the next fetch.
pub fn absorb_failure(
    setback: &mut Option<Setback>,
    target: &Target,
    reply: &Reply,
    turn: &mut Turn<'_>,
) {
    let id = target.id();
    let (reason, words) = match reply.meaning {
        Meaning::NotFound | Meaning::Gone => (
            LifecycleReason::NotFoundAtBroker,
            format!(
                "{}; if {id:?} is the wrong externalID, delete this object and create it anew",
                reply.words
            ),
        ),
        Meaning::Done => (
            LifecycleReason::CredentialsUnavailable,
            CREDENTIALS_UNAVAILABLE.to_owned(),
        ),
        _ => (
            LifecycleReason::Adopting,
            format!("cannot fetch {id:?} yet: {}", reply.words),
        ),
    };
    turn.memory.look = if reason == LifecycleReason::Adopting {
        let count = turn.memory.look.map_or(0, |pace| pace.count);
        let delay = turn
            .settings
            .retry
            .delay(count)
            .max(reply.retry_after.unwrap_or_default());
        Some(Pace {
            count: count.saturating_add(1),
            ..Pace::first(turn.after(delay))
        })
    } else {
        turn.next_routine_look()
    };
    let latest = Some(Setback {
        reason,
        words: words.clone(),
        generation: turn.generation(),
    });
    if *setback != latest {
        turn.warn(reason, words);
        *setback = latest;
    }
}

pub const CREDENTIALS_UNAVAILABLE: &str = "the broker does not show this binding's credentials; put them in a Secret and name it in spec.credentialsFrom";
