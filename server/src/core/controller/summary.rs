//! The one way to set the four conditions, so that they and `observedGeneration` always agree.

use sutler_api::{Condition, ObjectMeta, Reason, Reported, Timestamp, names::CLEANUP_FINALIZER};

/// What the server will do about an object unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Reconciling,
    Stalled,
}

/// What a reconciler makes of one generation of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusSummary {
    pub ready: bool,
    pub up_to_date: bool,
    pub activity: Activity,
    pub reason: &'static str,
    pub message: String,
    /// The reason and message of `Ready`, where they differ from the rest.
    readiness: Option<(&'static str, String)>,
}

impl StatusSummary {
    /// Ready and up to date.
    pub fn current(reason: impl Reason, message: impl Into<String>) -> Self {
        Self::idle(true, reason, message).up_to_date(true)
    }

    /// Not up to date, and the server is working or waiting.
    pub fn reconciling(ready: bool, reason: impl Reason, message: impl Into<String>) -> Self {
        Self {
            activity: Activity::Reconciling,
            ..Self::idle(ready, reason, message)
        }
    }

    /// Not up to date until a person acts.
    pub fn stalled(ready: bool, reason: impl Reason, message: impl Into<String>) -> Self {
        Self {
            activity: Activity::Stalled,
            ..Self::idle(ready, reason, message)
        }
    }

    /// Not up to date, with nothing to be done about it.
    pub fn idle(ready: bool, reason: impl Reason, message: impl Into<String>) -> Self {
        Self {
            ready,
            up_to_date: false,
            activity: Activity::Idle,
            reason: reason.as_str(),
            message: message.into(),
            readiness: None,
        }
    }

    pub fn up_to_date(self, up_to_date: bool) -> Self {
        Self { up_to_date, ..self }
    }

    /// Gives `Ready` words of its own.
    pub fn ready_because(self, reason: impl Reason, message: impl Into<String>) -> Self {
        Self {
            readiness: Some((reason.as_str(), message.into())),
            ..self
        }
    }

    /// Stalls an object that has nothing else to do or report, and leaves `Ready` as it is.
    pub fn stall_if_idle(&mut self, reason: impl Reason, message: &str) {
        if self.activity == Activity::Idle {
            let words = std::mem::replace(&mut self.message, message.to_owned());
            self.readiness.get_or_insert((self.reason, words));
            (self.activity, self.reason) = (Activity::Stalled, reason.as_str());
        }
    }

    /// Writes it into `status`. Conditions of other types stay, and a repeat changes nothing.
    pub fn apply(&self, status: &mut impl Reported, generation: u64, now: Timestamp) {
        let progress = status.progress_mut();
        let mut set = |type_: &str, holds: bool, reason: &str, message: &str| {
            let condition = Condition {
                type_: type_.to_owned(),
                status: holds.into(),
                reason: reason.to_owned(),
                message: message.to_owned(),
                ..Condition::default()
            };
            progress.conditions.set(condition, generation, now);
        };
        match &self.readiness {
            Some((reason, message)) => set(Condition::READY, self.ready, reason, message),
            None => set(Condition::READY, self.ready, self.reason, &self.message),
        }
        set(
            Condition::UP_TO_DATE,
            self.up_to_date,
            self.reason,
            &self.message,
        );
        for (type_, activity) in [
            (Condition::RECONCILING, Activity::Reconciling),
            (Condition::STALLED, Activity::Stalled),
        ] {
            let holds = self.activity == activity;
            set(
                type_,
                holds,
                self.reason,
                if holds { &self.message } else { "" },
            );
        }
        *progress.observed_generation = generation;
        if self.ready && self.up_to_date {
            *progress.latest_ready_generation = Some(generation);
        }
    }
}

/// Says whose finalizers hold up an object's deletion, if any but the server's do.
pub fn held_by_finalizers(metadata: &ObjectMeta) -> Option<String> {
    let others: Vec<_> = (metadata.finalizers.iter().map(String::as_str))
        .filter(|it| *it != CLEANUP_FINALIZER)
        .collect();
    (metadata.is_deleting() && !others.is_empty()).then(|| {
        format!(
            "it goes once these finalizers are removed: {}",
            others.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use sutler_api::{BrokerReason, BrokerStatus};

    use super::*;

    #[test]
    fn a_failed_generation_is_observed_but_is_not_the_latest_ready_one() {
        let (mut status, now) = (BrokerStatus::default(), Timestamp::UNIX_EPOCH);
        let foreign = Condition {
            type_: "Audited".to_owned(),
            status: true.into(),
            ..Condition::default()
        };
        status.conditions.set(foreign, 1, now);
        StatusSummary::current(BrokerReason::CatalogFetched, "").apply(&mut status, 1, now);
        StatusSummary::stalled(true, BrokerReason::CatalogUnusable, "why").apply(
            &mut status,
            2,
            now,
        );

        assert_eq!(status.observed_generation, 2);
        assert_eq!(status.latest_ready_generation, Some(1));
        let seen: Vec<_> = (status.conditions.0.iter())
            .map(|it| {
                (
                    &*it.type_,
                    status.conditions.is_true(&it.type_),
                    it.observed_generation,
                )
            })
            .collect();
        let expected = [
            ("Audited", true, 1),
            ("Ready", true, 2),
            ("UpToDate", false, 2),
            ("Reconciling", false, 2),
            ("Stalled", true, 2),
        ];
        assert_eq!(seen, expected);
    }
}
