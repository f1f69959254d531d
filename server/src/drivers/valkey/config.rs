//! What a Broker says of its Valkey or Redis server: where it is, and the plans.

use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use serde::{Deserialize, Serialize};
use sutler_api::{BrokerSpec, Faults, JsonObject};
use tokio_rustls::TlsConnector;
use url::Url;

use super::{marks::Record, session::Connector};
use crate::{
    drivers::{
        address::{self, WrongField},
        credentials::{Endpoint, admin_login},
        driver::{Config, Result},
        settings::{Plans, SettingsReader},
    },
    support::trust,
};

const DEFAULT_PORT: u16 = 6379;

pub fn validate(spec: &BrokerSpec, faults: &mut Faults) {
    address::check(spec, server_of(spec).err(), faults);
    Plans::of(spec, faults, Settings::read);
}

fn server_of(spec: &BrokerSpec) -> Result<Url, WrongField> {
    let url = address::server_url(spec, "valkey://cache.internal:6379", &[])?;
    if !matches!(url.path(), "" | "/" | "/0") {
        let fault = "must name no database, since the driver chooses one for each instance";
        return Err(WrongField("spec.url", fault.to_owned()));
    }
    if spec.ca_bundle.is_some() && !has_tls(&url) {
        let fault = "would not be used without TLS; begin spec.url with valkeys:// or rediss://";
        return Err(WrongField("spec.caBundle", fault.to_owned()));
    }
    Ok(url)
}

fn has_tls(url: &Url) -> bool {
    matches!(url.scheme(), "valkeys" | "rediss")
}

fn tls_to(
    host: &str,
    ca_bundle: Option<&str>,
) -> Result<(TlsConnector, ServerName<'static>), WrongField> {
    let provider = trust::provider();
    let config = match ca_bundle {
        Some(pem) => trust::config(pem, provider).map_err(|it| WrongField("spec.caBundle", it))?,
        None => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trust::system_authorities());
            (ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions())
                .map_err(|error| WrongField("spec.url", error.to_string()))?
                .with_root_certificates(roots)
                .with_no_client_auth()
        }
    };
    let name = ServerName::try_from(host.to_owned()).map_err(|_| {
        WrongField(
            "spec.url",
            "has a host that no certificate can name".to_owned(),
        )
    })?;
    Ok((Arc::new(config).into(), name))
}

/// How applications connect.
pub struct Address {
    public: Endpoint,
    /// `redis` or `rediss`, which every client knows.
    scheme: &'static str,
}

impl Address {
    /// And how the admin does.
    pub fn of(config: &Config<'_>) -> Result<(Self, Connector)> {
        let mut url = server_of(config.spec)?;
        if url.username().is_empty() {
            // A password alone is this user's. It fails only for a URL with no host.
            let _ = url.set_username("default");
        }
        let (username, password) = admin_login(config, &url)?;
        let host = address::bare_host(&url);
        let tls = has_tls(&url).then(|| tls_to(host, config.spec.ca_bundle.as_deref()));
        let connector = Connector {
            host: host.to_owned(),
            port: url.port().unwrap_or(DEFAULT_PORT),
            tls: tls.transpose()?,
            username,
            password,
        };
        let address = Self {
            public: Endpoint::of(config.spec, &url, DEFAULT_PORT),
            scheme: if has_tls(&url) { "rediss" } else { "redis" },
        };
        Ok((address, connector))
    }

    pub fn credentials(&self, record: &Record, username: &str, password: &str) -> JsonObject {
        let (scheme, authority) = (self.scheme, self.public.authority());
        let database = record.database.unwrap_or(0);
        let uri = format!("{scheme}://{username}:{password}@{authority}/{database}");
        let place = match record.database {
            Some(number) => ("database", number.to_string()),
            None => ("prefix", record.key_prefix()),
        };
        let own = [
            ("username", username.to_owned()),
            ("password", password.to_owned()),
            place,
            ("channel-prefix", record.channel_prefix()),
            ("ssl", (scheme == "rediss").to_string()),
            ("uri", uri),
        ];
        self.public.credentials(super::TYPE.class, own)
    }
}

/// A plan's settings. The server has no limit of memory or connections for one user, only of commands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub scripts: bool,
    /// Whether an instance that is a prefix may `SCAN`, which shows the names of all keys.
    pub shared_scan: bool,
    pub denied_commands: Vec<String>,
}

impl Settings {
    pub fn read(settings: &mut SettingsReader<'_>) -> Self {
        let is_command = |name: &String| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.|".contains(&byte);
            name.starts_with(|it: char| it.is_ascii_alphabetic()) && name.bytes().all(is_plain)
        };
        let scripts = settings.get("scripts", "true or false", |_| true);
        let shared_scan = settings.get("sharedScan", "true or false", |_| true);
        let denied = settings.get(
            "deniedCommands",
            "a list of commands' names, such as [keys, flushdb]",
            |names: &Vec<String>| names.iter().all(is_command),
        );
        let denied = denied.into_iter().flatten();
        Self {
            scripts: scripts.unwrap_or(true),
            shared_scan: shared_scan.unwrap_or(false),
            denied_commands: denied.map(|name| name.to_ascii_lowercase()).collect(),
        }
    }
}
