//! A pass over a Rollout: one step, saved with its status and Events.

use async_trait::async_trait;
use parking_lot::Mutex;
use sutler_api::{
    Account, Condition, EventType, Reason, Rollout, RolloutReason, ServiceBinding, ServiceInstance,
    Stack,
};

use super::{
    record::{RolloutRecord, awaiting},
    report,
    rows::Rows,
    step::{Rejected, Step},
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{
            Activity, Controller, Pass, Requeue, StatusSummary, Trigger, Wake, held_by_finalizers,
        },
        objects::{Persist, Stored},
    },
    support::error::{Error, Result},
};

const REMOVALS_PER_PASS: usize = 1000;

pub struct RolloutController;

#[async_trait]
impl Controller for RolloutController {
    type Kind = Rollout;

    fn triggers(&self) -> Vec<Trigger> {
        fn on<K: Persist>() -> Trigger {
            Trigger::on::<K>(|change| vec![Wake::Indexed(awaiting(K::INFO, &change.key))])
        }
        vec![
            on::<Stack>(),
            on::<ServiceInstance>(),
            on::<ServiceBinding>(),
            on::<Account>(),
        ]
    }

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let (rejected, server) = (Mutex::new(None), Actor::server());
        loop {
            let work = |writer| advance(writer, pass, &rejected);
            match pass.registry().transact(&server, work).await {
                Err(Error::Refused(refusal)) if Rejected::caused(&rejected, &refusal) => {}
                outcome => return outcome,
            }
        }
    }
}

async fn advance(
    writer: Writer,
    pass: &Pass,
    rejected: &Mutex<Option<Rejected>>,
) -> Result<Requeue> {
    let Some(stored) = writer.get::<Rollout>(pass.key()).await? else {
        return Ok(Requeue::OnChange);
    };
    let mut rollout = stored.object.clone();
    if rollout.metadata.is_deleting() {
        return remove(&writer, rollout).await;
    }
    let last_writers = pass.registry().last_writers();
    let (record, awaited) = Step::run(&writer, last_writers, &stored, rejected).await?;
    let summary = report::summary(&rollout, &record, awaited.as_deref());
    tell_of_change(&writer, &rollout, &summary).await?;
    report::mirror_counts(&mut rollout, &record);
    rollout.status.targets.clear();
    summary.apply(
        &mut rollout.status,
        rollout.metadata.generation,
        writer.now(),
    );
    let soak_end = report::soak_end(&rollout.spec, &record).filter(|end| *end > writer.now());
    writer.save(Stored::new(rollout, record)).await?;
    Ok(soak_end.map_or(Requeue::OnChange, Requeue::At))
}

/// The old status serves only to keep an Event from being repeated.
async fn tell_of_change(writer: &Writer, old: &Rollout, summary: &StatusSummary) -> Result<()> {
    #[derive(Clone, Copy)]
    struct Given(&'static str);
    impl Reason for Given {
        fn as_str(self) -> &'static str {
            self.0
        }
    }
    let before = old.status.conditions.get(Condition::UP_TO_DATE);
    if before.is_some_and(|it| it.reason == summary.reason) {
        return Ok(());
    }
    let type_ = match summary.activity {
        Activity::Stalled => EventType::Warning,
        Activity::Idle | Activity::Reconciling => EventType::Normal,
    };
    (writer.record_event(old, type_, Given(summary.reason), &summary.message)).await
}

/// The targets stay as they are.
async fn remove(writer: &Writer, mut rollout: Rollout) -> Result<Requeue> {
    let is_last = Rows::of(writer, &rollout).remove(REMOVALS_PER_PASS).await?;
    let summary = match held_by_finalizers(&rollout.metadata).filter(|_| is_last) {
        Some(held) => StatusSummary::idle(false, RolloutReason::Deleting, held),
        None => StatusSummary::reconciling(false, RolloutReason::Deleting, ""),
    };
    summary.apply(
        &mut rollout.status,
        rollout.metadata.generation,
        writer.now(),
    );
    if is_last {
        rollout.metadata.finish_cleanup();
    }
    (writer.save(Stored::new(rollout, RolloutRecord::default()))).await?;
    Ok(if is_last {
        Requeue::OnChange
    } else {
        Requeue::Now
    })
}
