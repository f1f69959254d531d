//! Deletes a withdrawn plan when its last instance goes, and a withdrawn class with its last plan.

use async_trait::async_trait;
use sutler_api::{Kind, ServiceClass, ServicePlan};

use super::{mirror::is_used, record};
use crate::{
    core::{
        access::Actor,
        admission::{DeleteOptions, Writer},
        controller::{Controller, Pass, Requeue, Trigger, Wake},
    },
    support::error::Result,
};

pub struct WithdrawnPlanController;

#[async_trait]
impl Controller for WithdrawnPlanController {
    type Kind = ServicePlan;

    /// Withdrawn plans are few, so waking them all is cheaper than decoding each change to an instance.
    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::on_leaving(
            &record::any_use(),
            Wake::Indexed(record::withdrawn_plans()),
        )]
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let work = |writer: Writer| async move {
            let Some(plan) = writer.get::<ServicePlan>(pass.key()).await? else {
                return Ok(());
            };
            let ServicePlan { spec, status, .. } = &plan.object;
            if !status.removed_from_broker_catalog || is_used(&writer, spec).await? {
                return Ok(());
            }
            writer
                .delete::<ServicePlan>(pass.key(), DeleteOptions::default())
                .await?;
            if let Some(class) = writer.class_by_id(&spec.broker, &spec.class_id).await?
                && writer
                    .plans_of(&spec.broker, &spec.class_id)
                    .await?
                    .is_empty()
            {
                writer
                    .delete::<ServiceClass>(&class.object.key(), DeleteOptions::default())
                    .await?;
            }
            Ok(())
        };
        pass.registry().transact(&Actor::server(), work).await?;
        Ok(Requeue::OnChange)
    }
}
