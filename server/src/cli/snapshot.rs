//! `sutler snapshot` and `sutler download`, and the flags that give a new instance its data.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use sutler_api::{ServiceInstance, Snapshot, Timestamp, names::MAX_NAME_LENGTH};

use super::{
    client::status_code, context::Context, dry_run::DryRunOrWait, labels::LabelFlags, output::text,
    saved_file::SavedFile, target::Target,
};

/// Room for `-20260131-235959` and a count.
const SUFFIX_LENGTH: usize = 20;
const MOST_IN_ONE_SECOND: usize = 100;

#[derive(clap::Args)]
pub struct TakeSnapshot {
    /// An instance of the postgresql or mysql driver
    instance: String,
    /// The Snapshot's name [default: the instance's, with the time in UTC]
    #[arg(long)]
    name: Option<String>,
    /// Prove that it can be restored, by loading it into a scratch database
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    flags: DryRunOrWait,
}

impl TakeSnapshot {
    pub async fn run(self, context: &Context) -> Result<()> {
        let instance = context.target::<ServiceInstance>(&self.instance)?.key.name;
        let stem = &instance[..instance.len().min(MAX_NAME_LENGTH - SUFFIX_LENGTH)];
        let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let dated = format!("{}-{time}", stem.trim_end_matches(['.', '-']));
        let (mut name, mut count) = (self.name.clone().unwrap_or(dated.clone()), 1);
        loop {
            let target = context.target::<Snapshot>(&name)?;
            let spec = json!({"instanceRef": {"name": instance}, "verify": self.verify});
            let mut object = target.with_spec(spec);
            self.labels.set_on(&mut object)?;
            let (client, query) = (context.client()?, self.flags.dry_run.query());
            match client.post(&target.collection(), &query, &object).await {
                Err(error)
                    if status_code(&error) == Some(409)
                        && self.name.is_none()
                        && count < MOST_IN_ONE_SECOND =>
                {
                    count += 1;
                    name = format!("{dated}-{count}");
                }
                created => {
                    let words = ["created", "would be created"];
                    return self.flags.finish(context, &target, words, created?).await;
                }
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Download {
    /// The Snapshot's name
    snapshot: String,
    /// Where to save its dump. Only you can read it; a file of that name is replaced
    file: PathBuf,
}

impl Download {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (
            context.target::<Snapshot>(&self.snapshot)?,
            context.client()?,
        );
        let path = format!("{}/download", target.path());
        let mut file = SavedFile::begin(&self.file, &path)?;
        let response = client.send(client.request(Method::GET, &path)).await?;
        let bytes = file.receive(response).await?;
        file.finish()?;
        let name = self.file.display().to_string();
        context.say(format!("Saved {bytes} bytes of {target} as {name}"))?;
        context.show_to_scripts(&json!({"file": name, "bytes": bytes}))
    }
}

#[derive(clap::Args)]
pub struct SourceFlags {
    /// Start with the data of this Snapshot
    #[arg(long, value_name = "SNAPSHOT", conflicts_with_all = ["from_instance", "external_id"])]
    from_snapshot: Option<String>,
    /// Start with a copy of this instance's data
    #[arg(long, value_name = "INSTANCE", conflicts_with = "external_id")]
    from_instance: Option<String>,
}

impl SourceFlags {
    /// Sets the source. Unless another class is given, its class and plan are the defaults.
    pub async fn set_on(&self, context: &Context, spec: &mut Value) -> Result<()> {
        let (field, source) = match (&self.from_snapshot, &self.from_instance) {
            (Some(name), _) => ("snapshot", context.target::<Snapshot>(name)?),
            (_, Some(name)) => ("instance", context.target::<ServiceInstance>(name)?),
            (None, None) => return Ok(()),
        };
        spec["source"] = json!({field: source.key.name});
        if spec["class"].is_string() && spec["plan"].is_string() {
            return Ok(());
        }
        let origin = class_and_plan(context, &source).await?;
        if spec["class"].is_null() || spec["class"] == origin["class"] {
            spec["class"] = origin["class"].clone();
            if spec["plan"].is_null() {
                spec["plan"] = origin["plan"].clone();
            }
        }
        Ok(())
    }
}

/// The part of an instance or a Snapshot that has the fields `class` and `plan`.
async fn class_and_plan(context: &Context, source: &Target) -> Result<Value> {
    let client = context.client()?;
    let mut object = client.get(&source.path()).await?;
    if source.is::<Snapshot>() {
        if !text(&object["status"]["class"]).is_empty() {
            return Ok(object["status"].take());
        }
        // The server has not looked at a new Snapshot yet, so its instance must tell.
        let name = text(&object["spec"]["instanceRef"]["name"]);
        object = client
            .get(&context.target::<ServiceInstance>(&name)?.path())
            .await?;
    }
    Ok(object["spec"].take())
}
