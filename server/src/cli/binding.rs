//! The commands of a binding's life: `bind`, `rotate` and `unbind`.

use anyhow::Result;
use serde_json::json;
use sutler_api::{Duration, SchemaUse, ServiceBinding, ServiceInstance};

use super::{
    client::optional,
    context::Context,
    delete::{DeleteFlags, Deletion},
    labels::LabelFlags,
    parameters::ParameterFlags,
    patch,
    wait::WaitFlags,
};

#[derive(clap::Args)]
pub struct Bind {
    /// The instance's name
    instance: String,
    /// The binding's name [default: the instance's]
    #[arg(long)]
    name: Option<String>,
    /// The Secret to keep the credentials in [default: the binding's name]
    #[arg(long, value_name = "NAME")]
    secret_name: Option<String>,
    /// Rotate the credentials this often, such as 720h
    #[arg(long, value_name = "DURATION")]
    rotation_interval: Option<Duration>,
    /// How long old credentials keep working after a rotation [default: 10m]
    #[arg(long, value_name = "DURATION")]
    rotation_overlap: Option<Duration>,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Bind {
    pub async fn run(self, context: &Context) -> Result<()> {
        let instance = context.target::<ServiceInstance>(&self.instance)?;
        let target =
            context.target::<ServiceBinding>(self.name.as_ref().unwrap_or(&self.instance))?;
        let client = context.client()?;
        // A binding may come before its instance. No plan then matches, and no schema applies.
        let instance_spec = optional(client.get(&instance.path()).await)?
            .map_or_else(|| json!({"class": ""}), |mut it| it["spec"].take());
        let spec = json!({
            "instanceRef": {"name": self.instance},
            "secretName": self.secret_name,
            "rotationInterval": self.rotation_interval,
            "rotationOverlap": self.rotation_overlap,
            "parameters": self.parameters.values(client, &instance_spec, SchemaUse::Bind).await?,
            "parametersFrom": self.parameters.sources(),
        });
        let mut object = target.with_spec(spec);
        self.labels.set_on(&mut object)?;
        let created = client.post(&target.collection(), &[], &object).await?;
        self.wait.finish(context, &target, "created", created).await
    }
}

#[derive(clap::Args)]
pub struct Rotate {
    /// The binding's name
    binding: String,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Rotate {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceBinding>(&self.binding)?;
        let object = patch::increment(context.client()?, &target, "rotationRequests").await?;
        self.wait
            .finish(context, &target, "rotation requested", object)
            .await
    }
}

#[derive(clap::Args)]
pub struct Unbind {
    /// The binding's name
    binding: String,
    #[command(flatten)]
    flags: DeleteFlags,
}

impl Unbind {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceBinding>(&self.binding)?;
        Deletion::new(context, &self.flags).of(&[target]).await
    }
}
