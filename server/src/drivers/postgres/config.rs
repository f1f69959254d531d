//! What a Broker says of its PostgreSQL server: where it is, and the plans.

use std::num::NonZeroU32;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use sutler_api::{BrokerSpec, Duration, Faults, JsonObject};
use sutler_store::libpq::{Settings, SslMode};
use url::Url;

use super::{sql::LONGEST_NAME, verifier::USUAL_ITERATIONS};
use crate::{
    drivers::{
        credentials::{Endpoint, secret_text},
        driver::{Config, Failure},
        settings::{SettingsReader, read_plans},
    },
    osb::encode,
};

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_DATABASE: &str = "postgres";
/// The others could name another host, a file of this machine or a password.
const URL_PARAMETERS: [&str; 6] = [
    "sslmode",
    "sslrootcert",
    "sslnegotiation",
    "channel_binding",
    "connect_timeout",
    "application_name",
];

pub fn validate(spec: &BrokerSpec, faults: &mut Faults) {
    if let Err((field, fault)) = server_of(spec) {
        faults.invalid(field, fault);
    }
    if spec.auth.is_none() {
        faults.required(
            "spec.auth",
            "name the Secret with the admin's username and password",
        );
    }
    Plans::of(spec, faults);
}

/// The URL, and how to connect to it apart from the login; or the field that is wrong. No fault quotes a value.
fn server_of(spec: &BrokerSpec) -> Result<(Url, Settings), (&'static str, String)> {
    let in_url = |fault: &dyn ToString| ("spec.url", fault.to_string());
    let mut url = (Url::parse(&spec.url).ok())
        .filter(|url| url.fragment().is_none())
        .filter(|url| url.host_str().is_some_and(|it| !it.contains(['%', ','])))
        .ok_or_else(|| in_url(&"must name one host, as in postgres://db.internal/postgres"))?;
    for (name, value) in url.query_pairs() {
        let cure = match &*name {
            "sslrootcert" if value != "system" => "give the certificates in spec.caBundle".into(),
            "password" => "put it in a Secret and name that in spec.auth".into(),
            name if URL_PARAMETERS.contains(&name) => continue,
            _ => format!("it takes only {}", URL_PARAMETERS.join(", ")),
        };
        return Err(in_url(&format!("must not have {name:?}; {cure}")));
    }
    if spec.ca_bundle.is_some() && !url.query_pairs().any(|(name, _)| name == "sslmode") {
        url.query_pairs_mut().append_pair("sslmode", "verify-full");
    }
    if url.path().len() <= 1 {
        url.set_path(DEFAULT_DATABASE);
    }
    let settings = Settings::parse(url.as_str()).map_err(|error| in_url(&error))?;
    let settings = match (&spec.ca_bundle, settings.ssl_mode()) {
        (Some(_), mode) if mode < SslMode::Require => {
            let fault = "would not be enforced with this sslmode; use sslmode=verify-full";
            return Err(("spec.caBundle", fault.to_owned()));
        }
        (Some(pem), _) => (settings.with_root_certificates(pem))
            .map_err(|error| ("spec.caBundle", error.to_string()))?,
        (None, SslMode::VerifyFull) => settings.with_system_root_certificates(),
        (None, SslMode::VerifyCa) => {
            let fault = "is needed with sslmode=verify-ca; give it, or use sslmode=verify-full";
            return Err(("spec.caBundle", fault.to_owned()));
        }
        (None, _) => settings,
    };
    Ok((url, settings))
}

/// How the admin connects, and how applications do.
pub struct Address {
    pub admin: Settings,
    public: Endpoint,
}

