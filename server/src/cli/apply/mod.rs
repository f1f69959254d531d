//! `sutler apply`. It stops at the first refusal, since later objects may rely on the one refused.

mod dry_run;
mod merge;
mod report;
mod set;

use std::{collections::HashSet, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use sutler_api::{Broker, Secret, ServiceBinding};

use super::{
    client::{Client, Query, optional, status_code},
    context::Context,
    delete::Deletion,
    expiry::{TtlFlag, can_expire},
    follow::ObjectState,
    manifest::{self, Manifest},
    patch::{self, Edited},
    wait::{WaitFlags, until_ready},
};
use merge::merge_into;
use report::Action;
pub use report::Report;
use set::{Set, SetFlags};

/// A catalog comes in one call, so a longer wait mostly hides a wrong URL or password.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Apply {
    /// A file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show each difference and what would follow, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    set: SetFlags,
    #[command(flatten)]
    ttl: TtlFlag,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut manifests = match self.set.prune {
            true => manifest::load_whole(context, &self.paths)?,
            false => manifest::load(context, &self.paths)?,
        };
        let set = (self.set.enroll(context, &self.paths, &mut manifests)).await?;
        for Manifest { target, object, .. } in &mut manifests {
            if can_expire(target) && object["spec"].is_object() {
                self.ttl.set_on(object);
            }
        }
        let mut reports = if self.dry_run {
            dry_run::run(context, &manifests).await?
        } else {
            self.write_all(context, &manifests).await?
        };
        if self.wait.wait {
            let deadline = self.wait.timeout.deadline();
            for Manifest { target, .. } in manifests.iter().filter(|it| it.target.kind.has_status) {
                until_ready(context.client()?, target, deadline).await?;
                context.say(context.outcome(target, "is ready"))?;
            }
        }
        if let Some(set) = &set {
            reports.extend(self.prune(context, set).await?);
        }
        context.show_to_scripts(&json!({"items": reports}))
    }

    async fn prune(&self, context: &Context, set: &Set) -> Result<Vec<Report>> {
        if self.dry_run {
            for target in set.leaving() {
                context.say(context.outcome(target, Action::Pruned.word(true)))?;
            }
            return Ok(set.leaving().map(Report::pruned).collect());
        }
        let targets = set.still_leaving(context).await?;
        let deletion = Deletion::unforced(context, &self.wait).ignoring_not_found(true);
        (deletion.send_all(&targets).await).context("all is applied, but pruning has stopped")?;
        Ok(targets.iter().map(Report::pruned).collect())
    }

    async fn write_all(&self, context: &Context, manifests: &[Manifest]) -> Result<Vec<Report>> {
        let client = context.client()?;
        let mut reports = Vec::new();
        let mut not_usable_yet = HashSet::new();
        for (position, manifest) in manifests.iter().enumerate() {
            let step = async {
                for need in manifest
                    .needs
                    .iter()
                    .filter(|need| not_usable_yet.remove(*need))
                {
                    self.await_need(client, &manifests[*need]).await?;
                }
                write(client, manifest, &[]).await
            };
            let edited = step.await.with_context(|| {
                let (place, target, total) = (&manifest.place, &manifest.target, manifests.len());
                format!("stopped at {target} ({place}) with {position} of {total} objects applied")
            })?;
            let report = Report::new(&manifest.target, &edited);
            if blocks_dependents(manifest, report.action, &edited.after) {
                not_usable_yet.insert(position);
            }
            context.say(context.outcome(&manifest.target, report.action.word(false)))?;
            reports.push(report);
        }
        Ok(reports)
    }

    async fn await_need(&self, client: &Client, need: &Manifest) -> Result<Value> {
        let deadline = if need.target.is::<Broker>() {
            self.wait.timeout.deadline_or(CATALOG_TIMEOUT)
        } else {
            self.wait.timeout.deadline()
        };
        until_ready(client, &need.target, deadline).await
    }
}

/// Admission needs a Broker's catalog and a binding's Secret to be there. It waits for all else itself.
fn blocks_dependents(manifest: &Manifest, action: Action, object: &Value) -> bool {
    let state = ObjectState::of(object);
    if manifest.target.is::<Broker>() {
        let has_catalog = object["status"]["lastCatalogRetrievalTime"].is_string();
        return action != Action::Unchanged || !has_catalog || !state.is_observed();
    }
    manifest.target.is::<ServiceBinding>()
        && !state.conditions.is_true(sutler_api::Condition::READY)
}

/// The object as it would be sent, made from the live one if there is one.
fn desired(manifest: &Manifest, live: &Value) -> Value {
    let mut object = if live.is_null() {
        manifest.target.blank()
    } else {
        live.clone()
    };
    merge_into(&mut object, &manifest.object);
    object
}

async fn write(client: &Client, manifest: &Manifest, query: &Query<'_>) -> Result<Edited> {
    let target = &manifest.target;
    let edit = || {
        patch::edit(client, target, query, |live| {
            ensure!(
                !ObjectState::of(live).deleting,
                "it is being deleted; apply again once it is gone"
            );
            merge_into(live, &manifest.object);
            Ok(())
        })
    };
    match optional(edit().await) {
        Ok(Some(edited)) => return Ok(edited),
        Ok(None) => {}
        Err(error) if target.is::<Secret>() && status_code(&error) == Some(403) => {
            return match client.get(&target.path()).await {
                Ok(_) => Err(error),
                Err(_) => put_unread(client, manifest, query).await,
            };
        }
        Err(error) => return Err(error),
    }
    match client
        .post(
            &target.collection(),
            query,
            &desired(manifest, &Value::Null),
        )
        .await
    {
        // Someone else may have created it just now.
        Err(error) if status_code(&error) == Some(409) => optional(edit().await)?.ok_or(error),
        created => created.map(|after| Edited {
            before: Value::Null,
            after,
        }),
    }
}

/// Replaces a Secret whole, for an orderer, which cannot read what is there to merge with it.
async fn put_unread(client: &Client, manifest: &Manifest, query: &Query<'_>) -> Result<Edited> {
    let (target, after) = (&manifest.target, desired(manifest, &Value::Null));
    let request = client.request(Method::PUT, &target.path());
    let reply = client.send(request.query(query).json(&after)).await?;
    let before = match reply.status().as_u16() {
        201 => Value::Null,
        _ => target.blank(),
    };
    Ok(Edited { before, after })
}
