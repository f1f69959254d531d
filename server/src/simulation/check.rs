//! The guarantees, by name.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Once the faults stop, every object settles, and what was deleted goes.
    EverythingSettles,
    /// What stalled becomes ready when its owner asks again.
    AskingAgainCures,
    /// The broker holds nothing that no object tracks.
    NothingLeaks,
    /// A ready object exists at the broker, and a ready binding's Secret has its credentials.
    ReadyIsTrue,
    /// An instance that is up to date has its spec's plan and parameters at the broker.
    UpToDateIsTrue,
    /// Each DELETE is called for by a user, a rotation or a create in doubt.
    NothingIsDestroyedUnasked,
    /// An instance is deprovisioned only after its bindings.
    BindingsGoFirst,
    /// A create that is sent again under one id has the same body.
    ReplaysAreIdentical,
    /// Nothing is sent for a paused object.
    PauseHolds,
    /// The broker never has more calls in flight than its limit.
    LimitHolds,
    /// Settled objects cause no further change at the broker, even across a restart.
    SettledIsQuiet,
    /// Every version of an object has conditions that agree with each other.
    ConditionsAgree,
    /// No pass fails, panics or spins.
    PassesAreSound,
}

pub type Violation = (Check, String);

pub fn require(
    holds: bool,
    check: Check,
    otherwise: impl FnOnce() -> String,
) -> Result<(), Violation> {
    if holds {
        Ok(())
    } else {
        Err((check, otherwise()))
    }
}
