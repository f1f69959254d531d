//! Fields that OSB does not define. Drivers give them, and any broker may.

/// At the top of a catalog: texts for the Broker's `status.warnings`.
pub const CATALOG_WARNINGS: &str = "x-sutler-warnings";
/// In a plan's `metadata`. When it changes, the plan's instances get an update.
pub const PLAN_SETTINGS: &str = "x-sutler-settings";
/// In a fetched instance: the names of settings that are not as its plan has them. An update corrects them.
pub const DRIFTED_SETTINGS: &str = "x-sutler-drifted-settings";

/// In the id that a driver is given for a personal binding, it parts the UUID from the person's name. A driver keeps
/// no state, and the id is all that every call about a binding has.
pub const HOLDER_MARK: &str = "--for--";
