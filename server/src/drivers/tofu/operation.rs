//! Begins work on a record, and tells how it stands.

use super::{
    Tofu,
    installation::installation,
    record::{Action, Consent, Key, Record, Setback, Work},
    run::Run,
    runs::{Activity, Claim},
};
use crate::drivers::{
    asynchronous::{Progress, State},
    driver::{Failure, Order, Removal, Result},
};

fn busy(key: &Key) -> Failure {
    Failure::Busy(format!("another OpenTofu run is working on {}", key.id()))
}

fn working(activity: &Activity) -> Progress {
    let description = activity.description.lock().clone();
    Progress {
        state: State::Working(description.unwrap_or_else(|| "starting".to_owned())),
        warning: activity.warning.lock().clone(),
    }
}

impl Tofu {
    pub(super) async fn begin_create(&self, key: &Key, order: &Order<'_>) -> Result<Record> {
        let claim = installation()?.runs.claim(key);
        let Some(held) = self.load(key).await? else {
            let (claim, record) = (claim.map_err(|_| busy(key))?, self.new_record(key, order)?);
            let work = Work::new(Action::Create, record.applied.clone());
            self.begin(claim, record.clone(), work).await?;
            return Ok(record);
        };
        let has_plan = key.is_binding() || held.applied.plan == order.plan;
        if held.is_doing(Action::Delete) {
            Err(busy(key))
        } else if has_plan && held.applied.parameters == *order.parameters {
            Ok(held)
        } else {
            Err(Failure::Conflict(format!(
                "{} exists, with another plan or other parameters",
                key.id()
            )))
        }
    }

    pub(super) async fn begin_update(&self, order: &Order<'_>) -> Result<()> {
        let key = self.key(order.instance_id, None);
        let claim = installation()?.runs.claim(&key);
        let mut record = self.made(&key).await?;
        let inputs = self.inputs_after(&record.applied, order.plan, order.parameters)?;
        let is_replay = (record.work.as_ref())
            .is_some_and(|it| it.action == Action::Update && it.inputs == inputs);
        let claim = match claim {
            Ok(claim) if !record.is_doing(Action::Delete) => claim,
            Err(_) if is_replay => return Ok(()),
            _ => return Err(busy(&key)),
        };
        let consent = match &order.may_destroy {
            Some(given) => record.take_consent(given, &inputs),
            None => Consent::Nothing,
        };
        let work = Work {
            consent,
            ..Work::new(Action::Update, inputs)
        };
        self.begin(claim, record, work).await
    }

    /// Stops a create or an update first.
    pub(super) async fn begin_delete(&self, key: &Key) -> Result<Removal> {
        let runs = &installation()?.runs;
        let claim = match runs.claim(key) {
            Ok(claim) => claim,
            Err(activity) => {
                if self
                    .load(key)
                    .await?
                    .is_some_and(|it| it.is_doing(Action::Delete))
                {
                    return Ok(Removal::Removed);
                }
                activity.stop.cancel();
                let _ = tokio::time::timeout(self.patience, activity.ended.cancelled()).await;
                runs.claim(key).map_err(|_| busy(key))?
            }
        };
        let Some(record) = self.load(key).await? else {
            return Ok(Removal::AlreadyGone);
        };
        // The module may have gained a required variable since the last apply.
        let mut inputs = record.applied.clone();
        let plan = self.plans.iter().find(|it| it.name == inputs.plan);
        for (name, value) in plan.into_iter().flat_map(|it| &it.settings) {
            if !inputs.parameters.contains_key(name) {
                inputs.settings.entry(name).or_insert(value.clone());
            }
        }
        let work = Work::new(Action::Delete, inputs);
        self.begin(claim, record, work).await?;
        Ok(Removal::Removed)
    }

    async fn begin(&self, claim: Claim, mut record: Record, work: Work) -> Result<()> {
        if record.work.is_none() && !record.is_removed {
            record.warning = None;
        }
        record.note_cut_short();
        (record.work, record.setback) = (Some(work), None);
        record.revision += 1;
        self.save(&claim.key, Some(&record)).await?;
        self.spawn(claim, record);
        Ok(())
    }

    fn spawn(&self, claim: Claim, record: Record) {
        claim.activity.warning.lock().clone_from(&record.warning);
        let run = Run {
            tofu: self.clone(),
            claim,
            record,
        };
        self.host.spawn(run.finish());
    }

    pub(super) async fn follow(&self, key: &Key) -> Result<Progress> {
        let claim = match installation()?.runs.claim(key) {
            Ok(claim) => claim,
            Err(activity) => return Ok(working(&activity)),
        };
        let mut record = self.load(key).await?.ok_or_else(|| key.not_found())?;
        if record.work.is_some() {
            record.note_cut_short();
            let progress = Progress {
                state: State::Working("taking up the work again".to_owned()),
                warning: record.warning.clone(),
            };
            self.spawn(claim, record);
            return Ok(progress);
        }
        if record.is_removed {
            self.save(key, None).await?;
        }
        Ok(Progress {
            state: match record.setback {
                None => State::Succeeded,
                Some(Setback::Failed(words)) => State::Failed(words),
                Some(Setback::WouldDestroy { words, .. }) => State::WouldDestroy(words),
            },
            warning: record.warning,
        })
    }

    /// Removes the bindings that were let go without an unbind, whose states need the instance's outputs.
    pub(super) async fn remove_bindings(&self, instance: &Key) -> Result<()> {
        for binding in self.bindings_of(instance).await? {
            self.begin_delete(&binding).await?;
            if let Err(activity) = installation()?.runs.claim(&binding) {
                activity.ended.cancelled().await;
            }
            let why = match self.follow(&binding).await.map(|progress| progress.state) {
                Ok(State::Succeeded) | Err(Failure::NotFound(_)) => continue,
                Ok(State::Failed(words) | State::Working(words) | State::WouldDestroy(words)) => {
                    words
                }
                Err(failure) => failure.to_string(),
            };
            return Err(Failure::Refused(format!(
                "cannot destroy the binding {}: {why}",
                binding.id()
            )));
        }
        Ok(())
    }
}
