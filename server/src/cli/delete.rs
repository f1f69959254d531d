//! `sutler delete`, and what the other deleting commands share. "deleted" is said only of what is gone.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use sutler_api::{Blueprint, Broker, Secret};

use super::{
    client::{Query, optional},
    context::Context,
    manifest,
    target::Target,
    wait::{WaitFlags, until_gone},
};

#[derive(clap::Args)]
pub struct DeleteFlags {
    /// Admins: stop waiting for the broker, and leave an Orphan to go on trying
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    wait: WaitFlags,
}

#[derive(clap::Args)]
pub struct Delete {
    /// KIND NAME..., or KIND/NAME...
    #[arg(value_name = "OBJECT", required_unless_present = "paths")]
    objects: Vec<String>,
    /// A file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "PATH", conflicts_with = "objects")]
    paths: Vec<PathBuf>,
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

impl Delete {
    pub async fn run(self, context: &Context) -> Result<()> {
        let targets = if self.paths.is_empty() {
            Target::parse_all(&self.objects, &context.namespace)?
        } else {
            let manifests = manifest::load(context, &self.paths)?;
            manifests.into_iter().rev().map(|it| it.target).collect()
        };
        let mut deletion = Deletion::new(context, &self.flags)
            .with("cascade", self.cascade)
            .with("skipCleanup", self.skip_cleanup);
        deletion.ignore_not_found = self.ignore_not_found || !self.paths.is_empty();
        deletion.of(&targets).await
    }
}

pub struct Deletion<'a> {
    context: &'a Context,
    wait: &'a WaitFlags,
    query: Vec<(&'static str, String)>,
    ignore_not_found: bool,
}

impl<'a> Deletion<'a> {
    pub fn new(context: &'a Context, flags: &'a DeleteFlags) -> Self {
        Self {
            context,
            wait: &flags.wait,
            query: Vec::new(),
            ignore_not_found: false,
        }
        .with("force", flags.force)
    }

    /// Sets one of DELETE's query switches.
    pub fn with(mut self, switch: &'static str, on: bool) -> Self {
        self.query.extend(on.then(|| (switch, "true".to_owned())));
        self
    }

    /// Deletes the objects in the order given.
    pub async fn of(self, targets: &[Target]) -> Result<()> {
        let mut pending = Vec::new();
        for target in targets {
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
            let outcome = match asked.with_context(|| format!("cannot delete {target}"))? {
                None => "does not exist",
                Some(StatusCode::ACCEPTED) => {
                    pending.push(target);
                    "deletion is pending"
                }
                Some(_) => "deleted",
            };
            self.context.say(format!("{target} {outcome}"))?;
        }
        if self.wait.wait {
            self.await_all(&mut pending).await?;
        }
        let outcome = |target: &Target| -> Value {
            let mut outcome = target.blank();
            outcome["deletion"] = json!(if pending.contains(&target) {
                "Pending"
            } else {
                "Done"
            });
            outcome
        };
        let outcomes: Vec<Value> = targets.iter().map(outcome).collect();
        self.context.show_to_scripts(&json!({"items": outcomes}))
    }

    async fn await_all(&self, pending: &mut Vec<&Target>) -> Result<()> {
        let deadline = self.wait.timeout.deadline();
        for target in pending.drain(..) {
            until_gone(self.context.client()?, target, deadline).await?;
            self.context.say(format!("{target} deleted"))?;
        }
        Ok(())
    }
}

pub async fn send_delete(
    context: &Context,
    target: &Target,
    query: &Query<'_>,
) -> Result<StatusCode> {
    let client = context.client()?;
    let request = client.request(Method::DELETE, &target.path()).query(query);
    Ok(client.send(request).await?.status())
}
