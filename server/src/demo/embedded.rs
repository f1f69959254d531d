//! `sutler serve --demo`: the demo broker inside the server, under `/demo`.

use std::{fs, net::SocketAddr, path::Path};

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;

use super::{broker::DemoBroker, example, routes::reachable};

const PREFIX: &str = "/demo";

pub struct Embedded {
    broker: DemoBroker,
    server_url: String,
}

impl Embedded {
    /// `address` is the server's own. A certificate rarely names loopback, so with `tls` the broker
    /// also gets a plain listener there, and that is what it is registered under.
    pub async fn open(data_dir: &Path, address: SocketAddr, tls: bool) -> anyhow::Result<Self> {
        let (directory, address) = (data_dir.join("demo"), reachable(address));
        let plain = if tls {
            Some(listen_on_loopback(&directory).await?)
        } else {
            None
        };
        let plain_address = plain
            .as_ref()
            .map_or(Ok(address), TcpListener::local_addr)?;
        let demo = Self {
            broker: DemoBroker::open(&directory, &format!("http://{plain_address}{PREFIX}"))?,
            server_url: format!("{}://{address}", if tls { "https" } else { "http" }),
        };
        if let Some(listener) = plain {
            tokio::spawn(axum::serve(listener, demo.router()).into_future());
        }
        Ok(demo)
    }

    /// The routes under `/demo`. They check their own credentials, not the server's tokens.
    pub fn router(&self) -> Router {
        Router::new().nest(PREFIX, self.broker.router())
    }

    /// Once the server answers: registers the broker, provisions and binds an example, and gives
    /// what to print. What an earlier start made is kept.
    pub async fn install(&self, admin_token: &str) -> anyhow::Result<String> {
        example::install(&self.broker, &self.server_url, admin_token).await
    }
}

/// Takes the port of the last start if it is free, since credentials name it.
async fn listen_on_loopback(directory: &Path) -> anyhow::Result<TcpListener> {
    let note = directory.join("port");
    let last = fs::read_to_string(&note)
        .ok()
        .and_then(|port| port.parse::<u16>().ok());
    let listener = match TcpListener::bind(("127.0.0.1", last.unwrap_or(0))).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind("127.0.0.1:0").await?,
    };
    let port = listener.local_addr()?.port().to_string();
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&note, port))
        .with_context(|| format!("cannot write {}", note.display()))?;
    Ok(listener)
}
