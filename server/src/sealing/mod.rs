//! Changing the sealing key while serving.
//!
//! One commit makes the new key the one that seals, once every replica has it (`agreement`). Then the replica
//! that reconciles seals each older value again (`reseal`), and last takes the old keys off the store's list.

mod agreement;
mod reseal;
mod status;

pub use agreement::{agree_with_replicas, take_over_alone};
use sutler_store::seal::KeyState;

use crate::{
    core::{feature::Feature, objects::Txn},
    support::error::Result,
};

pub fn feature() -> Feature {
    Feature::default()
        .routes([status::route()])
        .task(reseal::run)
}

async fn key_state(txn: &Txn) -> Result<KeyState> {
    let first = txn.codec().keys().sealing().fingerprint();
    let entry = txn.raw().get(KeyState::KEY).await?;
    // This fails if a key that it names is not at hand.
    (entry.iter()).try_for_each(|entry| txn.codec().keys().follow(entry))?;
    Ok(KeyState::of(entry.as_ref(), &first)?)
}
