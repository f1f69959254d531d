//! What each of libpq's parameters means here. One that cannot be honoured is refused by name.

use std::{net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_postgres::{
    Config,
    config::{ChannelBinding, SslNegotiation, TargetSessionAttrs},
};

use super::{
    InvalidSetting,
    certificates::Roots,
    connect::Endpoint,
    invalid,
    tls::{SslMode, Tls},
    url::Parameters,
};

const DEFAULT_PORT: u16 = 5432;

/// These matter only to what is never used: compression, Kerberos, OAuth and client keys.
/// The text encoding is always UTF-8, which the server converts to.
const WITHOUT_EFFECT: [&str; 8] = [
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_protocol_version",
    "oauth_scope",
    "sslcompression",
    "sslpassword",
];

/// These are taken only with the values that ask for what is done anyway.
const FIXED: [(&str, &[&str]); 5] = [
    ("gssencmode", &["disable", "prefer"]),
    ("min_protocol_version", &["3.0"]),
    ("replication", &["false", "off", "no", "0"]),
    ("sslcertmode", &["disable", "allow"]),
    ("target_session_attrs", &["any", "read-write", "primary"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub name: String,
    pub port: u16,
    /// From `hostaddr`. The name is then not looked up.
    pub address: Option<IpAddr>,
}

/// Where and how to connect. It has no `Debug`, because it may hold a password.
#[derive(Clone)]
pub struct Settings {
    /// Everything but the hosts and TLS.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    pub(super) shuffles_hosts: bool,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) tls: Tls,
    /// Shared by clones and tried first, so that they use one server and wait out a silent one once.
    pub(super) last_endpoint: Arc<Mutex<Option<Endpoint>>>,
}

impl Settings {
    /// Reads the URL alone. One that came over the network must not reach this process's
    /// environment or files, so `sslrootcert` may only be `system`.
    pub fn parse(url: &str) -> Result<Self, InvalidSetting> {
        let mut parameters = Parameters::from_url(url)?;
        let roots = parameters.choice("sslrootcert", &[("system", ())])?;
        Self::read(parameters, roots.map(|()| Roots::system()))
    }

    /// For the operator's own URL. Also reads `PGPASSWORD`, `PGSSLMODE`, `PGSSLROOTCERT`, the file of
    /// root certificates, and `PGHOST` and `PGPORT` if the URL names no host.
    pub fn parse_with_environment(url: &str) -> Result<Self, InvalidSetting> {
        let mut parameters = Parameters::from_url(url)?;
        parameters.default_from_environment("password", "PGPASSWORD");
        parameters.default_from_environment("sslmode", "PGSSLMODE");
        parameters.default_from_environment("sslrootcert", "PGSSLROOTCERT");
        if !parameters.has("host") && !parameters.has("hostaddr") {
            parameters.default_from_environment("host", "PGHOST");
            parameters.default_from_environment("port", "PGPORT");
        }
        let file = parameters.text("sslrootcert")?;
        if file.as_deref() == Some("system") {
            return Self::read(parameters, Some(Roots::system()));
        }
        let mut settings = Self::read(parameters, None)?;
        let default_file = || {
            Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists())
        };
        match file.map(Into::into).or_else(default_file) {
            _ if settings.ssl_mode() == SslMode::Disable => {}
            Some(file) => settings.tls.trust(Roots::from_file(&file)?),
            None => settings.tls.check_roots()?,
        }
        Ok(settings)
    }

    fn read(mut parameters: Parameters, roots: Option<Roots>) -> Result<Self, InvalidSetting> {
        let orders = [("disable", false), ("random", true)];
        let tls = Tls::read(&mut parameters, roots)?;
        let settings = Self {
            config: read_config(&mut parameters, tls.mode)?,
            hosts: read_hosts(&mut parameters)?,
            shuffles_hosts: parameters.choice("load_balance_hosts", &orders)? == Some(true),
            connect_timeout: duration(&mut parameters, "connect_timeout", Duration::from_secs)?,
            tls,
            last_endpoint: Arc::default(),
        };
        for name in WITHOUT_EFFECT {
            parameters.bytes(name);
        }
        for (name, values) in FIXED {
            let choices: Vec<_> = values.iter().map(|value| (*value, ())).collect();
            parameters.choice(name, &choices)?;
        }
        match parameters.first_unread() {
            None => Ok(settings),
            Some(name @ ("sslcert" | "sslkey")) => invalid(format!(
                "{name} is not supported; log in with a password, not a client certificate"
            )),
            Some(name @ ("passfile" | "service")) => invalid(format!(
                "{name} is not supported; give the settings that its file holds directly"
            )),
            Some(name) => invalid(format!(
                "{name} is not a parameter that Sutler supports; correct or remove it"
            )),
        }
    }

    pub fn with_user(mut self, user: &str) -> Self {
        self.config.user(user);
        self
    }

    pub fn with_password(mut self, password: &str) -> Self {
        self.config.password(password);
        self
    }

    pub fn with_database(mut self, database: &str) -> Self {
        self.config.dbname(database);
        self
    }

    /// Replaces the command-line `options` that the server gets, such as `-c work_mem=8MB`.
    pub fn with_options(mut self, options: &str) -> Self {
        self.config.options(options);
        self
    }

    /// Trusts only these, as `sslrootcert` would with a file that held `pem`.
    pub fn with_root_certificates(mut self, pem: &str) -> Result<Self, InvalidSetting> {
        self.tls.trust(Roots::from_pem(pem.as_bytes())?);
        Ok(self)
    }

    /// Trusts the operating system's certificate authorities.
    pub fn with_system_root_certificates(mut self) -> Self {
        self.tls.trust(Roots::system());
        self
    }

    pub fn user(&self) -> Option<&str> {
        self.config.get_user()
    }

    pub fn has_password(&self) -> bool {
        self.config.get_password().is_some()
    }

    pub fn database(&self) -> Option<&str> {
        self.config.get_dbname()
    }

    /// Never empty.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn ssl_mode(&self) -> SslMode {
        self.tls.mode
    }
}

fn read_config(parameters: &mut Parameters, mode: SslMode) -> Result<Config, InvalidSetting> {
    let mut config = Config::new();
    // A standby's answers would be stale.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if let Some(user) = parameters.text("user")? {
        config.user(user);
    }
    if let Some(password) = parameters.bytes("password") {
        config.password(password);
    }
    if let Some(database) = parameters.text("dbname")? {
        config.dbname(database);
    }
    if let Some(options) = parameters.text("options")? {
        config.options(options);
    }
    let fallback = parameters.text("fallback_application_name")?;
    let name = parameters.text("application_name")?.or(fallback);
    config.application_name(name.as_deref().unwrap_or("sutler"));

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    if parameters.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true)
    {
        if mode < SslMode::Require {
            return invalid("sslnegotiation=direct needs sslmode=require or stronger");
        }
        config.ssl_negotiation(SslNegotiation::Direct);
    }

    config.keepalives(parameters.number::<i32>("keepalives")? != Some(0));
    if let Some(idle) = duration(parameters, "keepalives_idle", Duration::from_secs)? {
        config.keepalives_idle(idle);
    }
    if let Some(interval) = duration(parameters, "keepalives_interval", Duration::from_secs)? {
        config.keepalives_interval(interval);
    }
    // The first is tokio-postgres's name for it.
    for name in ["keepalives_retries", "keepalives_count"] {
        if let Some(count) = positive(parameters, name)? {
            config.keepalives_retries(count);
        }
    }
    if let Some(timeout) = duration(parameters, "tcp_user_timeout", Duration::from_millis)? {
        config.tcp_user_timeout(timeout);
    }
    Ok(config)
}

