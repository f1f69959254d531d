//! Fills in what a write leaves out, so that later layers compare meanings and not spellings.

use sutler_api::names::CLEANUP_FINALIZER;

use super::step::{Step, unless_faulty};
use crate::{
    core::admission::{
        kind_rules::Rules,
        spec_fields,
        write::{Verb, Write},
    },
    support::error::Result,
};

#[derive(Clone)]
pub struct Defaults;

impl Step for Defaults {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        let metadata = write.new.object.metadata_mut();
        if write.verb == Verb::Create && K::NEEDS_CLEANUP && !metadata.awaits_cleanup() {
            metadata.finalizers.push(CLEANUP_FINALIZER.to_owned());
        }
        if let Some(old) = write
            .old
            .as_ref()
            .filter(|_| write.verb == Verb::Update && write.changes_spec())
        {
            write.new.object = spec_fields::keep_left_out(&old.object, &write.new.object)?;
        }
        if !write.changes_spec() {
            return Ok(());
        }
        let result = K::apply_defaults(write).await;
        unless_faulty(write, result)
    }
}
