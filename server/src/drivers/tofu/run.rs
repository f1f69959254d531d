//! Carries out a record's work: plan, check that plan, apply it, and save the state as it is written.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    time::{interval, sleep},
};

use super::{
    Tofu,
    installation::installation,
    local,
    plan::{self, Plan},
    record::{Action, Consent, Record, Setback, Work},
    runs::{Claim, DriftCheck},
    state::State,
    workspace::{self, Workspace},
};
use crate::drivers::driver::{Failure, Result};

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// From the interrupt to the kill. A shutdown waits six seconds in all.
const GRACE_AT_SHUTDOWN: Duration = Duration::from_secs(4);
const PAUSE_AFTER_FAILED_SAVE: Duration = Duration::from_secs(1);

pub struct Run {
    pub tofu: Tofu,
    pub claim: Claim,
    pub record: Record,
}

enum Ending {
    Succeeded,
    SetBack(Setback),
    /// The work is still owed.
    Stopped,
}

impl Run {
    /// Boxed, since an instance's run starts those of its bindings.
    pub fn finish(mut self) -> BoxFuture<'static, ()> {
        async move {
            let Some(work) = self.record.work.clone() else {
                return;
            };
            let ending = self.carry_out(&work).await;
            let ending = ending
                .unwrap_or_else(|failure| Ending::SetBack(Setback::Failed(failure.to_string())));
            self.conclude(work, ending).await;
        }
        .boxed()
    }

    fn describe(&self, words: impl Into<String>) {
        *self.claim.activity.description.lock() = Some(words.into());
    }

    async fn carry_out(&mut self, work: &Work) -> Result<Ending> {
        let (stop, shutdown) = (
            self.claim.activity.stop.clone(),
            self.tofu.host.shutdown().clone(),
        );
        let slots = self.tofu.run_slots.clone();
        let prepared = async {
            if work.action == Action::Delete && !self.claim.key.is_binding() {
                self.tofu.remove_bindings(&self.claim.key).await?;
            }
            let is_empty = work.action == Action::Delete
                && !self.record.parsed_state().has_something_to_destroy();
            if is_empty || self.record.shares_outputs {
                return Ok(None);
            }
            self.describe("waiting for the Broker's other runs");
            let slot = slots.acquire().await;
            self.describe("planning");
            let mut workspace = Workspace::open(&self.tofu).await?;
            let destroys = work.action == Action::Delete;
            let plan = workspace
                .plan(
                    &self.tofu,
                    &self.claim.key,
                    &self.record,
                    &work.inputs,
                    destroys,
                )
                .await?;
            Ok::<_, Failure>(Some((slot, workspace, plan)))
        };
        let prepared = tokio::select! {
            biased;
            () = stop.cancelled() => return Ok(Ending::Stopped),
            () = shutdown.cancelled() => return Ok(Ending::Stopped),
            prepared = prepared => prepared?,
        };
        let Some((_slot, mut workspace, plan)) = prepared else {
            return Ok(Ending::Succeeded);
        };
        if let Some(refusal) = refusal_of(&plan, work) {
            return Ok(Ending::SetBack(refusal));
        }
        self.set_applying(Some(BTreeMap::new()));
        self.tofu.save(&self.claim.key, Some(&self.record)).await?;
        self.apply(&mut workspace, work.action).await
    }

    fn set_applying(&mut self, applying: Option<BTreeMap<String, Option<String>>>) {
        if let Some(work) = &mut self.record.work {
            work.applying = applying;
        }
    }

    async fn apply(&mut self, workspace: &mut Workspace, action: Action) -> Result<Ending> {
        let mut process = workspace.apply()?;
        let (Some(stdout), Some(mut stderr)) = (process.stdout.take(), process.stderr.take())
        else {
            unreachable!("both are piped");
        };
        let complaint = tokio::spawn(async move {
            let mut text = Vec::new();
            let _ = stderr.read_to_end(&mut text).await;
            text
        });
        let (stop, shutdown) = (
            self.claim.activity.stop.clone(),
            self.tofu.host.shutdown().clone(),
        );
        let mut out_of_time = pin!(shutdown.cancelled().then(|()| sleep(GRACE_AT_SHUTDOWN)));
        let (mut lines, mut ticks) = (BufReader::new(stdout).split(b'\n'), interval(SAVE_INTERVAL));
        let (mut log, mut is_interrupted, mut is_unsaved) = (ApplyLog::default(), false, false);
        self.describe("applying");
        loop {
            tokio::select! {
                line = lines.next_segment() => {
                    let Ok(Some(line)) = line else { break };
                    let event = serde_json::from_slice(&line).unwrap_or_default();
                    is_unsaved |= log.take(&event, workspace);
                }
                _ = ticks.tick() => {
                    is_unsaved |= self.take_state(workspace).await;
                    if is_unsaved {
                        self.set_applying(Some(log.begun.clone()));
                        is_unsaved = self.tofu.save(&self.claim.key, Some(&self.record)).await.is_err();
                    }
                    // Only now, so that status never runs ahead of what is saved.
                    self.describe(if is_unsaved { "cannot save its state".to_owned() } else { log.description() });
                    if !is_interrupted && (stop.is_cancelled() || shutdown.is_cancelled()) {
                        is_interrupted = true;
                        workspace::interrupt(&process);
                    }
                }
                () = &mut out_of_time => {
                    workspace.guard.kill_group();
                    break;
                }
            }
        }
        let status = process.wait().await;
        workspace.guard.kill_group();
        self.take_state(workspace).await;
        self.set_applying(Some(log.begun));
        let (status, state) = (
            status.map_err(local("follow OpenTofu"))?,
            self.record.parsed_state(),
        );
        if status.success() && state.is_encrypted() && action != Action::Delete {
            let words = "the module encrypts its state, so its outputs cannot be read; remove its `encryption` block, since Sutler seals the state";
            return Err(Failure::Refused(words.to_owned()));
        }
        if status.success() {
            return Ok(Ending::Succeeded);
        }
        if stop.is_cancelled() || shutdown.is_cancelled() {
            return Ok(Ending::Stopped);
        }
        // It was killed or it crashed, so its last state may be unwritten.
        if status.code() != Some(1) {
            self.record.note_cut_short();
        }
        state.add_sensitive_values_to(&mut workspace.secrets);
        Err(workspace.failure(log.errors, &complaint.await.unwrap_or_default(), status))
    }

    /// Whether OpenTofu has written a whole state that the record did not have.
    async fn take_state(&mut self, workspace: &Workspace) -> bool {
        let file = workspace.state_file();
        let read = tokio::task::spawn_blocking(|| std::fs::read_to_string(file).ok()).await;
        let is_news = |text: &String| {
            Some(text) != self.record.state.as_ref() && State::parse(text).is_some()
        };
        let Some(text) = read.ok().flatten().filter(is_news) else {
            return false;
        };
        self.record.state = Some(text);
        true
    }

    async fn conclude(mut self, work: Work, ending: Ending) {
        let is_success = matches!(ending, Ending::Succeeded);
        match ending {
            Ending::Stopped => {}
            Ending::SetBack(setback) => {
                (self.record.work, self.record.setback) = (None, Some(setback))
            }
            Ending::Succeeded if work.action == Action::Delete => {
                self.record = Record {
                    module: self.record.module,
                    warning: self.record.warning,
                    is_removed: true,
                    ..Record::default()
                }
            }
            Ending::Succeeded => {
                (self.record.work, self.record.applied, self.record.is_made) =
                    (None, work.inputs, true)
            }
        }
        let key = &self.claim.key;
        let record = Some(&self.record).filter(|it| !it.is_removed || it.warning.is_some());
        // This may be the only copy of the state, so it is kept until it is saved or the lease is lost.
        while let Err(failure) = self.tofu.save(key, record).await {
            self.describe(failure.to_string());
            sleep(PAUSE_AFTER_FAILED_SAVE).await;
        }
        let Ok(installation) = installation() else {
            return;
        };
        installation.runs.take_drift_check(key);
        if is_success && self.record.is_made && !key.is_binding() {
            // The fetch that follows at once needs no plan of its own.
            let check = DriftCheck {
                revision: self.record.revision,
                found: tokio::sync::watch::channel(Some(Ok(Vec::new()))).1,
            };
            installation.runs.keep_drift_check(key, check);
        }
    }
}

