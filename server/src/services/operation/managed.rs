//! What a kind that stands for something at a broker tells the engine.

use async_trait::async_trait;
use sutler_api::{ManagementPolicy, ServicePlanSpec, Timestamp};

use super::{
    context::{Decision, Turn},
    record::Operation,
};
use crate::{
    core::{
        admission::{Rules, Writer},
        controller::{Trigger, Verdict},
        objects::{Stored, Txn},
    },
    osb::{Inquiry, Reply},
    support::error::Result,
};

/// A call that was made, and what came of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub inquiry: Inquiry,
    pub reply: Reply,
}

#[async_trait]
pub trait Managed: Rules {
    /// All that its decisions need to know of other objects.
    type World: Send + Sync;

    async fn gather(txn: &Txn, stored: &Stored<Self>) -> Result<Self::World>;

    /// The changes to other objects that alter its world.
    fn triggers() -> Vec<Trigger>;

    fn policies(&self) -> &[ManagementPolicy];

    /// The plan whose polling limit applies.
    fn polled_plan(world: &Self::World) -> Option<&ServicePlanSpec>;

    /// Whether a create or update is followed at once by a fetch.
    fn is_observed(_world: &Self::World) -> bool {
        false
    }

    fn operations(record: &mut Self::Record) -> Vec<&mut Operation>;

    /// The broker at which it waits to repeat a call that failed.
    fn backing_off_at<'a>(&'a self, record: &'a Self::Record) -> Option<&'a str>;

    /// Moves the record on by the reply to what `decide` last asked. Pure.
    fn absorb(
        &self,
        record: &mut Self::Record,
        world: &Self::World,
        exchange: &Exchange,
        turn: &mut Turn<'_>,
    );

    /// Chooses the next step, and puts its intent into the record. Pure.
    fn decide(
        &self,
        record: &mut Self::Record,
        world: &Self::World,
        turn: &mut Turn<'_>,
    ) -> Decision;

    /// Mirrors the record in status and labels, which are never read back.
    fn mirror(
        &mut self,
        record: &Self::Record,
        world: &Self::World,
        verdict: &Verdict,
        now: Timestamp,
    );

    /// Writes the other objects that must change together with the record.
    async fn publish(_writer: &Writer, _stored: &Stored<Self>, _world: &Self::World) -> Result<()> {
        Ok(())
    }
}
