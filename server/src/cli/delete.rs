//! `sutler delete`, and what the other deleting commands share. "deleted" is said only of what is gone.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail, ensure};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use sutler_api::{Blueprint, Broker, CauseReason, KINDS, Secret, selector::Selector};

use super::{
    client::{Query, has_cause, optional},
    context::Context,
    dry_run::dry_run_query,
    manifest,
    output::{self, items, text},
    target::{Target, check_namespace, kinds_named},
    wait::{WaitFlags, until_gone},
};

#[derive(clap::Args)]
pub struct DeleteFlags {
    /// Admins: stop waiting for the broker, and leave an Orphan to go on trying
    #[arg(long)]
    force: bool,
    /// Show what would be deleted or refused, and delete nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: WaitFlags,
}

#[derive(clap::Args)]
pub struct Delete {
    /// KIND NAME..., KIND/NAME..., or with --selector, KIND[,KIND...] or all
    #[arg(value_name = "OBJECT", required_unless_present = "paths")]
    objects: Vec<String>,
    /// A file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "PATH", conflicts_with = "objects")]
    paths: Vec<PathBuf>,
    /// Delete the objects with these labels, such as pr=42, after showing them
    #[arg(short = 'l', long, conflicts_with = "paths", value_parser = some_labels)]
    selector: Option<String>,
    /// Do not ask before deleting what the selector matches
    #[arg(short, long)]
    yes: bool,
    /// Delete an instance's bindings first
    #[arg(long)]
    cascade: bool,
    /// Delete a Stack without its cleanup plan
    #[arg(long)]
    skip_cleanup: bool,
    /// Take an object that does not exist as deleted; files always do
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    flags: DeleteFlags,
}

/// A shell variable that is not set must not come to mean every object.
fn some_labels(text: &str) -> Result<String, String> {
    match text.parse::<Selector>()?.is_empty() {
        true => Err("must name a label, since an empty selector matches everything".to_owned()),
        false => Ok(text.to_owned()),
    }
}

impl Delete {
    pub async fn run(self, context: &Context) -> Result<()> {
        let targets = if let Some(selector) = &self.selector {
            let targets = self.matching(context, selector).await?;
            self.confirm(context, selector, &targets)?;
            targets
        } else if self.paths.is_empty() {
            Target::parse_all(&self.objects, &context.namespace)?
        } else {
            let manifests = manifest::load(context, &self.paths)?;
            manifests.into_iter().rev().map(|it| it.target).collect()
        };
        let is_named = self.paths.is_empty() && self.selector.is_none();
        Deletion::new(context, &self.flags)
            .with("cascade", self.cascade)
            .with("skipCleanup", self.skip_cleanup)
            .ignoring_not_found(self.ignore_not_found || !is_named)
            .of(&targets)
            .await
    }

    /// Dependents come first.
    async fn matching(&self, context: &Context, selector: &str) -> Result<Vec<Target>> {
        let kinds = match self.objects.as_slice() {
            [kinds] if !kinds.contains('/') => kinds_named(kinds)?,
            _ => bail!(
                "a selector goes with kinds alone, such as bindings,instances, not with names"
            ),
        };
        check_namespace(&context.namespace)?;
        let (query, mut targets) = ([("labelSelector", selector.to_owned())], Vec::new());
        for kind in KINDS.iter().rev().filter(|it| kinds.contains(it)) {
            let path = kind.collection_path(Some(&context.namespace));
            for object in items(&context.client()?.list(&path, &query).await?["items"]) {
                let name = text(&object["metadata"]["name"]);
                targets.push(Target::new(kind, &context.namespace, &name)?);
            }
        }
        Ok(targets)
    }

    fn confirm(&self, context: &Context, selector: &str, targets: &[Target]) -> Result<()> {
        if targets.is_empty() {
            return context.say(format!("nothing matches {selector}"));
        }
        let place = match targets.iter().any(|it| it.kind.is_namespaced()) {
            true => format!(" in namespace {}", context.namespace),
            false => String::new(),
        };
        let lines = String::from_iter(targets.iter().map(|it| format!("\n{it}")));
        output::note(format!("{selector} matches{place}:{lines}"));
        if self.yes || self.flags.dry_run {
            return Ok(());
        }
        ensure!(
            stdin().is_terminal(),
            "nothing was deleted, as there is no terminal to ask at; add --yes"
        );
        output::note("Delete them? [y/N]");
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(is_yes, "nothing was deleted");
        Ok(())
    }
}

