//! `sutler undelete`.

use anyhow::Result;
use serde_json::json;
use sutler_api::{DeletedInstance, ServiceInstance};

use super::{context::Context, dry_run::DryRunOrWait, expiry::TtlFlag, output::text};

#[derive(clap::Args)]
pub struct Undelete {
    /// The instance's name, for the newest of that name; or a name from `sutler get deleted`
    name: String,
    /// Bring it back under this name
    #[arg(long = "as", value_name = "NEW")]
    new_name: Option<String>,
    #[command(flatten)]
    ttl: TtlFlag,
    #[command(flatten)]
    flags: DryRunOrWait,
}

impl Undelete {
    pub async fn run(self, context: &Context) -> Result<()> {
        // The name may be written as the instance's deletion printed it.
        let name = match context.target::<ServiceInstance>(&self.name) {
            Ok(instance) => instance.key.name,
            Err(_) => self.name,
        };
        let deleted = context.target::<DeletedInstance>(&name)?;
        let mut asked = json!({"spec": {"name": self.new_name}});
        self.ttl.set_on(&mut asked);
        let path = format!("{}/undelete", deleted.path());
        let query = self.flags.dry_run.query();
        let instance = context
            .client()?
            .post(&path, &query, &asked["spec"])
            .await?;
        let target = context.target::<ServiceInstance>(&text(&instance["metadata"]["name"]))?;
        let words = [
            "undeleted; bind to it again for credentials",
            "would be undeleted",
        ];
        self.flags.finish(context, &target, words, instance).await
    }
}
