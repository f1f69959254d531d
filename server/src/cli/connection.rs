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

use super::{input, login::Saved};
use crate::support::document::read_file;

const DEFAULT_SERVER: &str = "http://127.0.0.1:8480";
const DEFAULT_DATA_DIR: &str = "./sutler-data";

#[derive(clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct ConnectionFlags {
    /// The server's URL [env: SUTLER_SERVER] [default: that of `sutler use`, or the local server]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The token to send [env: SUTLER_TOKEN] [default: that of `sutler login`, or the local server's admin token]
    #[arg(long)]
    token: Option<String>,
    /// A file with the token, which is read again for each request [env: SUTLER_TOKEN_FILE]
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust for the server [env: SUTLER_CA_FILE]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Where to look for the local server [env: SUTLER_DATA_DIR] [default: ./sutler-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Connection {
    pub server: Url,
    pub bearer: Bearer,
    pub trusted_pem: Option<String>,
}

#[derive(Clone)]
pub enum Bearer {
    Nobody,
    Token(String),
    /// Something else keeps it fresh, as Kubernetes does for a service account.
    File(PathBuf),
    /// The one that `sutler login` saved, which is refreshed when it runs out.
    Login,
}

/// An environment variable. Empty counts as unset.
pub fn env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl ConnectionFlags {
    pub fn resolve(&self, saved: &Saved) -> Result<Connection> {
        let server = self.server(None, saved)?;
        let is_signed_in = saved.of(&server).is_some_and(|it| it.login.is_some());
        let bearer = match self.given_bearer()? {
            Some(given) => given,
            None if is_signed_in && !self.names_local(&server) => Bearer::Login,
            None => {
                let data_dir = self.data_dir();
                let token = local_token(&server, local_server(&data_dir).as_ref(), &data_dir)?;
                Bearer::Token(input::token(&token)?)
            }
        };
        self.connect(server, bearer, saved)
    }

    /// `argument` is a command's own way to name it.
    pub fn server(&self, argument: Option<&str>, saved: &Saved) -> Result<Url> {
        let given = (argument.map(str::to_owned))
            .or_else(|| self.server.clone())
            .or_else(|| env_var("SUTLER_SERVER"))
            .or_else(|| (saved.current.clone()).filter(|_| self.given_data_dir().is_none()));
        match given {
            Some(given) => parse_server(&given),
            None => local_server(&self.data_dir()).map_or_else(|| parse_server(DEFAULT_SERVER), Ok),
        }
    }

    pub fn connect(&self, server: Url, bearer: Bearer, saved: &Saved) -> Result<Connection> {
        let ca_file =
            (self.ca_file.clone()).or_else(|| env_var("SUTLER_CA_FILE").map(PathBuf::from));
        let trusted_pem = ca_file
            .map(|file| read_file(&file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()?;
        Ok(Connection {
            trusted_pem: trusted_pem.or_else(|| saved.of(&server)?.trusted_pem.clone()),
            server,
            bearer,
        })
    }

    /// A flag counts before either variable.
    pub fn given_bearer(&self) -> Result<Option<Bearer>> {
        let from_variable = || env_var("SUTLER_TOKEN").filter(|_| self.token_file.is_none());
        if let Some(token) = self.token.clone().or_else(from_variable) {
            return Ok(Some(Bearer::Token(input::token(&token)?)));
        }
        let file =
            (self.token_file.clone()).or_else(|| env_var("SUTLER_TOKEN_FILE").map(PathBuf::from));
        Ok(file.map(Bearer::File))
    }

    fn given_data_dir(&self) -> Option<PathBuf> {
        (self.data_dir.clone()).or_else(|| env_var("SUTLER_DATA_DIR").map(PathBuf::from))
    }

    fn data_dir(&self) -> PathBuf {
        self.given_data_dir()
            .unwrap_or_else(|| DEFAULT_DATA_DIR.into())
    }

    /// Whether the user pointed at this server's data directory, and so at its admin token.
    fn names_local(&self, server: &Url) -> bool {
        (self.given_data_dir()).is_some_and(|it| local_server(&it).as_ref() == Some(server))
    }
}

pub fn read_token(file: &Path) -> Result<String> {
    let text = read_file(file).with_context(|| format!("cannot read {}", file.display()))?;
    input::token(&text)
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
        "no token for {server}: run `sutler login`, set SUTLER_TOKEN or pass --token. For a server on this machine, \
         give its --data-dir instead, since {} is not this server's",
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
