//! Logs once that a broker has stopped working, and once that it works again.

use sutler_api::Broker;

use crate::{
    core::{admission::Write, controller::Gate},
    osb::{Outcome, Redactor},
    support::error::Result,
};

/// For the calls about instances and bindings.
pub(super) fn log_call(gate: &Gate, broker: &str, outcome: &Outcome, redactor: &Redactor) {
    let why = match outcome {
        Outcome::NotReached(why) | Outcome::NoAnswer(why) => redactor.clean(why),
        Outcome::Answer(answer) if matches!(answer.status, 401 | 403 | 500..) => {
            format!("it answered {}", answer.status)
        }
        Outcome::Answer(_) => {
            if gate.outages.ends(broker) {
                tracing::info!(broker, "calls to the broker work again");
            }
            return;
        }
    };
    if gate.outages.starts(broker) {
        tracing::warn!(broker, why, "calls to the broker keep failing");
    }
}

/// Goes by the Broker's record, so a restart repeats nothing.
pub(super) async fn log_catalog(write: &Write<Broker>) -> Result<()> {
    let old = write
        .old
        .as_ref()
        .and_then(|old| old.record.failure.as_ref());
    let new = write.new.record.failure.clone();
    if old.map(|it| it.reason) != new.as_ref().map(|it| it.reason) {
        let broker = write.new.object.metadata.name.clone();
        write.txn.log_on_commit(move || match new {
            Some(failure) => tracing::warn!(broker, reason = ?failure.reason, why = failure.message, "the broker's catalog cannot be fetched"),
            None => tracing::info!(broker, "the broker's catalog can be fetched again"),
        });
    }
    Ok(())
}