/// A create that is taken up again may replace what it had half made, since nobody has used that.
fn refusal_of(plan: &Plan, work: &Work) -> Option<Setback> {
    let losses = plan.losses();
    let is_allowed = |address| match &work.consent {
        Consent::Nothing => false,
        Consent::Only(addresses) => addresses.contains::<String>(address),
        Consent::Anything => true,
    };
    (work.action == Action::Update && !losses.keys().all(is_allowed)).then(|| {
        Setback::WouldDestroy {
            words: plan::refusal(&losses),
            addresses: losses.keys().cloned().collect(),
            inputs: work.inputs.clone(),
        }
    })
}

/// What the JSON log of an apply has told so far.
#[derive(Default)]
struct ApplyLog {
    /// What is being done, by address.
    current: BTreeMap<String, &'static str>,
    begun: BTreeMap<String, Option<String>>,
    errors: Vec<String>,
}

impl ApplyLog {
    /// Whether `begun` has changed.
    fn take(&mut self, event: &Value, workspace: &Workspace) -> bool {
        self.errors.extend(workspace::error_in(event));
        let hook = &event["hook"];
        let Some(address) = hook["resource"]["addr"].as_str().map(str::to_owned) else {
            return false;
        };
        let doing = match hook["action"].as_str() {
            Some("create") => "creating",
            Some("delete") => "destroying",
            Some("read") => "reading",
            _ => "changing",
        };
        match event["type"].as_str() {
            Some("apply_start") => self.current.insert(address.clone(), doing),
            Some("apply_complete" | "apply_errored") => self.current.remove(&address),
            _ => return false,
        };
        if doing == "creating" {
            let id = hook["id_value"]
                .as_str()
                .map(|id| workspace.secrets.clean(id));
            self.begun.insert(address, id);
        }
        doing == "creating"
    }

    fn description(&self) -> String {
        let current = self
            .current
            .iter()
            .map(|(address, doing)| format!("{doing} {address}"));
        match Vec::from_iter(current).join(", ") {
            none if none.is_empty() => "applying".to_owned(),
            current => current,
        }
    }
}
