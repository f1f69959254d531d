//! `sutler broker`: a Broker and the Secret with its password, made and removed together.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};
use sutler_api::{Broker, Duration, Kind, SYSTEM_NAMESPACE, Secret};

use super::{
    client::{optional, status_code},
    connection::env_var,
    context::Context,
    delete::{self, DeleteFlags, Deletion},
    input,
    output::{self, items},
    patch,
    target::Target,
    wait::WaitFlags,
};

/// Marks a Secret that `add` made, and that `add` and `remove` may therefore overwrite and delete.
const MADE_FOR: &str = "sutler/made-for-broker";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a broker, keeping its credentials in a Secret
    Add(Box<Add>),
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
    /// The broker's address, without /v2
    #[arg(long)]
    url: String,
    #[command(flatten)]
    login: Login,
    /// PEM certificates to trust for the broker
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// The namespaces that may use it, such as 'team-*' [default: all]
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    visible_to: Vec<String>,
    /// The value of X-Broker-API-Version [default: 2.17]
    #[arg(long, value_name = "VERSION")]
    osb_version: Option<String>,
    /// How often to fetch the catalog [default: 15m]
    #[arg(long, value_name = "DURATION")]
    relist_interval: Option<Duration>,
    /// If the Broker exists, change what these flags give, such as its password
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    wait: WaitFlags,
}

#[derive(clap::Args)]
struct Login {
    /// For HTTP Basic
    #[arg(long)]
    username: Option<String>,
    /// Other users of this machine can see it here [env: SUTLER_BROKER_PASSWORD]
    #[arg(long, requires = "username", conflicts_with = "password_file")]
    password: Option<String>,
    /// A file that holds the password, or - for standard input
    #[arg(long, value_name = "FILE", requires = "username")]
    password_file: Option<PathBuf>,
    /// A file that holds a bearer token, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "username")]
    bearer_token_file: Option<PathBuf>,
    /// Use this Secret in sutler-system, and make none
    #[arg(long, value_name = "NAME", conflicts_with_all = ["username", "bearer_token_file"])]
    secret: Option<String>,
}

impl Login {
    /// The values of the Secret to make, if any.
    fn values(&self) -> Result<Option<Value>> {
        if let Some(file) = &self.bearer_token_file {
            return Ok(Some(json!({"token": input::read_token(file)?})));
        }
        let Some(username) = &self.username else {
            return Ok(None);
        };
        let password = match &self.password_file {
            Some(file) => input::read_password(file)?,
            None => (self.password.clone())
                .or_else(|| env_var("SUTLER_BROKER_PASSWORD"))
                .context(
                    "give the password with --password-file, SUTLER_BROKER_PASSWORD or --password",
                )?,
        };
        Ok(Some(json!({"username": username, "password": password})))
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context).await,
            Self::Sync { name, wait } => {
                let target = context.target::<Broker>(&name)?;
                let object = patch::increment(context.client()?, &target, "relistRequests").await?;
                wait.finish(context, &target, "catalog fetch requested", object)
                    .await
            }
            Self::Remove { name, flags } => {
                let mut targets = vec![context.target::<Broker>(&name)?];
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
        let values = self.login.values()?;
        let spec = self.spec(values.is_some())?;
        let exists = optional(client.get(&target.path()).await)?.is_some();
        ensure!(
            self.update || !exists,
            "{target} exists; pass --update to change it"
        );

        let made_secret = match &values {
            Some(values) => self.write_secret(context, values).await?,
            None => false,
        };
        let (done, written) = if exists {
            let edit = patch::edit(client, &target, &[], |object| {
                json_patch::merge(&mut object["spec"], &spec);
                // A new generation, so that `--wait` reports on a fetch with the new password.
                let relists = object["spec"]["relistRequests"]
                    .as_u64()
                    .unwrap_or_default();
                object["spec"]["relistRequests"] = relists.saturating_add(1).into();
                Ok(())
            });
            ("configured", edit.await.map(|edited| edited.after))
        } else {
            (
                "created",
                client
                    .post(&target.collection(), &[], &target.with_spec(spec))
                    .await,
            )
        };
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
        self.wait.finish(context, &target, done, written?).await?;
        if self.wait.wait {
            let broker = client.get(&target.path()).await?;
            items(&broker["status"]["warnings"])
                .iter()
                .map(output::text)
                .for_each(output::warn);
        }
        Ok(())
    }

    /// Only the fields that flags gave.
    fn spec(&self, makes_secret: bool) -> Result<Value> {
        let secret = self
            .login
            .secret
            .as_ref()
            .or(makes_secret.then_some(&self.name));
        let mut spec = json!({});
        let given = json!({
            "url": self.url,
            "auth": secret.map(|name| json!({"secretRef": {"name": name}})),
            "caBundle": self.ca_bundle.as_deref().map(input::read_text).transpose()?,
            "visibleTo": Some(&self.visible_to).filter(|patterns| !patterns.is_empty()),
            "osbVersion": self.osb_version,
            "relistInterval": self.relist_interval,
        });
        json_patch::merge(&mut spec, &given);
        Ok(spec)
    }

    /// Tells whether the Secret is new.
    async fn write_secret(&self, context: &Context, values: &Value) -> Result<bool> {
        let (secret, client) = (secret_of(&self.name)?, context.client()?);
        let edit = patch::edit(client, &secret, &[], |held| {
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
        client.post(&secret.collection(), &[], &object).await?;
        Ok(true)
    }
}
