//! What a kind adds to the rules that hold for all. Each method belongs to one layer.
//!
//! A rule adds to `write.faults` for a 422, so that all faults are reported at once, and returns an
//! error for any other refusal. It must cope with a spec that has faults already.

use async_trait::async_trait;
use sutler_api::Timestamp;

use super::{
    spec_fields::SpecFields,
    write::{DeleteOptions, Outcome, Write},
    writer::Writer,
};
use crate::{core::objects::Persist, support::error::Result};

#[async_trait]
pub trait Rules: Persist {
    /// Whether it stands for something outside, and so is created with `sutler/cleanup`.
    const NEEDS_CLEANUP: bool = false;
    /// Its counters, and the other fields that a write may leave out.
    const SPEC_FIELDS: SpecFields = &[];

    /// Authorize: the fields for admins alone that `self` gives another value than `old`, or than the default.
    /// It runs before defaults, so a field that is left out is no change.
    fn admin_only_changes(&self, _old: Option<&Self>) -> Vec<&'static str> {
        Vec::new()
    }

    /// When the server is to delete it.
    fn expires_at(&self) -> Option<Timestamp> {
        None
    }

    /// Default: fills in the spec. Runs when the spec is new or changed, after left-out fields have been kept.
    async fn apply_defaults(_write: &mut Write<Self>) -> Result<()> {
        Ok(())
    }

    /// Validate: the checks that need no other object and that `Kind::check` cannot make, such as fixed fields.
    fn validate(_write: &mut Write<Self>) {}

    /// References: the checks against other objects. Runs when the spec is new or changed, and should
    /// judge only the fields that did.
    async fn check_references(_write: &mut Write<Self>) -> Result<()> {
        Ok(())
    }

    /// References: runs on each DELETE, a repeated one too. It may change `write.new`.
    async fn check_deletion(_write: &mut Write<Self>, _options: DeleteOptions) -> Result<()> {
        Ok(())
    }

    /// Last, for every admitted write of any verb, just before it is staged: whatever else must happen in the
    /// same transaction. It may change `write.new.record`.
    async fn stage_consequences(_write: &mut Write<Self>) -> Result<()> {
        Ok(())
    }

    /// After a dry run of a request, in its transaction: refuses it if the writes that it leads to would be refused.
    async fn check_dry_run(_writer: &Writer, _outcome: &Outcome<Self>) -> Result<()> {
        Ok(())
    }
}
