//! `sutler healthcheck`: the probe of a container that has no curl and no shell.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use reqwest::Client;

use super::flags::address;

const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Healthcheck {
    /// The server's data directory, where it leaves its address
    #[arg(long, env = "SUTLER_DATA_DIR", default_value = "./sutler-data")]
    data_dir: PathBuf,
    /// The address to try if the directory names none, as with the demo broker
    #[arg(long, env = "SUTLER_LISTEN", default_value = "127.0.0.1:8480", value_parser = address)]
    listen: SocketAddr,
}

impl Healthcheck {
    pub async fn run(mut self) -> Result<()> {
        // No token is sent, and a certificate rarely names loopback.
        let client = Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .timeout(TIMEOUT)
            .build()?;
        let ask = |url: &str| client.get(format!("{}/readyz", url.trim())).send();
        if self.listen.ip().is_unspecified() {
            self.listen.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let reply = match fs::read_to_string(self.data_dir.join("server.url")) {
            Ok(url) => ask(&url).await,
            Err(_) => match ask(&format!("http://{}", self.listen)).await {
                Err(_) => ask(&format!("https://{}", self.listen)).await,
                reply => reply,
            },
        };
        let reply = reply.context("the server does not answer")?;
        let (status, text) = (reply.status(), reply.text().await?);
        ensure!(
            status.is_success(),
            "the server is not ready: {status} {text}"
        );
        print!("{text}");
        Ok(())
    }
}
