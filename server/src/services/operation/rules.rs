//! The rules that instances and bindings share.

use sutler_api::{CauseReason, Faults, ManagementPolicy};

use super::record::id_holder;
use crate::{core::objects::Txn, support::error::Result};

/// The two fields that decide what the server may do at a broker, and to what.
#[derive(Clone, Copy)]
pub struct ManagementFields<'a> {
    pub external_id: &'a Option<String>,
    pub policies: &'a [ManagementPolicy],
}

impl ManagementFields<'_> {
    /// Its policies in their one spelling, so that order and repeats make no new generation.
    pub fn settled_policies(self) -> Vec<ManagementPolicy> {
        if self.policies.is_empty() {
            return ManagementPolicy::default_for(self.external_id.is_some());
        }
        let mut policies = self.policies.to_vec();
        policies.sort_unstable();
        policies.dedup();
        policies
    }

    pub fn changes_from(self, old: Option<Self>) -> Vec<&'static str> {
        let old = old.unwrap_or(Self {
            external_id: &None,
            policies: &[],
        });
        let mut fields = Vec::new();
        if self.external_id.is_some() && self.external_id != old.external_id {
            fields.push("spec.externalID");
        }
        if !self.policies.is_empty() && self.settled_policies() != old.settled_policies() {
            fields.push("spec.managementPolicies");
        }
        fields
    }
}

/// Two objects that answered for one id could each delete what the other needs.
pub async fn check_id_is_free(
    txn: &Txn,
    is_binding: bool,
    id: &str,
    faults: &mut Faults,
) -> Result<()> {
    if let Some(holder) = txn.lookup(&id_holder(is_binding, id), 1).await?.first() {
        let message = format!("{holder} already holds this id; it must let go first");
        faults.add("spec.externalID", CauseReason::AlreadyHeld, message);
    }
    Ok(())
}
