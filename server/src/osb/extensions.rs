//! Fields that OSB does not define. Drivers give them, and any broker may.

/// At the top of a catalog: texts for the Broker's `status.warnings`. In a 202 or a poll: texts for Events.
pub const WARNINGS: &str = "x-sutler-warnings";
/// In a plan's `metadata`. When it changes, the plan's instances get an update.
pub const PLAN_SETTINGS: &str = "x-sutler-settings";
/// In a fetched instance: the names of settings that are not as its plan has them. An update corrects them.
pub const DRIFTED_SETTINGS: &str = "x-sutler-drifted-settings";
/// In the 404 of a fetch: the broker does not lag, so what it denies having is gone.
pub const IS_GONE: &str = "x-sutler-gone";
/// In the poll of a failed update: nothing was done, since it would have destroyed something.
pub const WOULD_DESTROY: &str = "x-sutler-would-destroy";
/// In an update: a [`MayDestroy`], if its user has allowed it to destroy.
pub const MAY_DESTROY: &str = "x-sutler-may-destroy";

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MayDestroy {
    /// The same in each request that rests on one consent.
    pub id: String,
    /// It came along with the change. Otherwise it covers only what the last refusal named.
    pub in_advance: bool,
}

/// In the id that a driver is given for a personal binding, it parts the UUID from the person's name. A driver keeps
/// no state, and the id is all that every call about a binding has.
pub const HOLDER_MARK: &str = "--for--";
