//! `sutler login`, `logout` and `use`.

mod flows;
mod saved;
mod tokens;

use anyhow::{Result, bail};
use serde_json::json;
use sutler_api::{API_PREFIX, LoginProviderList, suggestion};

use saved::{Editing, name_of};
pub use saved::{FOLDER_VARIABLE, Saved, folder};
pub use tokens::current;

use super::{
    client::Client,
    connection::Bearer,
    context::Context,
    output::{self, items, text},
    target::check_namespace,
};

#[derive(clap::Args)]
pub struct Login {
    /// The server's URL [default: the one in use]
    #[arg(id = "url", value_name = "SERVER")]
    server: Option<String>,
    /// The IdentityProvider, if the server has several
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Sign in with a code on another device, where this one has no browser
    #[arg(long)]
    device: bool,
    /// The browser comes back to http://127.0.0.1:PORT/callback, which the issuer must allow
    #[arg(long, default_value_t = 8485, conflicts_with = "device")]
    port: u16,
}

impl Login {
    pub async fn run(self, context: &Context) -> Result<()> {
        check_namespace(&context.namespace)?;
        let mut client = anonymous_client(context, self.server.as_deref())?;
        let provider = self.choose_provider(&client).await?;
        let issued = match self.device {
            true => flows::on_device(&client, &provider).await?,
            false => flows::in_browser(&client, &provider, self.port).await?,
        };
        let login = tokens::to_saved(&provider, issued)?;
        client.connection.bearer = Bearer::Token(login.token.clone());
        let identity = client.get(&format!("{API_PREFIX}/whoami")).await?;

        let mut editing = select(context, &client).await?;
        let server = &client.connection.server;
        editing.saved.of_mut(server).login = Some(login);
        editing.save()?;
        let account = text(&identity["account"]);
        context.say(format!("Signed in to {} as {account}.", name_of(server)))?;
        if items(&identity["grants"]).is_empty() {
            output::warn("you have no role yet; ask an admin for a grant");
        }
        if context.connection.given_bearer()?.is_some() {
            output::warn(
                "a token is set by a flag or a variable, and is sent in place of this login",
            );
        }
        context.show_to_scripts(&identity)
    }

    async fn choose_provider(&self, client: &Client) -> Result<String> {
        let list = client.get(&format!("{API_PREFIX}/login")).await?;
        let list: LoginProviderList = serde_json::from_value(list)?;
        let names: Vec<_> = list.items.iter().map(|it| it.name.as_str()).collect();
        match (self.provider.as_deref(), names.as_slice()) {
            (_, []) => bail!(
                "this server has no IdentityProvider with a clientID; ask an admin for one, or for a token"
            ),
            (Some(name), _) if names.contains(&name) => Ok(name.to_owned()),
            (Some(name), _) => {
                let cure = suggestion(name, names.iter().copied()).unwrap_or_default();
                bail!("nobody signs in at {name}; {cure}")
            }
            (None, [only]) => Ok((*only).to_owned()),
            (None, _) => bail!("choose a --provider: {}", names.join(", ")),
        }
    }
}

#[derive(clap::Args)]
pub struct Logout {
    /// The server's URL [default: the one in use]
    #[arg(id = "url", value_name = "SERVER")]
    server: Option<String>,
}

impl Logout {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = anonymous_client(context, self.server.as_deref())?;
        let server = &client.connection.server;
        let mut editing = Editing::begin().await?;
        let Some(login) = editing.saved.of_mut(server).login.take() else {
            return context.say(format!("You were not signed in to {}.", name_of(server)));
        };
        editing.save()?;
        if let Some(token) = login.refresh_token {
            let request = json!({"refreshToken": token});
            if let Err(error) = tokens::post(&client, &login.provider, "logout", &request).await {
                output::warn(format!(
                    "the refresh token is forgotten here, but was not revoked: {error:#}"
                ));
            }
        }
        context.say(format!("Signed out of {}.", name_of(server)))
    }
}

#[derive(clap::Args)]
pub struct Use {
    /// The server's URL. With neither this nor -n, what is in use is shown
    #[arg(id = "url", value_name = "SERVER")]
    server: Option<String>,
}

impl Use {
    pub async fn run(self, context: &Context) -> Result<()> {
        check_namespace(&context.namespace)?;
        let client = anonymous_client(context, self.server.as_deref())?;
        let mut namespace = context.namespace.clone();
        if self.server.is_some() || context.namespace_is_explicit {
            let mut editing = select(context, &client).await?;
            let chosen = &editing.saved.of_mut(&client.connection.server).namespace;
            namespace = chosen.as_deref().unwrap_or("default").to_owned();
            editing.save()?;
        }
        let server = name_of(&client.connection.server);
        context.say(format!("Using {server}, namespace {namespace}."))?;
        context.show_to_scripts(&json!({"server": server, "namespace": namespace}))
    }
}

fn anonymous_client(context: &Context, server: Option<&str>) -> Result<Client> {
    let (flags, saved) = (&context.connection, &context.saved);
    Client::new(flags.connect(flags.server(server, saved)?, Bearer::Nobody, saved)?)
}

/// Makes the client's server the one in use, with the certificates and the namespace that were given.
async fn select(context: &Context, client: &Client) -> Result<Editing> {
    let mut editing = Editing::begin().await?;
    editing.saved.current = Some(name_of(&client.connection.server));
    let server = editing.saved.of_mut(&client.connection.server);
    (server.trusted_pem).clone_from(&client.connection.trusted_pem);
    if context.namespace_is_explicit {
        server.namespace = Some(context.namespace.clone());
    }
    Ok(editing)
}
