//! A binding's Secret is the binding's alone, whatever the verb, a change of labels included.

use sutler_api::{CauseReason, Kind, Secret};

use super::record::owner_of;
use crate::{
    core::admission::Write,
    support::error::{Error, Result},
};

pub async fn refuse_other_writers(write: &Write<Secret>) -> Result<()> {
    if write.actor.is_server() {
        return Ok(());
    }
    match write
        .txn
        .lookup(&owner_of(&write.new.object.key()), 1)
        .await?
        .first()
    {
        Some(binding) => Err(Error::conflict(
            "",
            CauseReason::OwnedByBinding,
            format!(
                "{binding} owns the Secret of this name; change its secretTransforms, or delete it"
            ),
        )),
        None => Ok(()),
    }
}
