//! `--ttl`, and `sutler expire`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sutler_api::{Duration, ServiceBinding, ServiceInstance, Stack, Timestamp};

use super::{context::Context, dry_run::DryRunFlag, output::text, patch, target::Target};
use crate::support::clock;

#[derive(clap::Args)]
pub struct TtlFlag {
    /// Have the server delete it this long from now, such as 72h
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    ttl: Option<Duration>,
}

impl TtlFlag {
    pub fn is_given(&self) -> bool {
        self.ttl.is_some()
    }

    pub fn set_on(&self, object: &mut Value) {
        if let Some(ttl) = &self.ttl {
            object["spec"]["expiresAt"] = time_after(ttl);
        }
    }
}

pub fn some_time(text: &str) -> Result<Duration, String> {
    Some(text.parse::<Duration>()?)
        .filter(|it| !it.get().is_zero())
        .ok_or_else(|| "must be longer than zero".to_owned())
}

/// Rounded up to a whole second.
pub fn time_after(ttl: &Duration) -> Value {
    let rounding = std::time::Duration::from_nanos(999_999_999);
    json!(format!(
        "{:.0}",
        clock::after(Timestamp::now(), ttl.get() + rounding)
    ))
}

pub fn can_expire(target: &Target) -> bool {
    target.is::<ServiceInstance>() || target.is::<ServiceBinding>() || target.is::<Stack>()
}

#[derive(clap::Args)]
pub struct Expire {
    /// An instance's name, KIND NAME..., or KIND/NAME...
    #[arg(required = true, value_name = "OBJECT")]
    objects: Vec<String>,
    #[command(flatten)]
    ttl: TtlFlag,
    /// Remove the expiry
    #[arg(long, conflicts_with = "ttl", required_unless_present = "ttl")]
    never: bool,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

impl Expire {
    pub async fn run(self, context: &Context) -> Result<()> {
        let targets = Target::parse_all_or_instance(&self.objects, &context.namespace)?;
        ensure!(
            targets.iter().all(can_expire),
            "only instances, bindings and Stacks expire"
        );
        let (mut objects, query) = (Vec::new(), self.dry_run.query());
        for target in &targets {
            let edit = patch::edit(context.client()?, target, &query, |object| {
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.remove("expiresAt");
                }
                self.ttl.set_on(object);
                Ok(())
            });
            let object = edit.await?.after;
            let time = text(&object["spec"]["expiresAt"]);
            context.say(match self.never {
                true => format!(
                    "{target} {} not expire",
                    self.dry_run.choose("does", "would")
                ),
                false => format!(
                    "{target} {} at {time}",
                    self.dry_run.choose("expires", "would expire")
                ),
            })?;
            objects.push(object);
        }
        context.show_to_scripts(&json!({"items": objects}))
    }
}
