//! What the commands share that create or change one object from flags.

use anyhow::Result;
use serde_json::Value;

use super::{
    apply::Report,
    context::Context,
    dry_run::dry_run_query,
    expiry::TtlFlag,
    labels::LabelFlags,
    patch::{self, Edited},
    target::Target,
    wait::WaitFlags,
};

#[derive(clap::Args)]
pub struct WriteFlags {
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    ttl: TtlFlag,
    /// Show each difference and what would follow, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: WaitFlags,
}

impl WriteFlags {
    /// Whether these flags alone give an update something to change.
    pub fn change_something(&self) -> bool {
        !self.labels.is_empty() || self.ttl.is_given()
    }

    pub async fn create(
        &self,
        context: &Context,
        target: &Target,
        spec: Value,
        done: &str,
    ) -> Result<()> {
        let mut wanted = target.with_spec(spec);
        self.set_on(&mut wanted)?;
        let (path, query) = (target.collection(), dry_run_query(self.dry_run));
        let after = context.client()?.post(&path, &query, &wanted).await?;
        if self.dry_run {
            let before = Value::Null;
            return forecast(context, target, &Edited { before, after }, &wanted).await;
        }
        self.wait.finish(context, target, done, after).await
    }

    /// `done` says what came of the `change`.
    pub async fn edit(
        &self,
        context: &Context,
        target: &Target,
        change: impl Fn(&mut Value) -> Result<()>,
        done: impl FnOnce(&Edited) -> String,
    ) -> Result<()> {
        let change = |object: &mut Value| {
            self.set_on(object)?;
            change(object)
        };
        let query = dry_run_query(self.dry_run);
        let edited = patch::edit(context.client()?, target, &query, &change).await?;
        if self.dry_run {
            let mut wanted = edited.before.clone();
            change(&mut wanted)?;
            return forecast(context, target, &edited, &wanted).await;
        }
        let done = done(&edited);
        self.wait.finish(context, target, &done, edited.after).await
    }

    fn set_on(&self, object: &mut Value) -> Result<()> {
        self.ttl.set_on(object);
        self.labels.set_on(object)
    }
}

/// Tells of a dry run as `sutler apply` does.
async fn forecast(
    context: &Context,
    target: &Target,
    edited: &Edited,
    wanted: &Value,
) -> Result<()> {
    let report = Report::with_preview(context.client()?, target, edited, wanted).await?;
    report.say_dry_run(context, target)?;
    if let Some(why) = report.preview["stalled"].as_str() {
        anyhow::bail!("{target} would stall: {why}");
    }
    context.show_to_scripts(&edited.after)
}