pub struct Deletion<'a> {
    context: &'a Context,
    wait: &'a WaitFlags,
    query: Vec<(&'static str, String)>,
    ignore_not_found: bool,
    dry_run: bool,
}

impl<'a> Deletion<'a> {
    pub fn new(context: &'a Context, flags: &'a DeleteFlags) -> Self {
        let deletion = Self {
            query: dry_run_query(flags.dry_run),
            dry_run: flags.dry_run,
            ..Self::unforced(context, &flags.wait)
        };
        deletion.with("force", flags.force)
    }

    pub fn unforced(context: &'a Context, wait: &'a WaitFlags) -> Self {
        Self {
            context,
            wait,
            query: Vec::new(),
            ignore_not_found: false,
            dry_run: false,
        }
    }

    pub fn ignoring_not_found(self, ignore_not_found: bool) -> Self {
        Self {
            ignore_not_found,
            ..self
        }
    }

    /// Sets one of DELETE's query switches.
    pub fn with(mut self, switch: &'static str, on: bool) -> Self {
        self.query.extend(on.then(|| (switch, "true".to_owned())));
        self
    }

    /// Deletes the objects in the order given.
    pub async fn of(self, targets: &[Target]) -> Result<()> {
        let pending = self.send_all(targets).await?;
        let outcome = |target: &Target| -> Value {
            let mut outcome = target.blank();
            outcome["deletion"] = json!(if self.dry_run {
                "DryRun"
            } else if pending.contains(&target) {
                "Pending"
            } else {
                "Done"
            });
            outcome
        };
        let outcomes: Vec<Value> = targets.iter().map(outcome).collect();
        self.context.show_to_scripts(&json!({"items": outcomes}))
    }

    /// The same with no result for scripts. Gives those that are not gone yet.
    pub async fn send_all<'t>(&self, targets: &'t [Target]) -> Result<Vec<&'t Target>> {
        let mut pending = Vec::new();
        for (position, target) in targets.iter().enumerate() {
            // These are refused while anything still uses them, even if that is on its way out.
            if target.is::<Broker>() || target.is::<Blueprint>() || target.is::<Secret>() {
                self.await_all(&mut pending).await?;
            }
            let mut asked = send_delete(self.context, target, &self.query)
                .await
                .map(Some);
            if self.ignore_not_found {
                asked = optional(asked).map(Option::flatten);
            }
            // In a dry run the earlier objects stay, and they may be all that holds this one.
            if let Err(error) = &asked
                && self.dry_run
                && position > 0
                && has_cause(error, CauseReason::InUse)
            {
                self.context.say(format!(
                    "{target} would be deleted only if those above free it: {error}"
                ))?;
                continue;
            }
            let answer = asked.with_context(|| format!("cannot delete {target}"))?;
            let (code, object) = answer.unzip();
            let outcome = match code {
                None => "does not exist",
                Some(_) if self.dry_run => "would be deleted",
                Some(StatusCode::ACCEPTED) => {
                    pending.push(target);
                    "deletion is pending"
                }
                Some(_) => "deleted",
            };
            let kept = match object.as_ref().map(|it| &it["status"]["deletionGrace"]) {
                Some(Value::String(grace)) if self.dry_run => {
                    format!("; its data would be kept for {grace}")
                }
                Some(Value::String(grace)) => format!(
                    "; its data is kept for {grace}, and `sutler undelete {}{}` brings it back",
                    target.key.name,
                    target.namespace_flag()
                ),
                _ => String::new(),
            };
            self.context
                .say(self.context.outcome(target, outcome) + &kept)?;
        }
        if self.wait.wait {
            self.await_all(&mut pending).await?;
        }
        Ok(pending)
    }

    async fn await_all(&self, pending: &mut Vec<&Target>) -> Result<()> {
        let deadline = self.wait.timeout.deadline();
        for target in pending.drain(..) {
            until_gone(self.context.client()?, target, deadline).await?;
            self.context.say(self.context.outcome(target, "deleted"))?;
        }
        Ok(())
    }
}

pub async fn send_delete(
    context: &Context,
    target: &Target,
    query: &Query<'_>,
) -> Result<(StatusCode, Value)> {
    let client = context.client()?;
    let request = client.request(Method::DELETE, &target.path()).query(query);
    let reply = client.send(request).await?;
    // The deletion stands, whatever becomes of the body.
    Ok((reply.status(), reply.json().await.unwrap_or_default()))
}
