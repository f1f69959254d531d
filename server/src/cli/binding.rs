//! The commands of a binding's life: `bind`, `rotate` and `unbind`.

use std::{convert::Infallible, str::FromStr};

use anyhow::Result;
use serde_json::{Value, json};
use sutler_api::{Duration, SchemaUse, ServiceBinding, ServiceInstance};

use super::{
    client::optional,
    context::Context,
    delete::{DeleteFlags, Deletion},
    dry_run::DryRunOrWait,
    parameters::ParameterFlags,
    patch,
    write::WriteFlags,
};

/// `NAME`, or `NAMESPACE/NAME`.
#[derive(Clone)]
pub struct InstanceName {
    namespace: Option<String>,
    pub name: String,
}

impl FromStr for InstanceName {
    type Err = Infallible;

    fn from_str(word: &str) -> Result<Self, Infallible> {
        // The commands print this in front of an instance's name, so it is no namespace.
        let word = word.strip_prefix("serviceinstance/").unwrap_or(word);
        let (namespace, name) = word.split_once('/').unzip();
        Ok(Self {
            namespace: namespace.map(str::to_owned),
            name: name.unwrap_or(word).to_owned(),
        })
    }
}

impl InstanceName {
    pub fn is_own(&self, context: &Context) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|it| *it == context.namespace)
    }

    /// For `spec.instanceRef`.
    pub fn reference(&self) -> Value {
        json!({"name": self.name, "namespace": self.namespace})
    }

    /// The instance's spec. If it is missing or another namespace's, one that no plan matches, so that no schema applies.
    pub async fn spec(&self, context: &Context) -> Result<Value> {
        let target = context.target::<ServiceInstance>(&self.name)?;
        let instance = match self.is_own(context) {
            true => optional(context.client()?.get(&target.path()).await)?,
            false => None,
        };
        Ok(instance.map_or_else(|| json!({"class": ""}), |mut it| it["spec"].take()))
    }
}

#[derive(clap::Args)]
pub struct Bind {
    /// The instance's name, or NAMESPACE/NAME for one that is shared with this namespace
    instance: InstanceName,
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
    parameters: ParameterFlags,
    #[command(flatten)]
    write: WriteFlags,
}

impl Bind {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target =
            context.target::<ServiceBinding>(self.name.as_ref().unwrap_or(&self.instance.name))?;
        let client = context.client()?;
        let instance_spec = self.instance.spec(context).await?;
        let spec = json!({
            "instanceRef": self.instance.reference(),
            "secretName": self.secret_name,
            "rotationInterval": self.rotation_interval,
            "rotationOverlap": self.rotation_overlap,
            "parameters": self.parameters.values(client, &instance_spec, SchemaUse::Bind).await?,
            "parametersFrom": self.parameters.sources(),
        });
        self.write.create(context, &target, spec, "created").await
    }
}

#[derive(clap::Args)]
pub struct Rotate {
    /// The binding's name
    binding: String,
    /// End the old credentials at once, with no overlap, as after a leak
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    flags: DryRunOrWait,
}

impl Rotate {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceBinding>(&self.binding)?;
        let (client, query) = (context.client()?, self.flags.dry_run.query());
        let (words, object) = if self.now {
            let path = target.subpath("revoke");
            (
                ["revocation requested", "would be revoked"],
                client.post(&path, &query, &json!({})).await?,
            )
        } else {
            (
                ["rotation requested", "would be rotated"],
                patch::increment(client, &target, &query, "rotationRequests").await?,
            )
        };
        self.flags.finish(context, &target, words, object).await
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
