//! What each reply means for a DELETE, which is sent until the broker confirms it.

use sutler_api::Timestamp;

use super::{Completion, Engine, raise_doubt};
use crate::{
    osb::Meaning,
    services::operation::record::{Action, Operation, PendingOperation, Phase, Uncertainty},
};

/// After this many denials in a row, a fetch is asked whether there is anything left to delete.
const MOST_DENIALS: u32 = 3;
/// After this many polls in a row that tell nothing, the DELETE is sent again and its answer decides.
const MOST_USELESS_POLLS: u32 = 5;

impl Engine<'_, '_> {
    pub(super) fn delete_answered(&mut self) -> Option<Completion> {
        let reply = self.reply;
        match reply.meaning {
            Meaning::Done => self.deleted(Uncertainty::MayStillArrive),
            Meaning::Working => self.accepted(),
            Meaning::Gone => self.absent(),
            Meaning::Blocked if self.operation.running_create.is_some() => self.absent(),
            Meaning::NotFound => self.denied(),
            // Spring's answer to an unbind from an instance that it no longer has.
            Meaning::Blocked if self.operation.target.is_binding() && !reply.says_busy() => {
                self.denied()
            }
            _ if reply.status == Some(204) => self.denied(),
            _ => self.delete_again(reply.words.clone()),
        }
    }

    pub(super) fn delete_polled(&mut self, pending: &PendingOperation) -> Option<Completion> {
        let is_useless = self.polls_are_useless();
        let failure = match self.reply.meaning {
            Meaning::Done | Meaning::Gone => return self.deleted(Uncertainty::MayStillArrive),
            Meaning::NotFound => return self.denied(),
            Meaning::Failed => self.reported_failure(),
            Meaning::Refused => self.reply.words.clone(),
            _ if is_useless => self.reply.words.clone(),
            _ if self.is_past_limit(pending) => self.limit_passed(),
            _ => return self.poll_again(pending),
        };
        self.delete_again(failure)
    }

    pub(super) fn interrupted_create_polled(
        &mut self,
        pending: &PendingOperation,
    ) -> Option<Completion> {
        let is_useless = self.polls_are_useless();
        match self.reply.meaning {
            Meaning::Done | Meaning::Failed | Meaning::NotFound | Meaning::Gone => {}
            _ if is_useless || self.is_past_limit(pending) => {
                raise_doubt(self.operation, Uncertainty::MayStillFinish)
            }
            _ => return self.poll_again(pending),
        }
        self.operation.running_create = None;
        self.operation.progress = None;
        self.operation.phase = Phase::Due(self.context.now);
        None
    }

    pub(super) fn instance_checked(&mut self) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::NotFound | Meaning::Gone => self.poll_at_once(Phase::CheckingBroker),
            _ => self.not_borne_out(),
        }
    }

    /// A router that has lost the broker answers 404 to everything, so a fetch counts only if the catalog answers.
    pub(super) fn broker_checked(&mut self) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::Done => self.poll_at_once(Phase::CheckingAbsence),
            _ => self.not_borne_out(),
        }
    }

    pub(super) fn absence_checked(&mut self) -> Option<Completion> {
        match self.reply.meaning {
            Meaning::NotFound | Meaning::Gone => self.absent(),
            _ => self.not_borne_out(),
        }
    }

    /// An answer that some brokers give for an id that they do not have, but that OSB counts as a failure.
    /// A 5xx is none: the broker may have deleted its record, and then failed to delete the rest.
    fn denied(&mut self) -> Option<Completion> {
        self.operation.denials = self.operation.denials.saturating_add(1);
        if self.operation.denials < MOST_DENIALS || !self.context.can_fetch {
            return self.retry(self.reply.words.clone(), Timestamp::MAX);
        }
        self.operation.failure = Some(self.reply.words.clone());
        self.poll_at_once(match self.reply.meaning {
            Meaning::Blocked => Phase::CheckingInstance,
            _ => Phase::CheckingBroker,
        })
    }

    fn not_borne_out(&mut self) -> Option<Completion> {
        self.delete_again(self.operation.failure.clone().unwrap_or_default())
    }

    fn delete_again(&mut self, failure: String) -> Option<Completion> {
        self.operation.denials = 0;
        self.retry(failure, Timestamp::MAX)
    }

    /// The broker has nothing to delete. While a create is running, that may only mean "not yet".
    fn absent(&mut self) -> Option<Completion> {
        let Some(create) = self.operation.running_create.clone() else {
            return self.deleted(Uncertainty::MayStillFinish);
        };
        self.operation.failure = Some(self.reply.words.clone());
        self.poll_at_once(Phase::AwaitingCreate(create))
    }

    /// Counts this reply. Some brokers answer 400, 422 or 500 to every poll of what they no longer have.
    fn polls_are_useless(&mut self) -> bool {
        let is_useless = matches!(self.reply.meaning, Meaning::Refused | Meaning::Unclear);
        let schedule = self.poll_schedule();
        schedule.failures = if is_useless { schedule.failures + 1 } else { 0 };
        schedule.failures >= MOST_USELESS_POLLS
    }

    /// The broker has confirmed the DELETE. It is repeated later if the create's doubt is one that this
    /// confirmation `leaves_open`. Even a 200 leaves an unanswered create open: it may be about a replay,
    /// and many brokers give it for an id that they have not seen.
    fn deleted(&mut self, leaves_open: Uncertainty) -> Option<Completion> {
        if self.operation.doubt >= leaves_open {
            let at = self.context.after_calls_have_landed();
            let Operation {
                target,
                sensitive_values,
                origin,
                ..
            } = self.operation.clone();
            let repeat = Operation::new(
                Action::Delete,
                target,
                sensitive_values,
                origin,
                self.context.now,
            );
            self.context.repeats.push(Operation {
                phase: Phase::Due(at),
                ..repeat
            });
        }
        Some(Completion::Succeeded)
    }
}
