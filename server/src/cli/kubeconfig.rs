//! `sutler kubeconfig`. kubectl sends no bearer token over plain http, so there the token also goes in the URL.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use url::Position;

use super::{connection::Connection, context::Context, output, target::check_namespace};
use crate::support::document::to_yaml;

#[derive(clap::Args)]
pub struct Kubeconfig {
    /// Write it to this new file, which only you can read
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Kubeconfig {
    pub async fn run(self, context: &Context) -> Result<()> {
        check_namespace(&context.namespace)?;
        let client = context.client()?;
        // kubectl's own words for a wrong address or token are far less clear.
        client
            .get(&format!("{}/whoami", sutler_api::API_PREFIX))
            .await?;
        let config = config(&client.connection, &context.namespace);
        let text = context.format.render(&config, || to_yaml(&config));
        match &self.file {
            Some(file) => write_private(file, &text)
                .with_context(|| format!("cannot write {}", file.display())),
            None => output::print(&text),
        }
    }
}

fn config(connection: &Connection, namespace: &str) -> Value {
    let Connection {
        server,
        token,
        trusted_pem,
    } = connection;
    let address = server[Position::BeforeHost..].trim_end_matches('/');
    let mut cluster = if server.scheme() == "https" {
        json!({"server": format!("https://{address}")})
    } else {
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
        "users": [{"name": "sutler", "user": {"token": token}}],
        "contexts": [{"name": "sutler", "context": {"cluster": "sutler", "user": "sutler", "namespace": namespace}}],
        "current-context": "sutler",
    })
}

/// Never over an existing file, which may hold the user's other clusters.
fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.persist_noclobber(path)
        .map(drop)
        .map_err(|failure| failure.error)
}
