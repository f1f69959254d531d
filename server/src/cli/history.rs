//! `sutler history` and `sutler rollback`: an object's saved specs.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::{
    client::optional,
    context::Context,
    dry_run::DryRunOrWait,
    output::{self, items, text},
    target::Target,
};
use crate::support::{difference::differences, document::to_yaml};

#[derive(clap::Args)]
pub struct History {
    /// An instance's name, KIND NAME, or KIND/NAME
    #[arg(required = true, value_name = "OBJECT")]
    object: Vec<String>,
    /// Print the spec of this generation
    #[arg(long)]
    generation: Option<u64>,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// An instance's name, KIND NAME, or KIND/NAME
    #[arg(required = true, value_name = "OBJECT")]
    object: Vec<String>,
    /// The generation to go back to [default: the saved one before the newest]
    #[arg(long = "to", visible_alias = "generation")]
    generation: Option<u64>,
    #[command(flatten)]
    flags: DryRunOrWait,
}

fn with_revisions(words: &[String], context: &Context) -> Result<Target> {
    let target = Target::parse_one(words, &context.namespace)?;
    ensure!(
        target.kind.has_revisions,
        "no history is kept of {}; `sutler describe` shows an object's Events",
        target.kind.plural
    );
    Ok(target)
}

impl History {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (with_revisions(&self.object, context)?, context.client()?);
        if let Some(generation) = self.generation {
            let revision = client
                .get(&target.subpath(&format!("revisions/{generation}")))
                .await?;
            return context.show(&revision, || to_yaml(&revision["spec"]));
        }
        let list = client.get(&target.subpath("revisions")).await?;
        let revisions = items(&list["items"]);
        let earlier = [None].into_iter().chain(revisions.iter().map(Some));
        let rows = revisions.iter().zip(earlier).map(|(revision, earlier)| {
            let mut row = ["generation", "createdAt", "author"]
                .map(|field| text(&revision[field]))
                .to_vec();
            row.extend(earlier.map(|earlier| summary(&earlier["spec"], &revision["spec"])));
            row
        });
        context.show(&list, || {
            output::table(&["generation", "created", "author", "changes"], rows)
        })
    }
}

fn summary(old: &Value, new: &Value) -> String {
    let changes: Vec<String> = (differences(old, new).iter())
        .filter(|it| it.path.first() != Some(&"resolved"))
        .map(|it| match it.new {
            Some(value) => format!("{}={value}", it.path.join(".")),
            None => format!("{} removed", it.path.join(".")),
        })
        .collect();
    changes.join(", ")
}

impl Rollback {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (with_revisions(&self.object, context)?, context.client()?);
        let generation = match self.generation {
            Some(generation) => generation,
            None => {
                let list = client.get(&target.subpath("revisions")).await?;
                let previous = items(&list["items"]).iter().nth_back(1);
                (previous.and_then(|revision| revision["generation"].as_u64()))
                    .with_context(|| format!("{target} has no earlier spec to go back to"))?
            }
        };
        // Read first, since the rollback's own generation may push it out of the history.
        let revision = target.subpath(&format!("revisions/{generation}"));
        let saved = optional(client.get(&revision).await)?;
        let object = client
            .post(
                &target.subpath("rollback"),
                &self.flags.dry_run.query(),
                &json!({"generation": generation}),
            )
            .await?;
        let has = self.flags.dry_run.choose("has", "would have");
        let mut done = format!("{has} the spec of generation {generation} again");
        let kept = ["maintenanceVersion", "managementPolicies"].into_iter();
        let kept = kept.filter(|field| {
            saved
                .as_ref()
                .is_some_and(|it| it["spec"][field] != object["spec"][field])
        });
        done.extend(kept.map(|field| format!(", except for {field}")));
        self.flags
            .wait
            .finish(context, &target, &done, object)
            .await
    }
}
