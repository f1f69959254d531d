//! How Accounts, Policies and Quotas are kept.

use sutler_api::{Account, Policy, Quota};

use crate::objects::persist::Persist;

pub(super) const RESIDENT: &[&str] = &["o/accounts/", "o/policies/", "o/quotas/"];

impl Persist for Account {
    type Record = ();
    const HOT: bool = true;
}

impl Persist for Policy {
    type Record = ();
    const HOT: bool = true;
}

impl Persist for Quota {
    type Record = ();
    const HOT: bool = true;
}
