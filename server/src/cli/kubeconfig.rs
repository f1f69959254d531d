//! `sutler kubeconfig`. kubectl sends no bearer token over plain http, so there the token also goes in the URL.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sutler_api::API_PREFIX;
use url::Position;

use super::{
    client::Client,
    connection::{Bearer, Connection, read_token},
    context::Context,
    login, output,
    target::check_namespace,
};
use crate::support::{document::to_yaml, private_file};

const EXEC_API: &str = "client.authentication.k8s.io/v1";

#[derive(clap::Args)]
pub struct Kubeconfig {
    /// Write it to this new file, which only you can read
    #[arg(long)]
    file: Option<PathBuf>,
    /// Print only a fresh token from `sutler login`, as kubectl's exec plugin
    #[arg(long, conflicts_with = "file")]
    credential: bool,
}

impl Kubeconfig {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.credential {
            return print_credential(context).await;
        }
        check_namespace(&context.namespace)?;
        let client = context.client()?;
        // kubectl's own words for a wrong address or token are far less clear.
        client.get(&format!("{API_PREFIX}/whoami")).await?;
        let config = config(&client.connection, &user(client).await?, &context.namespace);
        let text = context.format.render(&config, || to_yaml(&config));
        match &self.file {
            Some(file) => private_file::create(file, &text)
                .with_context(|| format!("cannot write {}", file.display())),
            None => output::print(&text),
        }
    }
}

async fn print_credential(context: &Context) -> Result<()> {
    let (flags, saved) = (&context.connection, &context.saved);
    let client = Client::new(flags.connect(flags.server(None, saved)?, Bearer::Login, saved)?)?;
    // This replaces a token that the server no longer takes.
    client.get(&format!("{API_PREFIX}/whoami")).await?;
    let login = login::current(&client, None).await?;
    let status = json!({"token": login.token, "expirationTimestamp": login.expires_at});
    let credential = json!({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status});
    output::print(&format!("{credential}\n"))
}

async fn user(client: &Client) -> Result<Value> {
    let Connection { server, bearer, .. } = &client.connection;
    let is_https = server.scheme() == "https";
    match bearer {
        Bearer::Token(token) => return Ok(json!({"token": token})),
        Bearer::File(file) if is_https => {
            return Ok(json!({"tokenFile": std::path::absolute(file)?}));
        }
        Bearer::File(file) => return Ok(json!({"token": read_token(file)?})),
        Bearer::Login | Bearer::Nobody => {}
    }
    if !is_https {
        let login = login::current(client, None).await?;
        output::warn(format!(
            "kubectl runs no exec plugin over plain http, so this file works only until {}",
            login.expires_at
        ));
        return Ok(json!({"token": login.token}));
    }
    Ok(json!({"exec": {
        "apiVersion": EXEC_API,
        "command": std::env::current_exe()?,
        "args": ["kubeconfig", "--credential", "--server", server.as_str()],
        "env": [{"name": login::FOLDER_VARIABLE, "value": std::path::absolute(login::folder()?)?}],
        "interactiveMode": "Never",
    }}))
}

fn config(connection: &Connection, user: &Value, namespace: &str) -> Value {
    let Connection {
        server,
        trusted_pem,
        ..
    } = connection;
    let address = server[Position::BeforeHost..].trim_end_matches('/');
    let mut cluster = if server.scheme() == "https" {
        json!({"server": format!("https://{address}")})
    } else {
        let token = user["token"].as_str().unwrap_or_default();
        let password = utf8_percent_encode(token, NON_ALPHANUMERIC);
        json!({"server": format!("http://sutler:{password}@{address}")})
    };
    if let Some(pem) = trusted_pem {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(pem).into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sutler", "cluster": cluster}],
        "users": [{"name": "sutler", "user": user}],
        "contexts": [{"name": "sutler", "context": {"cluster": "sutler", "user": "sutler", "namespace": namespace}}],
        "current-context": "sutler",
    })
}
