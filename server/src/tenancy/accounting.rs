//! What is recorded beside an object, in the transaction of each write to it: tokens, footprints and usage.

use sutler_api::{Kind, ServiceInstance};

use super::{
    quota::footprint::{self, Footprint},
    tokens,
    usage::records,
};
use crate::{
    core::{
        admission::Write,
        objects::{Persist, keys},
    },
    support::error::Result,
};

pub async fn revoke_tokens<K: Persist>(write: &Write<K>) -> Result<()> {
    if write.removes() {
        tokens::revoke_all(&write.txn, &keys::object(K::INFO, &write.new.object.key())).await?;
    }
    Ok(())
}

pub async fn record_instance(write: &Write<ServiceInstance>) -> Result<()> {
    let (old, new) = (
        write.old.as_deref(),
        (!write.removes()).then_some(&write.new),
    );
    footprint::update(
        &write.txn,
        &write.new.object.key(),
        old.map(Footprint::of),
        new.map(Footprint::of),
    )?;
    let applied = new.and_then(|new| new.record.applied_plan_id());
    if applied != old.and_then(|old| old.record.applied_plan_id()) {
        records::record(&write.txn, &write.new.object, applied).await?;
    }
    Ok(())
}
