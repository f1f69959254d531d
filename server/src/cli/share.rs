//! `sutler share` and `sutler unshare`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sutler_api::{JsonObject, SchemaUse, ServiceInstance, ServiceInstanceSpec};

use super::{
    context::Context,
    dry_run::DryRunFlag,
    output::{self, items},
    parameters::ParameterFlags,
    patch,
    target::Target,
};

#[derive(clap::Args)]
pub struct Parties {
    /// The instance's name
    instance: String,
    /// Namespaces, or patterns such as 'bi-*'
    #[arg(required = true, value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

#[derive(clap::Args)]
pub struct Share {
    #[command(flatten)]
    parties: Parties,
    #[command(flatten)]
    forced: ParameterFlags,
}

impl Share {
    pub async fn run(self, context: &Context) -> Result<()> {
        ensure!(
            self.forced.sources().is_empty(),
            "the other namespaces see a share's parameters, so they cannot come from a Secret"
        );
        let (target, client) = (
            context.target::<ServiceInstance>(&self.parties.instance)?,
            context.client()?,
        );
        let spec = client.get(&target.path()).await?["spec"].take();
        let forced = self.forced.values(client, &spec, SchemaUse::Bind).await?;
        let instance = self.parties.edit(context, &target, Some(&forced)).await?;
        let namespaces = self.parties.namespaces.join(", ");
        let is = self.parties.dry_run.choose("is", "would be");
        context.say(format!("{target} {is} shared with {namespaces}"))?;
        context.show_to_scripts(&instance)
    }
}

impl Parties {
    pub async fn unshare(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceInstance>(&self.instance)?;
        let instance = self.edit(context, &target, None).await?;
        let spec: ServiceInstanceSpec = serde_json::from_value(instance["spec"].clone())?;
        let is = self.dry_run.choose("is", "would be");
        for namespace in &self.namespaces {
            match spec.share_for(namespace) {
                None => context.say(format!("{target} {is} no longer shared with {namespace}"))?,
                Some(share) => output::warn(format!(
                    "{target} {is} still shared with {namespace}, by one of {}",
                    share.namespaces.join(", ")
                )),
            }
        }
        context.show_to_scripts(&instance)
    }

    /// Takes the namespaces out of the shares that list them. With `forced`, gives them one of their own.
    async fn edit(
        &self,
        context: &Context,
        target: &Target,
        forced: Option<&JsonObject>,
    ) -> Result<Value> {
        let query = self.dry_run.query();
        let edit = patch::edit(context.client()?, target, &query, |object| {
            let mut shares = items(&object["spec"]["sharedWith"]).to_vec();
            for namespace in &self.namespaces {
                let mut was_listed = false;
                for listed in shares
                    .iter_mut()
                    .filter_map(|it| it["namespaces"].as_array_mut())
                {
                    was_listed |= listed.iter().any(|it| it == namespace);
                    listed.retain(|it| it != namespace);
                }
                ensure!(
                    was_listed || forced.is_some(),
                    "no share of {target} lists {namespace:?}; `sutler describe` shows them"
                );
            }
            shares.retain(|share| !items(&share["namespaces"]).is_empty());
            if let Some(forced) = forced {
                // The first that matches applies, so a pattern goes last, where it overrides no other share.
                let is_pattern = |it: &&String| it.contains('*');
                let (patterns, names): (Vec<_>, Vec<_>) =
                    self.namespaces.iter().partition(is_pattern);
                let share = |listed: Vec<_>| {
                    (!listed.is_empty())
                        .then(|| json!({"namespaces": listed, "parameters": forced}))
                };
                shares = share(names)
                    .into_iter()
                    .chain(shares)
                    .chain(share(patterns))
                    .collect();
            }
            object["spec"]["sharedWith"] = shares.into();
            Ok(())
        });
        Ok(edit.await?.after)
    }
}
