//! Orphans: a DELETE that is sent until the broker confirms it, bindings before their instance.

use std::sync::Arc;

use async_trait::async_trait;
use sutler_api::{
    LifecycleReason, ManagementPolicy, Orphan, ServicePlan, ServicePlanSpec, Timestamp,
};

use super::record::OrphanRecord;
use crate::{
    core::{
        controller::{StatusSummary, Trigger},
        objects::{ObjectRef, Stored, Txn},
    },
    osb::{Meaning, RequestKind},
    services::operation::{
        Exchange, Managed,
        context::{Context, Decision, MOST_NAMED, Step},
        engine,
        record::Operation,
        report, triggers,
    },
    support::error::Result,
};

#[derive(Default)]
pub struct Inputs {
    plan: Option<Arc<Stored<ServicePlan>>>,
    can_fetch: bool,
    dependants: Vec<ObjectRef>,
}

#[async_trait]
impl Managed for Orphan {
    type Inputs = Inputs;

    async fn gather(txn: &Txn, stored: &Stored<Self>) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        if let Some(Operation { target, .. }) = stored.record.operation() {
            inputs.plan = txn
                .plan_by_id(&target.broker, &target.service_id, &target.plan_id)
                .await?;
            let class = txn.class_by_id(&target.broker, &target.service_id).await?;
            inputs.can_fetch = class.is_some_and(|class| match target.is_binding() {
                true => class.object.spec.bindings_retrievable,
                false => class.object.spec.instances_retrievable,
            });
            if !target.is_binding() {
                inputs.dependants = txn
                    .lookup(&target.instance_dependants(), MOST_NAMED + 1)
                    .await?;
            }
        }
        Ok(inputs)
    }

    fn triggers() -> Vec<Trigger> {
        triggers::on_secrets_and_brokers()
            .into_iter()
            .chain(triggers::on_dependants_going())
            .collect()
    }

    fn policies(&self) -> &[ManagementPolicy] {
        &[ManagementPolicy::Delete]
    }

    fn polled_plan(inputs: &Inputs) -> Option<&ServicePlanSpec> {
        inputs.plan.as_ref().map(|plan| &plan.object.spec)
    }

    fn can_fetch(inputs: &Inputs) -> bool {
        inputs.can_fetch
    }

    fn operations(record: &mut OrphanRecord) -> Vec<&mut Operation> {
        Vec::from_iter(record.operation_mut())
    }

    fn backoff_broker<'a>(&'a self, record: &'a OrphanRecord) -> Option<&'a str> {
        record
            .operation()?
            .is_backing_off()
            .then_some(&self.spec.broker)
    }

    fn apply_reply(
        &self,
        record: &mut OrphanRecord,
        _inputs: &Inputs,
        exchange: &Exchange,
        context: &mut Context<'_>,
    ) {
        // It was confirmed gone once. A broker may no longer know the instance that a binding was of.
        if matches!(record, OrphanRecord::Repeating(_))
            && exchange.request.kind == RequestKind::Delete
            && exchange.reply.meaning == Meaning::NotFound
        {
            *record = OrphanRecord::Confirmed;
        }
        let completion = record
            .operation_mut()
            .and_then(|operation| engine::apply_reply(operation, &exchange.reply, context));
        if completion.is_some() {
            *record = context
                .repeats
                .pop()
                .map_or(OrphanRecord::Confirmed, |repeat| {
                    OrphanRecord::Repeating(Box::new(repeat))
                });
        }
    }

    fn decide(
        &self,
        record: &mut OrphanRecord,
        inputs: &Inputs,
        context: &mut Context<'_>,
    ) -> Decision {
        match record {
            OrphanRecord::Confirmed => {
                let reason = if self.spec.binding_id.is_some() {
                    LifecycleReason::Unbound
                } else {
                    LifecycleReason::Deprovisioned
                };
                let message = format!("broker {} confirms that it is gone", self.spec.broker);
                context.note(reason, &message);
                Decision::released(reason, &message)
            }
            _ if !inputs.dependants.is_empty() => {
                Decision::waiting_for_bindings(&inputs.dependants)
            }
            OrphanRecord::Repeating(operation) if operation.attempts == 0 => {
                let mut decision = engine::work_on(operation, context);
                if let Step::WaitUntil(time) = decision.step {
                    let message = format!(
                        "a create that was never answered may still land, so the DELETE is repeated at {time:.0}"
                    );
                    decision.summary = StatusSummary::reconciling(
                        false,
                        LifecycleReason::WaitingForLateCreate,
                        message,
                    );
                }
                decision
            }
            OrphanRecord::Owed(operation) | OrphanRecord::Repeating(operation) => {
                engine::work_on(operation, context)
            }
        }
    }

    fn mirror(
        &mut self,
        record: &OrphanRecord,
        _inputs: &Inputs,
        summary: &StatusSummary,
        now: Timestamp,
    ) {
        summary.apply(&mut self.status, self.metadata.generation, now);
        self.status.current_operation = record.operation().map(report::current_operation);
    }
}
