//! `--dry-run`, for the commands that have no differences to show.

use anyhow::Result;
use serde_json::Value;

use super::{context::Context, target::Target, wait::WaitFlags};

pub fn dry_run_query(is_dry_run: bool) -> Vec<(&'static str, String)> {
    Vec::from_iter(is_dry_run.then(|| ("dryRun", "All".to_owned())))
}

#[derive(clap::Args)]
pub struct DryRunFlag {
    /// Have the server check it, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl DryRunFlag {
    pub fn is_on(&self) -> bool {
        self.dry_run
    }

    pub fn query(&self) -> Vec<(&'static str, String)> {
        dry_run_query(self.dry_run)
    }

    /// The words for what was `done`, or for what `would` be.
    pub fn choose<T>(&self, done: T, would: T) -> T {
        if self.dry_run { would } else { done }
    }
}

/// For a write that the server goes on to work on.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("dry_run_or_wait").args(["dry_run", "wait"])))]
pub struct DryRunOrWait {
    #[command(flatten)]
    pub dry_run: DryRunFlag,
    #[command(flatten)]
    pub wait: WaitFlags,
}

impl DryRunOrWait {
    /// As [`WaitFlags::finish`]. A dry run says what `would` be done.
    pub async fn finish(
        &self,
        context: &Context,
        target: &Target,
        [done, would]: [&str; 2],
        object: Value,
    ) -> Result<()> {
        let words = self.dry_run.choose(done, would);
        self.wait.finish(context, target, words, object).await
    }
}
