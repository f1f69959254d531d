//! Which server to call, and with which token.
//!
//! A server leaves its URL and first admin token in its data directory. A token that the user did
//! not hand over goes to that server only, and the URL is believed only if it is on this machine.

use std::{
    env,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use url::{Host, Url};

use super::input;
use crate::support::document::read_file;

const DEFAULT_SERVER: &str = "http://127.0.0.1:8480";
const DEFAULT_DATA_DIR: &str = "./sutler-data";

#[derive(clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct ConnectionFlags {
    /// The server's URL [env: SUTLER_SERVER] [default: the local server]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The token to send [env: SUTLER_TOKEN] [default: the local server's admin token]
    #[arg(long)]
    token: Option<String>,
    /// PEM certificates to trust for the server [env: SUTLER_CA_FILE]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Where to look for the local server [env: SUTLER_DATA_DIR] [default: ./sutler-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub struct Connection {
    pub server: Url,
    pub token: String,
    pub trusted_pem: Option<String>,
}

/// An environment variable. Empty counts as unset.
pub fn env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl ConnectionFlags {
    pub fn resolve(&self) -> Result<Connection> {
        let data_dir = (self.data_dir.clone())
            .or_else(|| env_var("SUTLER_DATA_DIR").map(PathBuf::from))
            .unwrap_or_else(|| DEFAULT_DATA_DIR.into());
        let local = local_server(&data_dir);
        let server = match self.server.clone().or_else(|| env_var("SUTLER_SERVER")) {
            Some(given) => parse_server(&given)?,
            None => local
                .clone()
                .map_or_else(|| parse_server(DEFAULT_SERVER), Ok)?,
        };
        let token = match self.token.clone().or_else(|| env_var("SUTLER_TOKEN")) {
            Some(given) => given,
            None => local_token(&server, local.as_ref(), &data_dir)?,
        };
        let token = input::token(&token)?;
        let ca_file =
            (self.ca_file.clone()).or_else(|| env_var("SUTLER_CA_FILE").map(PathBuf::from));
        let trusted_pem = ca_file
            .map(|file| read_file(&file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()?;
        Ok(Connection {
            server,
            token,
            trusted_pem,
        })
    }
}

fn parse_server(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("the server must be a URL such as {DEFAULT_SERVER}"))?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "the server's URL must not hold a password; give the token in SUTLER_TOKEN"
    );
    ensure!(
        url.query().is_none() && url.fragment().is_none(),
        "the server's URL must end before any ? or #"
    );
    Ok(url)
}

fn local_server(data_dir: &Path) -> Option<Url> {
    let mut url = parse_server(&read_file(&data_dir.join("server.url")).ok()?).ok()?;
    match address(&url)? {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => url.set_ip_host(Ipv4Addr::LOCALHOST.into()).ok()?,
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => url.set_ip_host(Ipv6Addr::LOCALHOST.into()).ok()?,
        _ => {}
    }
    is_this_machine(&url).then_some(url)
}

fn local_token(server: &Url, local: Option<&Url>, data_dir: &Path) -> Result<String> {
    let default = parse_server(DEFAULT_SERVER)?;
    let endpoint = |url: &Url| {
        (
            url.scheme().to_owned(),
            address(url),
            url.port_or_known_default(),
        )
    };
    if endpoint(server) == endpoint(local.unwrap_or(&default)) {
        if let Some(token) = env_var("SUTLER_ADMIN_TOKEN") {
            return Ok(token);
        }
        if local.is_some() {
            let file = data_dir.join("admin.token");
            return read_file(&file).with_context(|| {
                format!(
                    "set SUTLER_TOKEN or pass --token, as {} cannot be read",
                    file.display()
                )
            });
        }
    }
    bail!(
        "no token for {server}: set SUTLER_TOKEN or pass --token. For a server on this machine, \
         --data-dir is enough; {} is not this server's",
        data_dir.display()
    )
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

/// A socket can be bound only to one of the machine's own addresses. Nothing is sent.
pub fn is_this_machine(url: &Url) -> bool {
    address(url)
        .is_some_and(|address| address.is_loopback() || UdpSocket::bind((address, 0)).is_ok())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::properties::{seeded, soup};

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_server_is_an_http_url_without_a_login_and_no_refusal_quotes_one(
            gap in "[ \n\u{a0}]{0,2}",
            scheme in select(vec!["http", "HTTPS", "ws", "é", ""]),
            login in "(hunter2@|[é@]?:hunter2@)?",
            host in select(vec!["localhost", "127.0.0.1", "[::1]"]),
            port in 1..=u16::MAX,
            path in soup(&["@", "me:pass@", "/", "\\", "?", "#", "%", "é"]),
        ) {
            let is_sound = login.is_empty() && matches!(scheme, "http" | "HTTPS") && !path.contains(['?', '#']);
            match parse_server(&format!("{gap}{scheme}://{login}{host}:{port}/{path}{gap}")) {
                Ok(url) => {
                    prop_assert!(is_sound);
                    prop_assert_eq!((url.host_str(), url.port_or_known_default()), (Some(host), Some(port)));
                }
                Err(refusal) => {
                    let words = format!("{refusal:#}");
                    prop_assert!(!is_sound && !words.contains("hunter2"), "{}", words);
                }
            }
        }
    }
}