impl Address {
    pub fn of(config: &Config<'_>) -> Result<Self, Failure> {
        let (url, settings) = server_of(config.spec)
            .map_err(|(field, fault)| Failure::Refused(format!("{field} {fault}")))?;
        let in_url = percent_decode_str(url.username()).decode_utf8_lossy();
        let username = secret_text(config.secret, "username").unwrap_or_else(|| in_url.into());
        let password = secret_text(config.secret, "password").filter(|_| !username.is_empty());
        let password = password.ok_or_else(|| {
            Failure::Denied(
                "the Broker's auth Secret must hold `username` and `password`".to_owned(),
            )
        })?;
        Ok(Self {
            admin: settings.with_user(&username).with_password(&password),
            public: Endpoint::of(config.spec, &url, DEFAULT_PORT),
        })
    }

    pub fn credentials(&self, database: &str, username: &str, password: &str) -> JsonObject {
        let sslmode = self.admin.ssl_mode().as_str();
        let place = format!(
            "{}/{}?sslmode={sslmode}",
            self.public.authority(),
            encode(database)
        );
        let own = [
            ("database", database.to_owned()),
            ("username", username.to_owned()),
            ("password", password.to_owned()),
            ("sslmode", sslmode.to_owned()),
            ("uri", format!("postgresql://{username}:{password}@{place}")),
            (
                "jdbc-url",
                format!("jdbc:postgresql://{place}&user={username}&password={password}"),
            ),
        ];
        self.public.credentials(super::TYPE.class, own)
    }
}

/// The settings that PostgreSQL enforces.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement_timeout_ms: Option<i32>,
}

impl Limits {
    /// Without a limit, one tenant could take every connection of the server.
    pub fn connections_on(self, max_connections: i32) -> i32 {
        self.connections.unwrap_or((max_connections / 2).max(1))
    }

    /// The end of an `ALTER DATABASE` or `ALTER ROLE`.
    pub fn timeout_clause(self) -> String {
        match self.statement_timeout_ms {
            Some(milliseconds) => format!("SET statement_timeout = {milliseconds}"),
            None => "RESET statement_timeout".to_owned(),
        }
    }
}

pub struct Plan {
    pub limits: Limits,
    /// Those that an instance may ask for.
    pub extensions: Vec<String>,
    /// For the logins made from now on.
    pub scram_iterations: NonZeroU32,
}

impl Plan {
    fn read(settings: &mut SettingsReader<'_>) -> Self {
        let milliseconds = |length: &Duration| {
            (length.get().as_millis().try_into().ok()).filter(|it: &i32| *it > 0)
        };
        let is_extension = |name: &String| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain)
        };
        let connections = settings.get("connections", "a whole number from 1 up", |it| *it > 0);
        let timeout = settings.get(
            "statementTimeout",
            "a length of time from 1ms to 24 days, such as 30s",
            |it| milliseconds(it).is_some(),
        );
        let extensions = settings.get(
            "extensions",
            "a list of extensions' names, such as [pgcrypto, citext]",
            |names: &Vec<String>| names.iter().all(is_extension),
        );
        // Several clients refuse more.
        let iterations = settings.get(
            "scramIterations",
            "a whole number from 1 to 100000",
            |it: &NonZeroU32| it.get() <= 100_000,
        );
        let mut extensions = extensions.unwrap_or_default();
        extensions.sort();
        extensions.dedup();
        Self {
            limits: Limits {
                connections,
                statement_timeout_ms: timeout.as_ref().and_then(milliseconds),
            },
            extensions,
            scram_iterations: iterations.unwrap_or(USUAL_ITERATIONS),
        }
    }
}

pub struct Plans(pub Vec<(String, Plan)>);

impl Plans {
    pub fn of(spec: &BrokerSpec, faults: &mut Faults) -> Self {
        Self(read_plans(spec, faults, Plan::read))
    }

    pub fn get(&self, name: &str) -> Option<&Plan> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, plan)| plan)
    }

    pub fn require(&self, name: &str) -> Result<&Plan, Failure> {
        self.get(name).ok_or_else(|| {
            Failure::Refused(format!(
                "the Broker no longer has the plan {name:?}; choose another"
            ))
        })
    }
}
