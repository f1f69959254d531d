//! `sutler broker`: a Broker and the Secret with its password, made and removed together.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context as _, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sutler_api::{Broker, Duration, Kind, SYSTEM_NAMESPACE, Secret};
use url::Url;

use super::{
    client::{Query, optional, status_code},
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
    /// Register a broker, or a server that has a driver, keeping its credentials in a Secret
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
    /// A broker's address, without /v2; or a server's, such as postgres://sutler@db.internal/postgres
    #[arg(long)]
    url: String,
    #[command(flatten)]
    login: Login,
    /// A driver's class, publicHost, maxInstances and plans, as YAML or JSON
    #[arg(long, value_name = "FILE")]
    driver_file: Option<PathBuf>,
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
    /// For HTTP Basic, or a server's admin [default: the URL's]
    #[arg(long)]
    username: Option<String>,
    /// Other users of this machine can see it here [env: SUTLER_BROKER_PASSWORD]
    #[arg(long, conflicts_with = "password_file")]
    password: Option<String>,
    /// A file that holds the password, or - for standard input
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A file that holds a bearer token, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["username", "password", "password_file"])]
    bearer_token_file: Option<PathBuf>,
    /// Use this Secret in sutler-system, and make none
    #[arg(long, value_name = "NAME", conflicts_with_all = ["username", "password", "password_file", "bearer_token_file"])]
    secret: Option<String>,
}

impl Login {
    /// The values of the Secret to make, if any. `in_url` is the user that the URL names.
    fn values(&self, in_url: Option<&str>) -> Result<Option<Value>> {
        if let Some(file) = &self.bearer_token_file {
            return Ok(Some(json!({"token": input::read_token(file)?})));
        }
        if let Some((flag, url)) = self.username.as_deref().zip(in_url) {
            ensure!(
                flag == url,
                "--url and --username name different users; give only one"
            );
        }
        let Some(username) = self.username.as_deref().or(in_url) else {
            ensure!(
                self.password.is_none() && self.password_file.is_none(),
                "a password needs a user; give --username, or put the user in --url"
            );
            return Ok(None);
        };
        let password = match &self.password_file {
            Some(file) if file.as_os_str() == "-" && stdin().is_terminal() => {
                rpassword::prompt_password(format!("Password for {username}: "))?
            }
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
        let (url, user) = self.url_and_user()?;
        let exists = optional(client.get(&target.path()).await)?.is_some();
        ensure!(
            self.update || !exists,
            "{target} exists; pass --update to change it"
        );
        let values = match exists && self.keeps_login(context, user.as_deref()).await? {
            true => None,
            false => self.login.values(user.as_deref())?,
        };
        let spec = self.spec(&url, values.is_some())?;
        let write = async |query: &Query<'_>| {
            if !exists {
                let broker = target.with_spec(spec.clone());
                return client.post(&target.collection(), query, &broker).await;
            }
            let edit = patch::edit(client, &target, query, |object| {
                // The file is the whole block, so what it no longer has must go.
                if self.driver_file.is_some() {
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
                write(&[("dryRun", "All".to_owned())]).await?;
            }
            made_secret = self.write_secret(context, values).await?;
        }
        let (done, written) = (
            if exists { "configured" } else { "created" },
            write(&[]).await,
        );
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

    /// Whether no password is given, and the URL's user is the one that the Secret has.
    async fn keeps_login(&self, context: &Context, in_url: Option<&str>) -> Result<bool> {
        let Login {
            username,
            password,
            password_file,
            ..
        } = &self.login;
        let is_given = username.is_some()
            || password.is_some()
            || password_file.is_some()
            || env_var("SUTLER_BROKER_PASSWORD").is_some();
        let Some(user) = in_url.filter(|_| !is_given) else {
            return Ok(false);
        };
        let held = optional(context.client()?.get(&secret_of(&self.name)?.path()).await)?;
        Ok(held.is_some_and(|secret| secret["values"]["username"] == user))
    }

    /// The URL without its user, which goes in the Secret if this command makes one.
    fn url_and_user(&self) -> Result<(String, Option<String>)> {
        let as_given = (self.url.clone(), None);
        let Ok(mut url) = Url::parse(&self.url) else {
            return Ok(as_given);
        };
        ensure!(
            url.password().is_none(),
            "--url must hold no password; take it out, and give it with --password-file"
        );
        let user = percent_decode_str(url.username())
            .decode_utf8_lossy()
            .into_owned();
        let has_other_login = self.login.secret.is_some() || self.login.bearer_token_file.is_some();
        if user.is_empty() || has_other_login || url.set_username("").is_err() {
            return Ok(as_given);
        }
        Ok((url.into(), Some(user)))
    }

    /// Only the fields that flags gave.
    fn spec(&self, url: &str, makes_secret: bool) -> Result<Value> {
        let secret = self
            .login
            .secret
            .as_ref()
            .or(makes_secret.then_some(&self.name));
        let mut spec = json!({});
        let given = json!({
            "url": url,
            "driver": self.driver_file.as_deref().map(input::read_document).transpose()?,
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
