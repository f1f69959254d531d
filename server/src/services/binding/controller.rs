//! ServiceBindings: what wakes them, how their record shows in status, and the Secret that goes with it.

use async_trait::async_trait;
use sutler_api::{
    Kind, ManagementPolicy, ObjectMeta, OwnerReference, RetiringBinding, Secret, ServiceBinding,
    ServiceClass, ServiceInstance, ServicePlanSpec, SharedInstance, Timestamp,
};

use super::{
    decide,
    inputs::Inputs,
    record::{BindingRecord, Bound, bindings_of},
    transform,
};
use crate::{
    catalog::record::broker_use,
    core::{
        admission::Writer,
        controller::{StatusSummary, Trigger, Wake},
        objects::{Stored, Txn},
    },
    services::operation::{
        Exchange, Managed,
        context::{Context, Decision},
        record::{Action, Operation},
        report, triggers,
    },
    support::error::Result,
};

#[async_trait]
impl Managed for ServiceBinding {
    type Inputs = Inputs;

    async fn gather(txn: &Txn, stored: &Stored<Self>) -> Result<Inputs> {
        Inputs::gather(txn, stored).await
    }

    fn triggers() -> Vec<Trigger> {
        let mut triggers = triggers::on_secrets_and_brokers();
        triggers.push(Trigger::on::<ServiceInstance>(|change| {
            vec![Wake::Indexed(bindings_of(&change.key))]
        }));
        triggers.push(Trigger::on::<ServiceClass>(|change| {
            match change.before().zip(change.after()) {
                Some((before, after))
                    if before.object.spec.bindings_retrievable
                        != after.object.spec.bindings_retrievable =>
                {
                    vec![Wake::Indexed(broker_use(&after.object.spec.broker))]
                }
                _ => Vec::new(),
            }
        }));
        triggers
    }

    fn policies(&self) -> &[ManagementPolicy] {
        &self.spec.management_policies
    }

    /// A pause cannot keep access to another namespace's instance.
    fn is_held(&self) -> bool {
        self.metadata.is_paused() && !(self.uses_share() && self.metadata.is_deleting())
    }

    fn may_know_instance_id(&self) -> bool {
        !self.uses_share()
    }

    fn polled_plan(inputs: &Inputs) -> Option<&ServicePlanSpec> {
        inputs.plan.as_ref().map(|plan| &plan.object.spec)
    }

    fn can_fetch(inputs: &Inputs) -> bool {
        // Some brokers hide a binding while its instance is being updated.
        inputs.can_fetch && !inputs.live().is_some_and(|live| live.may_be_hidden())
    }

    fn operations(record: &mut BindingRecord) -> Vec<&mut Operation> {
        record.operations_mut()
    }

    fn backoff_broker<'a>(&'a self, record: &'a BindingRecord) -> Option<&'a str> {
        record.backoff_broker()
    }

    fn apply_reply(
        &self,
        record: &mut BindingRecord,
        inputs: &Inputs,
        exchange: &Exchange,
        context: &mut Context<'_>,
    ) {
        decide::apply_reply(&self.spec, record, inputs, exchange, context);
    }

    fn decide(
        &self,
        record: &mut BindingRecord,
        inputs: &Inputs,
        context: &mut Context<'_>,
    ) -> Decision {
        decide::decide(&self.spec, record, inputs, context)
    }

    fn mirror(
        &mut self,
        record: &BindingRecord,
        inputs: &Inputs,
        summary: &StatusSummary,
        now: Timestamp,
    ) {
        let shared = inputs.instance.as_ref().filter(|_| self.uses_share());
        let status = &mut self.status;
        status.shared_instance = shared.map(|instance| {
            let (spec, live) = (&instance.object.spec, inputs.live());
            SharedInstance {
                class: spec.class.clone(),
                plan: live.map_or(&spec.plan, |it| &it.applied.plan).clone(),
                ready: live.is_some_and(|it| it.is_ready()),
            }
        });
        summary.apply(status, self.metadata.generation, now);
        let issued = record.bound().map(|bound| &bound.issued);
        status.external_id = match record {
            BindingRecord::Creating(creation) => creation.id().map(str::to_owned),
            _ => record
                .targets()
                .first()
                .map(|target| target.id().to_owned()),
        };
        let was_unbound = *record == BindingRecord::Released { was_unbound: true };
        status.unbind_status = report::cleanup_status(record.owes_delete(), was_unbound);
        status.retiring = record.bound().map(retiring).unwrap_or_default();
        status.expires_at = issued.and_then(|issued| issued.expires_at);
        status.endpoints = issued
            .map(|issued| issued.endpoints.clone())
            .unwrap_or_default();
        let has_begun =
            |operation: &&Operation| operation.action != Action::Delete || operation.attempts > 0;
        status.current_operation = record
            .operations()
            .find(has_begun)
            .map(report::current_operation);
    }

    async fn publish(writer: &Writer, stored: &Stored<Self>, inputs: &Inputs) -> Result<()> {
        let Stored {
            object: binding,
            record,
            ..
        } = stored;
        let values = record
            .credentials()
            .and_then(|raw| transform::apply(&binding.spec, raw, &inputs.secrets).ok());
        let Some(values) = values.filter(|values| inputs.published.as_ref() != Some(values)) else {
            return Ok(());
        };
        let metadata = ObjectMeta {
            owner_references: vec![OwnerReference::to(binding)],
            ..ObjectMeta::named(&binding.key().sibling(&binding.spec.secret_name))
        };
        writer
            .put(Secret {
                metadata,
                values,
                ..Secret::default()
            })
            .await
            .map(drop)
    }
}

fn retiring(bound: &Bound) -> Vec<RetiringBinding> {
    let scheduled = bound
        .retiring
        .iter()
        .map(|deletion| (&deletion.target, report::due_at(deletion)));
    let held = bound
        .superseded
        .iter()
        .map(|(issued, _)| (&issued.target, None));
    scheduled
        .chain(held)
        .map(|(target, unbind_at)| RetiringBinding {
            external_id: target.id().to_owned(),
            unbind_at,
        })
        .collect()
}
