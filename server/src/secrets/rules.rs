//! The admission rules of a Secret: a binding's is the binding's alone, and a Broker's is in use.

use async_trait::async_trait;
use sutler_api::{Broker, CauseReason, Kind, SYSTEM_NAMESPACE, Secret};

use super::record::readers;
use crate::{
    core::admission::{DeleteOptions, Rules, Write},
    services::binding::record::owner_of,
    support::error::{Error, Result},
};

#[async_trait]
impl Rules for Secret {
    async fn check_deletion(write: &mut Write<Self>, _options: DeleteOptions) -> Result<()> {
        let key = write.new.object.key();
        if key.namespace != SYSTEM_NAMESPACE || write.actor.is_server() {
            return Ok(());
        }
        let brokers = write.txn.find::<Broker>(&readers(&key)).await?;
        if brokers.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = brokers
            .iter()
            .map(|broker| broker.object.metadata.name.as_str())
            .collect();
        let message = format!(
            "Broker {} signs in with it; change or delete that first",
            names.join(", ")
        );
        Err(Error::conflict("", CauseReason::InUse, message))
    }

    /// Here, since this must hold for every verb, a change of labels included.
    async fn stage_consequences(write: &mut Write<Self>) -> Result<()> {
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
}
