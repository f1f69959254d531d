//! The commands of an instance's life: `provision`, `update`, `retry` and `deprovision`.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use sutler_api::{
    SchemaUse, ServiceBinding, ServiceInstance, Snapshot, names::ALLOW_DESTROY_ANNOTATION,
};

use super::{
    context::Context,
    delete::{DeleteFlags, Deletion},
    dry_run::DryRunOrWait,
    follow::ObjectState,
    output::items,
    parameters::{self, ParameterFlags},
    patch::{self, Edited},
    snapshot::SourceFlags,
    target::Target,
    write::WriteFlags,
};

#[derive(clap::Args)]
pub struct Provision {
    /// The instance's name
    name: String,
    /// The service's name in the marketplace [default: that of the source, with its plan]
    #[arg(long, required_unless_present_any = ["from_snapshot", "from_instance"])]
    class: Option<String>,
    /// Optional if the class has one plan
    #[arg(long)]
    plan: Option<String>,
    /// Needed only if two brokers offer the class, and one is not a driver
    #[arg(long)]
    broker: Option<String>,
    /// Admins: adopt the instance that the broker has under this id
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    write: WriteFlags,
}

impl Provision {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (
            context.target::<ServiceInstance>(&self.name)?,
            context.client()?,
        );
        let mut spec = json!({
            "class": self.class,
            "plan": self.plan,
            "broker": self.broker,
            "externalID": self.external_id,
            "parametersFrom": self.parameters.sources(),
        });
        self.source.set_on(context, &mut spec).await?;
        spec["parameters"] = self
            .parameters
            .values(client, &spec, SchemaUse::Provision)
            .await?
            .into();
        self.write.create(context, &target, spec, "created").await
    }
}

#[derive(clap::Args)]
pub struct Update {
    /// The instance's name
    name: String,
    /// Move to this plan
    #[arg(long)]
    plan: Option<String>,
    /// Upgrade to the plan's version
    #[arg(long, value_name = "VERSION")]
    maintenance_version: Option<String>,
    /// Stop sending a parameter; the broker keeps its last value
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Let the update of this generation destroy or replace a module's resources
    #[arg(long, value_name = "GENERATION")]
    allow_destroy: Option<u64>,
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    write: WriteFlags,
}

impl Update {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (
            context.target::<ServiceInstance>(&self.name)?,
            context.client()?,
        );
        let mut spec = client.get(&target.path()).await?["spec"].take();
        self.set_plan_and_version(&mut spec);
        let values = self
            .parameters
            .values(client, &spec, SchemaUse::Update)
            .await?;
        let sources = self.parameters.sources();
        ensure!(
            self.plan.is_some()
                || self.maintenance_version.is_some()
                || self.allow_destroy.is_some()
                || !self.unset.is_empty()
                || self.write.change_something()
                || !values.is_empty()
                || !sources.is_empty(),
            "give a --plan, --param, --label, --ttl or --maintenance-version to change; `sutler retry` sends the same spec again"
        );
        let change = |object: &mut Value| {
            if let Some(generation) = self.allow_destroy {
                object["metadata"]["annotations"][ALLOW_DESTROY_ANNOTATION] =
                    generation.to_string().into();
            }
            let spec = &mut object["spec"];
            self.set_plan_and_version(spec);
            parameters::change(&target, spec, &self.unset, &values)?;
            let held = items(&spec["parametersFrom"]);
            let added = sources.iter().filter(|source| !held.contains(source));
            spec["parametersFrom"] = held.iter().chain(added).cloned().collect();
            Ok(())
        };
        let done = |edited: &Edited| {
            String::from(
                match (
                    edited.differs_at("/spec"),
                    edited.differs_at("/metadata/labels"),
                ) {
                    (true, _) => "update requested",
                    _ if self.allow_destroy.is_some() => "allowed to destroy",
                    (false, true) => "labelled",
                    (false, false) => "unchanged",
                },
            )
        };
        self.write.edit(context, &target, change, done).await
    }

    fn set_plan_and_version(&self, spec: &mut Value) {
        for (field, value) in [
            ("plan", &self.plan),
            ("maintenanceVersion", &self.maintenance_version),
        ] {
            if let Some(value) = value {
                spec[field] = json!(value);
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Retry {
    /// An instance's name, or KIND NAME or KIND/NAME for a binding or a Snapshot
    #[arg(required = true, num_args = 1..=2, value_name = "OBJECT")]
    object: Vec<String>,
    #[command(flatten)]
    flags: DryRunOrWait,
}

impl Retry {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = Target::parse_one(&self.object, &context.namespace)?;
        let client = context.client()?;
        let counter = if target.is::<ServiceInstance>() {
            "updateRequests"
        } else if target.is::<ServiceBinding>() {
            // The same counter rotates a healthy binding, which nobody asking to retry expects.
            let is_stalled = ObjectState::of(&client.get(&target.path()).await?).is_stalled();
            ensure!(
                is_stalled,
                "{target} is not stalled; `sutler rotate` replaces its credentials"
            );
            "rotationRequests"
        } else if target.is::<Snapshot>() {
            "retryRequests"
        } else {
            bail!(
                "retry takes an instance, a binding or a Snapshot; for other kinds there are `sutler broker sync`, `sutler plan trigger`, `sutler schedule trigger` and `sutler rollout resume`"
            );
        };
        let object =
            patch::increment(client, &target, &self.flags.dry_run.query(), counter).await?;
        let words = ["retry requested", "would be retried"];
        self.flags.finish(context, &target, words, object).await
    }
}

#[derive(clap::Args)]
pub struct Deprovision {
    /// The instance's name
    name: String,
    /// Delete its bindings first
    #[arg(long)]
    cascade: bool,
    #[command(flatten)]
    flags: DeleteFlags,
}

impl Deprovision {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceInstance>(&self.name)?;
        Deletion::new(context, &self.flags)
            .with("cascade", self.cascade)
            .of(&[target])
            .await
    }
}
