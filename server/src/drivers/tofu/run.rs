//! Carries out a record's work: plan, check that plan, apply it, and save the state as it is written.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
    pin::pin,
    time::Duration,
};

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
    secrets::Secrets,
    state::State,
    workspace::{self, Workspace},
};
use crate::drivers::driver::{Failure, Result};

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// From the interrupt to the kill. A shutdown waits six seconds in all.
const GRACE_AT_SHUTDOWN: Duration = Duration::from_secs(4);
const PAUSE_AFTER_FAILED_SAVE: Duration = Duration::from_secs(1);
const MOST_READS_OF_LAST_STATE: u32 = 12;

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
        if let Some(refusal) = refusal_of(&plan, work, &workspace.secrets) {
            return Ok(Ending::SetBack(refusal));
        }
        self.set_applying(Some(BTreeMap::new()));
        self.tofu.save(&self.claim.key, Some(&self.record)).await?;
        self.apply(&mut workspace, work.action).await
    }

    fn set_applying(&mut self, applying: Option<BTreeMap<String, String>>) {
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
                    // It may be half written just now.
                    if let Ok(state) = read_state(workspace.state_file()).await {
                        is_unsaved |= self.record.state.as_ref() != Some(&state);
                        self.record.state = Some(state);
                    }
                    if is_unsaved {
                        self.set_applying(Some(log.begun.clone()));
                        is_unsaved = self.tofu.save(&self.claim.key, Some(&self.record)).await.is_err();
                    }
                    // Only now, so that status never runs ahead of what is saved.
                    self.describe(if is_unsaved { "cannot save its state".to_owned() } else { workspace.secrets.clean(&log.description()) });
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
        let last_state = match log.dumped_state {
            Some(state) => Ok(state),
            None => read_last_state(workspace).await,
        };
        let read = last_state.map(|state| self.record.state = Some(state));
        self.set_applying(Some(log.begun));
        let (status, state) = (
            status.map_err(local("follow OpenTofu"))?,
            self.record.parsed_state(),
        );
        if let (Err(error), true) = (&read, status.success() && action != Action::Delete) {
            self.record.note_cut_short();
            return Err(Failure::Refused(format!(
                "cannot read the state that OpenTofu wrote: {error}"
            )));
        }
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
        // With any other code it was killed or it crashed, so its last state may be unwritten.
        if status.code() != Some(1)
            || read.is_err() && log.has_changed_anything
            || !log.made.is_subset(&state.addresses())
        {
            self.record.note_cut_short();
        }
        state.add_sensitive_values_to(&mut workspace.secrets);
        Err(workspace.failure(log.errors, &complaint.await.unwrap_or_default(), status))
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

async fn read_state(file: PathBuf) -> io::Result<String> {
    let text = tokio::task::spawn_blocking(|| std::fs::read_to_string(file)).await??;
    match State::parse(&text) {
        Some(_) => Ok(text),
        None => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is incomplete",
        )),
    }
}

/// After OpenTofu has ended. The workspace has the only copy, so an error that may pass is outwaited.
async fn read_last_state(workspace: &Workspace) -> io::Result<String> {
    let is_final = |error: &io::Error| {
        matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::InvalidData
        )
    };
    let mut reads = 0;
    loop {
        let read = match read_state(workspace.errored_state_file()).await {
            Err(error) if is_final(&error) => read_state(workspace.state_file()).await,
            read => read,
        };
        reads += 1;
        match read {
            Err(error) if !is_final(&error) && reads < MOST_READS_OF_LAST_STATE => {
                sleep(SAVE_INTERVAL).await
            }
            read => return read,
        }
    }
}

/// A create that is taken up again may replace what it had half made, since nobody has used that.
fn refusal_of(plan: &Plan, work: &Work, secrets: &Secrets) -> Option<Setback> {
    let losses = plan.losses();
    let is_allowed = |address| match &work.consent {
        Consent::Nothing => false,
        Consent::Only(addresses) => addresses.contains::<String>(address),
        Consent::Anything => true,
    };
    (work.action == Action::Update && !losses.keys().all(is_allowed)).then(|| {
        Setback::WouldDestroy {
            words: secrets.clean(&plan::refusal(&losses)),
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
    /// As in [`Work::applying`].
    begun: BTreeMap<String, String>,
    /// Those of `begun` that were completed.
    made: BTreeSet<String>,
    has_changed_anything: bool,
    /// OpenTofu prints the state if it can write it to no file.
    dumped_state: Option<String>,
    errors: Vec<String>,
}

impl ApplyLog {
    /// Whether `begun` has changed.
    fn take(&mut self, event: &Value, workspace: &Workspace) -> bool {
        self.errors.extend(workspace::error_in(event));
        if event["state"]["lineage"].is_string() {
            self.dumped_state = Some(event["state"].to_string());
        }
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
        self.has_changed_anything |= doing != "reading";
        if doing == "creating" {
            if event["type"] == "apply_complete" {
                self.made.insert(address.clone());
            }
            let words = match hook["id_value"].as_str() {
                Some(id) => format!("{address} (id {id})"),
                None => address.clone(),
            };
            self.begun.insert(address, workspace.secrets.clean(&words));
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
