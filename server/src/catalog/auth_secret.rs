//! The Secret that a Broker signs in with is in use.

use sutler_api::{Broker, CauseReason, Kind, SYSTEM_NAMESPACE, Secret};

use crate::{
    core::admission::Write,
    secrets::record::readers,
    support::error::{Error, Result},
};

pub(super) async fn refuse_deletion(write: &Write<Secret>) -> Result<()> {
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
