//! How Accounts, Policies and Quotas are kept.

use sutler_api::{Account, Policy, Quota};
use sutler_store::Term;

use crate::{
    core::objects::{Index, Persist},
    support::patterns,
};

pub const QUOTAS: Index = Index::new("quota", 2);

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

    /// With the generation in them, the index changes exactly when a spec does.
    fn index_terms(&self, _record: &()) -> Vec<Term> {
        let version = format!("{} {}", self.metadata.uid, self.metadata.generation);
        let term = |pattern: &String| QUOTAS.term(&[&patterns::head(pattern), &version]);
        self.spec.namespaces.iter().map(term).collect()
    }
}

/// Lead to the Quotas that may cover `namespace`.
pub fn quotas_of(namespace: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    patterns::each_head(namespace, |head| terms.push(QUOTAS.term(&[head])));
    terms
}

/// Leads to all Quotas.
pub fn every_quota() -> Term {
    QUOTAS.term(&[])
}