/// Zero or less asks for the default.
fn positive(parameters: &mut Parameters, name: &str) -> Result<Option<u32>, InvalidSetting> {
    let number = parameters.number::<i32>(name)?;
    Ok(number.filter(|number| *number > 0).map(i32::cast_unsigned))
}

fn duration(
    parameters: &mut Parameters,
    name: &str,
    unit: fn(u64) -> Duration,
) -> Result<Option<Duration>, InvalidSetting> {
    Ok(positive(parameters, name)?.map(|number| unit(number.into())))
}

fn read_hosts(parameters: &mut Parameters) -> Result<Vec<Host>, InvalidSetting> {
    let mut list = |name| -> Result<Vec<String>, InvalidSetting> {
        let text = parameters.text(name)?;
        let items = text.iter().flat_map(|text| text.split(','));
        Ok(items.map(str::to_owned).collect())
    };
    let (names, addresses, ports) = (list("host")?, list("hostaddr")?, list("port")?);
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return invalid("hostaddr must have one address for each host");
    }
    if ports.len() > 1 && ports.len() != count {
        return invalid("port must be one number, or one for each host");
    }
    let is_given = |item: &&String| !item.is_empty();
    let host = |position: usize| {
        let port = ports.get(position).or(ports.first()).filter(is_given);
        let Ok(port @ 1..) = port.map_or(Ok(DEFAULT_PORT), |port| port.trim().parse()) else {
            return invalid("port must be a number from 1 to 65535");
        };
        let address = addresses.get(position).filter(is_given);
        let Some(name) = names.get(position).filter(is_given).or(address) else {
            return invalid("host is missing; for a Unix socket, add host=/var/run/postgresql");
        };
        if name.starts_with('@') {
            return invalid("host must not be an abstract socket; name the socket's folder");
        }
        let Ok(address) = address.map(|address| address.parse()).transpose() else {
            return invalid("hostaddr must be an IP address");
        };
        Ok(Host {
            name: name.clone(),
            port,
            address,
        })
    };
    (0..count).map(host).collect()
}

#[cfg(test)]
mod tests;
