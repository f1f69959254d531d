//! What a kind that stands for something at a broker tells the engine.

use async_trait::async_trait;
use sutler_api::{ManagementPolicy, ServicePlanSpec, Timestamp};

use super::{
    context::{Context, Decision},
    record::Operation,
};
use crate::{
    core::{
        admission::{Rules, Writer},
        controller::{StatusSummary, Trigger},
        objects::{Stored, Txn},
    },
    osb::{BrokerRequest, Reply},
    support::error::Result,
};

/// A call that was made, and what came of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: BrokerRequest,
    pub reply: Reply,
}

#[async_trait]
pub trait Managed: Rules {
    /// All that its decisions need to know of other objects.
    type Inputs: Send + Sync;

    async fn gather(txn: &Txn, stored: &Stored<Self>) -> Result<Self::Inputs>;

    /// The changes to other objects that alter its inputs.
    fn triggers() -> Vec<Trigger>;

    fn policies(&self) -> &[ManagementPolicy];

    /// Whether `sutler/paused` holds its calls back.
    fn is_held(&self) -> bool {
        self.metadata().is_paused()
    }

    /// Whether its replies may show the id of the instance that its calls are about.
    fn may_know_instance_id(&self) -> bool {
        true
    }

    /// The plan whose polling limit applies.
    fn polled_plan(inputs: &Self::Inputs) -> Option<&ServicePlanSpec>;

    /// Whether its class lets it be fetched.
    fn can_fetch(inputs: &Self::Inputs) -> bool;

    /// Whether a create or update is followed at once by a fetch.
    fn is_observed(_inputs: &Self::Inputs) -> bool {
        false
    }

    fn operations(record: &mut Self::Record) -> Vec<&mut Operation>;

    /// The broker at which it waits to repeat a call that failed.
    fn backoff_broker<'a>(&'a self, record: &'a Self::Record) -> Option<&'a str>;

    /// Moves the record on by the reply to what `decide` last asked. Pure.
    fn apply_reply(
        &self,
        record: &mut Self::Record,
        inputs: &Self::Inputs,
        exchange: &Exchange,
        context: &mut Context<'_>,
    );

    /// Chooses the next step, and puts its intent into the record. Pure.
    fn decide(
        &self,
        record: &mut Self::Record,
        inputs: &Self::Inputs,
        context: &mut Context<'_>,
    ) -> Decision;

    /// Mirrors the record in status and labels, which are never read back.
    fn mirror(
        &mut self,
        record: &Self::Record,
        inputs: &Self::Inputs,
        summary: &StatusSummary,
        now: Timestamp,
    );

    /// Writes the other objects that must change together with the record.
    async fn publish(
        _writer: &Writer,
        _stored: &Stored<Self>,
        _inputs: &Self::Inputs,
    ) -> Result<()> {
        Ok(())
    }
}
