//! `sutler broker`: a Broker and the Secret with its password, made and removed together.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use sutler_api::{Broker, Duration, Kind, SYSTEM_NAMESPACE, Secret};

use super::{
    broker_address::Address,
    broker_check::{Check, Checker},
    client::{Query, optional, status_code},
    context::Context,
    delete::{self, DeleteFlags, Deletion},
    dry_run::{DryRunOrWait, dry_run_query},
    output::{self, items},
    patch,
    target::Target,
    wait::WaitFlags,
};

/// Marks a Secret that `add` made, and that `add` and `remove` may therefore overwrite and delete.
const MADE_FOR: &str = "sutler/made-for-broker";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a broker, or a server that has a driver, keeping its credentials in a Secret
    Add(Box<Add>),
    /// Check a broker or a driver against the OSB specification, with no server
    Check(Box<Check>),
    /// Fetch a broker's catalog now
    Sync {
        /// The Broker's name
        name: String,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Remove a broker that has no instances, and the Secret that `add` made
    Remove {
        /// The Broker's name
        name: String,
        #[command(flatten)]
        flags: DeleteFlags,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// The Broker's name
    name: String,
    #[command(flatten)]
    address: Address,
    /// The namespaces that may use it, such as 'team-*' [default: all]
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    visible_to: Vec<String>,
    /// Keep a deleted instance's data this long, for `sutler undelete` [default: not at all]
    #[arg(long, value_name = "DURATION")]
    deletion_grace: Option<Duration>,
    /// How often to fetch the catalog [default: 15m]
    #[arg(long, value_name = "DURATION")]
    relist_interval: Option<Duration>,
    /// If the Broker exists, change what these flags give, such as its password
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    flags: DryRunOrWait,
}

impl Command {
    pub async fn run(self, context: &Context, checker: Checker) -> Result<()> {
        match self {
            Self::Check(check) => check.run(context, checker).await,
            Self::Add(add) => add.run(context).await,
            Self::Sync { name, wait } => {
                let target = context.target::<Broker>(&name)?;
                let object =
                    patch::increment(context.client()?, &target, &[], "relistRequests").await?;
                wait.finish(context, &target, "catalog fetch requested", object)
                    .await
            }
            Self::Remove { name, flags } => {
                let mut targets = vec![context.target::<Broker>(&name)?];
                let name = targets[0].key.name.clone();
                let secret = secret_of(&name)?;
                let held = optional(context.client()?.get(&secret.path()).await)?;
                targets.extend(held.filter(|held| is_made_for(held, &name)).map(|_| secret));
                Deletion::new(context, &flags).of(&targets).await
            }
        }
    }
}

fn secret_of(broker: &str) -> Result<Target> {
    Target::new(Secret::INFO, SYSTEM_NAMESPACE, broker)
}

fn is_made_for(secret: &Value, broker: &str) -> bool {
    secret["metadata"]["annotations"][MADE_FOR] == broker
}

impl Add {
    async fn run(self, context: &Context) -> Result<()> {
        let (target, client) = (context.target::<Broker>(&self.name)?, context.client()?);
        let user = self.address.user()?;
        let exists = optional(client.get(&target.path()).await)?.is_some();
        ensure!(
            self.update || !exists,
            "{target} exists; pass --update to change it"
        );
        let values = match exists && self.keeps_login(context, user.as_deref()).await? {
            true => None,
            false => self.address.login.values(user.as_deref())?,
        };
        let spec = self.spec(values.is_some())?;
        let write = async |query: &Query<'_>| {
            if !exists {
                let broker = target.with_spec(spec.clone());
                return client.post(&target.collection(), query, &broker).await;
            }
            let edit = patch::edit(client, &target, query, |object| {
                // The file is the whole block, so what it no longer has must go.
                if self.address.driver_file.is_some() {
                    object["spec"]["driver"].take();
                }
                json_patch::merge(&mut object["spec"], &spec);
                // A new generation, so that `--wait` reports on a fetch with the new password.
                let relists = object["spec"]["relistRequests"]
                    .as_u64()
                    .unwrap_or_default();
                object["spec"]["relistRequests"] = relists.saturating_add(1).into();
                Ok(())
            });
            Ok(edit.await?.after)
        };

        let mut made_secret = false;
        if let Some(values) = &values {
            // A change that is refused must not have replaced a working password.
            if exists {
                write(&dry_run_query(true)).await?;
            }
            made_secret = self.write_secret(context, values).await?;
        }
        let words = match exists {
            true => ["configured", "would be configured"],
            false => ["created", "would be created"],
        };
        let written = write(&self.flags.dry_run.query()).await;
        if made_secret
            && written
                .as_ref()
                .is_err_and(|error| matches!(status_code(error), Some(400..500)))
        {
            let secret = secret_of(&self.name)?;
            if let Err(error) = delete::send_delete(context, &secret, &[]).await {
                output::warn(format!("{secret} is left in {SYSTEM_NAMESPACE}: {error:#}"));
            }
        }
        self.flags.finish(context, &target, words, written?).await?;
        if self.flags.wait.wait {
            let broker = client.get(&target.path()).await?;
            items(&broker["status"]["warnings"])
                .iter()
                .map(output::text)
                .for_each(output::warn);
        }
        Ok(())
    }

    /// Whether no password is given, and the URL's user is the one that the Secret has.
    async fn keeps_login(&self, context: &Context, in_url: Option<&str>) -> Result<bool> {
        let Some(user) = in_url.filter(|_| !self.address.login.has_password_or_user()) else {
            return Ok(false);
        };
        let held = optional(context.client()?.get(&secret_of(&self.name)?.path()).await)?;
        Ok(held.is_some_and(|secret| secret["values"]["username"] == user))
    }

    /// Only the fields that flags gave.
    fn spec(&self, makes_secret: bool) -> Result<Value> {
        let made = makes_secret.then_some(self.name.as_str());
        let mut spec = self
            .address
            .spec(self.address.login.secret.as_deref().or(made))?;
        let given = json!({
            "visibleTo": Some(&self.visible_to).filter(|patterns| !patterns.is_empty()),
            "relistInterval": self.relist_interval,
            "deletionGrace": self.deletion_grace,
        });
        json_patch::merge(&mut spec, &given);
        Ok(spec)
    }

    /// Tells whether it made the Secret.
    async fn write_secret(&self, context: &Context, values: &Value) -> Result<bool> {
        let (secret, client) = (secret_of(&self.name)?, context.client()?);
        let query = self.flags.dry_run.query();
        let edit = patch::edit(client, &secret, &query, |held| {
            if !is_made_for(held, &self.name) {
                bail!(
                    "{secret} in {SYSTEM_NAMESPACE} was not made by this command, so it is left alone; pass --secret {} to use it",
                    self.name
                );
            }
            held["values"] = values.clone();
            Ok(())
        });
        if optional(edit.await)?.is_some() {
            return Ok(false);
        }
        let mut object = secret.blank();
        object["metadata"]["annotations"] = json!({MADE_FOR: self.name});
        object["values"] = values.clone();
        client.post(&secret.collection(), &query, &object).await?;
        Ok(!self.flags.dry_run.is_on())
    }
}
