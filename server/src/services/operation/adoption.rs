//! Fetching an instance or binding that is to be adopted, until the broker shows it.

use sutler_api::LifecycleReason;

use super::{
    context::{Context, Decision, Schedule, Step},
    record::Failure,
};
use crate::{
    core::controller::StatusSummary,
    osb::{BrokerRequest, Meaning, Reply, SensitiveValues, Target},
};

/// `failure` is why the last fetch failed.
pub fn advance(
    target: &Target,
    sensitive_values: SensitiveValues,
    failure: Option<&Failure>,
    context: &Context<'_>,
) -> Decision {
    let fetch = Step::call(BrokerRequest {
        author: Some(context.origin().author),
        ..BrokerRequest::fetch(target.clone(), sensitive_values)
    });
    let Some(failure) = failure.filter(|failure| failure.generation == context.generation()) else {
        let message = format!("asking broker {} for {}", target.broker, target.id());
        return Decision {
            step: fetch,
            summary: StatusSummary::reconciling(false, LifecycleReason::Adopting, message),
        };
    };
    let is_retried = failure.reason == LifecycleReason::Adopting;
    let step = match context.transient.next_fetch {
        Some(schedule) if context.now < schedule.at => Step::WaitUntil(schedule.at),
        None if !is_retried && context.settings.observe_interval.is_zero() => Step::Idle,
        _ => fetch,
    };
    let summary = if is_retried {
        StatusSummary::reconciling
    } else {
        StatusSummary::stalled
    };
    Decision {
        step,
        summary: summary(false, failure.reason, failure.words.clone()),
    }
}

/// Takes a reply that does not show what is to be adopted, and plans the next fetch.
pub fn apply_failure(
    failure: &mut Option<Failure>,
    target: &Target,
    reply: &Reply,
    context: &mut Context<'_>,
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
        Meaning::Done if !target.is_binding() => (
            LifecycleReason::NotFoundAtBroker,
            format!(
                "the broker has {id:?} under another class; delete this object, and create it anew with that class"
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
    context.transient.next_fetch = if reason == LifecycleReason::Adopting {
        let count = context
            .transient
            .next_fetch
            .map_or(0, |schedule| schedule.count);
        let delay = context
            .settings
            .retry
            .delay(count)
            .max(reply.retry_after.unwrap_or_default());
        Some(Schedule {
            count: count.saturating_add(1),
            ..Schedule::first(context.after(delay))
        })
    } else {
        context.next_periodic_fetch()
    };
    let latest = Some(Failure {
        reason,
        words: words.clone(),
        generation: context.generation(),
        cure: None,
    });
    if *failure != latest {
        context.warn(reason, words);
        *failure = latest;
    }
}

pub const CREDENTIALS_UNAVAILABLE: &str = "the broker does not show this binding's credentials; put them in a Secret and name it in spec.credentialsFrom";
