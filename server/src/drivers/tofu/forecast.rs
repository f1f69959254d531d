//! Plans that are never applied: previews and drift checks. They work on a copy of the state, and store nothing.

use futures_util::FutureExt;
use tokio::sync::watch;

use super::{
    Tofu,
    installation::installation,
    plan::{self, Plan},
    record::{Inputs, Key, Record},
    runs::DriftCheck,
    workspace::Workspace,
};
use crate::{
    drivers::{
        asynchronous::Forecast,
        driver::{Failure, Order, Result},
    },
    osb::SensitiveValues,
};

/// A provider that hangs must not keep its slot for ever.
const LONGEST_DRIFT_CHECK: std::time::Duration = std::time::Duration::from_mins(10);

impl Tofu {
    async fn dry_run(
        &self,
        key: &Key,
        record: &Record,
        inputs: &Inputs,
        secrets: &SensitiveValues,
    ) -> Result<(Workspace, Plan)> {
        let mut workspace = Workspace::open(self).await?;
        (secrets.parameters.values().chain(&secrets.earlier))
            .for_each(|it| workspace.secrets.add(it));
        let plan = workspace.plan(self, key, record, inputs, false).await?;
        Ok((workspace, plan))
    }

    pub(super) async fn preview(
        &self,
        key: &Key,
        order: &Order<'_>,
        secrets: &SensitiveValues,
    ) -> Result<Option<Forecast>> {
        let (record, inputs) = match self.load(key).await? {
            Some(record) => {
                let inputs = self.inputs_after(&record.applied, order.plan, order.parameters)?;
                (record, inputs)
            }
            None => {
                let record = self.new_record(key, order)?;
                (record.clone(), record.applied)
            }
        };
        if record.shares_outputs {
            return Ok(None);
        }
        let _slot = installation()?.preview_slots.acquire().await;
        let (workspace, plan) = self.dry_run(key, &record, &inputs, secrets).await?;
        let losses = plan.losses();
        Ok(Some(Forecast {
            lines: plan.lines(&workspace.secrets),
            would_destroy: (!losses.is_empty() && order.may_destroy.is_none())
                .then(|| workspace.secrets.clean(&plan::refusal(&losses))),
        }))
    }

    /// A check that takes longer than a call goes on without it, and the next fetch has its result.
    pub(super) async fn find_drift(&self, key: &Key) -> Result<Vec<String>> {
        let (runs, record) = (&installation()?.runs, self.made(key).await?);
        if record.work.is_some() {
            return Err(Failure::Busy("an OpenTofu run is working on it".to_owned()));
        }
        // One that was dropped with an earlier lease has no result, and will get none.
        let is_usable = |check: &DriftCheck| {
            check.revision == record.revision
                && (check.found.has_changed().is_ok() || check.found.borrow().is_some())
        };
        let kept = runs.take_drift_check(key).filter(is_usable);
        let wanted =
            self.inputs_after(&record.applied, &record.applied.plan, &Default::default())?;
        // The plan's settings may have changed since a result was kept.
        let changed = Vec::from_iter(
            (wanted.settings.keys().chain(record.applied.settings.keys()))
                .filter(|name| wanted.settings.get(*name) != record.applied.settings.get(*name))
                .cloned(),
        );
        if !changed.is_empty() {
            return Ok(changed);
        }
        let mut check = kept.unwrap_or_else(|| self.start_drift_check(key.clone(), record));
        let found =
            tokio::time::timeout(self.patience, check.found.wait_for(Option::is_some)).await;
        let found = found.ok().and_then(|found| found.ok()?.clone());
        found.unwrap_or_else(|| {
            runs.keep_drift_check(key, check);
            Err(Failure::Busy(
                "OpenTofu is still looking for drift".to_owned(),
            ))
        })
    }

    fn start_drift_check(&self, key: Key, record: Record) -> DriftCheck {
        let (sender, found) = watch::channel(None);
        let (tofu, revision) = (self.clone(), record.revision);
        let check = async move {
            let shutdown = tofu.host.shutdown();
            sender.send_replace(
                shutdown
                    .run_until_cancelled(tofu.differences(&key, &record))
                    .await,
            );
        };
        self.host.spawn(check.boxed());
        DriftCheck { revision, found }
    }

    async fn differences(&self, key: &Key, record: &Record) -> Result<Vec<String>> {
        let _slot = installation()?.drift_slots.acquire().await;
        let none = SensitiveValues::default();
        let planned = self.dry_run(key, record, &record.applied, &none);
        let (workspace, plan) = (tokio::time::timeout(LONGEST_DRIFT_CHECK, planned).await)
            .map_err(|_| {
                Failure::Busy(format!("OpenTofu made no plan in {LONGEST_DRIFT_CHECK:?}"))
            })??;
        if plan.finds_all_gone() {
            return Err(Failure::NotFound(
                "all its resources were deleted outside Sutler".to_owned(),
            ));
        }
        Ok(Vec::from_iter(
            plan.differences()
                .iter()
                .map(|it| workspace.secrets.clean(it)),
        ))
    }
}
