//! How Accounts, Policies and Quotas are kept.

use sutler_api::{Account, Policy, Quota};
use sutler_store::Term;

use crate::core::objects::{Index, Persist};

pub const QUOTAS: Index = Index::new("quota", 1);

pub const RESIDENT: &[&str] = &["o/accounts/", "o/policies/", "o/quotas/", "i/quota/"];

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

    fn index_terms(&self, _record: &()) -> Vec<Term> {
        vec![every_quota()]
    }
}

/// Leads to all Quotas, so that a change to an instance can wake them.
pub fn every_quota() -> Term {
    QUOTAS.term(&[])
}
