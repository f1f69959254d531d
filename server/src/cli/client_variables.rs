//! The variables that the usual clients read, such as psql's, made from a driver's credentials.

use std::{collections::BTreeMap, fs, io::Write, path::PathBuf};

use anyhow::{Context as _, Result};
use sha2::{Digest, Sha256};
use sutler_api::DRIVER_PROVIDER;

type Variables = BTreeMap<String, String>;

/// The credentials that drivers of several types give. One that two bindings give is left out.
pub const GENERIC: [&str; 12] = [
    "TYPE", "PROVIDER", "HOST", "PORT", "USERNAME", "PASSWORD", "URI", "DATABASE", "SSL",
    "SSLMODE", "JDBC_URL", "CA_CRT",
];

struct Clients {
    /// The credentials' `type`.
    type_: &'static str,
    /// Each variable, and the credential whose value it gets.
    variables: &'static [(&'static str, &'static str)],
    /// Names a file of certificates to trust.
    ca_file: &'static str,
    /// Left in the environment, these would send the client somewhere else.
    overriding: &'static [&'static str],
}

const CLIENTS: &[Clients] = &[
    Clients {
        type_: "postgresql",
        variables: &[
            ("DATABASE_URL", "URI"),
            ("PGHOST", "HOST"),
            ("PGPORT", "PORT"),
            ("PGDATABASE", "DATABASE"),
            ("PGUSER", "USERNAME"),
            ("PGPASSWORD", "PASSWORD"),
            ("PGSSLMODE", "SSLMODE"),
        ],
        ca_file: "PGSSLROOTCERT",
        overriding: &["PGHOSTADDR", "PGSERVICE"],
    },
    Clients {
        type_: "mysql",
        variables: &[
            ("DATABASE_URL", "URI"),
            ("MYSQL_HOST", "HOST"),
            ("MYSQL_PORT", "PORT"),
            ("MYSQL_TCP_PORT", "PORT"),
            ("MYSQL_DATABASE", "DATABASE"),
            ("MYSQL_USER", "USERNAME"),
            ("MYSQL_PASSWORD", "PASSWORD"),
            ("MYSQL_PWD", "PASSWORD"),
        ],
        ca_file: "MYSQL_SSL_CA",
        overriding: &[],
    },
    Clients {
        type_: "valkey",
        variables: &[
            ("REDIS_URL", "URI"),
            ("REDIS_HOST", "HOST"),
            ("REDIS_PORT", "PORT"),
            ("REDIS_DB", "DATABASE"),
            ("REDIS_USERNAME", "USERNAME"),
            ("REDIS_PASSWORD", "PASSWORD"),
            ("REDIS_PREFIX", "PREFIX"),
            ("REDISCLI_AUTH", "PASSWORD"),
            ("VALKEYCLI_AUTH", "PASSWORD"),
        ],
        ca_file: "REDIS_CA_FILE",
        overriding: &[],
    },
    Clients {
        type_: "rabbitmq",
        variables: &[("AMQP_URL", "URI")],
        ca_file: "SSL_CERT_FILE",
        overriding: &[],
    },
    Clients {
        type_: "s3",
        variables: &[
            ("AWS_ACCESS_KEY_ID", "ACCESS_KEY_ID"),
            ("AWS_SECRET_ACCESS_KEY", "SECRET_ACCESS_KEY"),
            ("AWS_ENDPOINT_URL", "ENDPOINT"),
            ("AWS_ENDPOINT_URL_S3", "ENDPOINT"),
            ("AWS_REGION", "REGION"),
            ("AWS_DEFAULT_REGION", "REGION"),
            ("AWS_BUCKET", "BUCKET"),
        ],
        ca_file: "AWS_CA_BUNDLE",
        overriding: &[
            "AWS_SESSION_TOKEN",
            "AWS_SECURITY_TOKEN",
            "AWS_PROFILE",
            "AWS_DEFAULT_PROFILE",
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
        ],
    },
];

/// The `type` of a driver's credentials.
pub fn type_of(credentials: &Variables) -> Option<&'static str> {
    clients_of(credentials).map(|clients| clients.type_)
}

fn clients_of(credentials: &Variables) -> Option<&'static Clients> {
    credentials
        .get("PROVIDER")
        .filter(|it| *it == DRIVER_PROVIDER)?;
    let type_ = credentials.get("TYPE")?;
    CLIENTS.iter().find(|clients| clients.type_ == type_)
}

/// Adds to the variables of a binding with no prefix. What the binding gives itself stays.
pub fn add(credentials: &mut Variables) -> Result<()> {
    let Some(clients) = clients_of(credentials) else {
        return Ok(());
    };
    for (name, source) in clients.variables {
        if let Some(value) = credentials.get(*source).cloned() {
            credentials.entry((*name).to_owned()).or_insert(value);
        }
    }
    let verifies = credentials
        .get("SSLMODE")
        .is_some_and(|it| it == "verify-full");
    let file = match credentials.get("CA_CRT") {
        Some(pem) => Some(saved("ca.crt", pem)?),
        // libpq does not look at the system's certificates by itself.
        None if verifies && std::env::var_os(clients.ca_file).is_none() => {
            openssl_probe::probe().cert_file
        }
        None => None,
    };
    if let Some(file) = file {
        let name = clients.ca_file.to_owned();
        credentials
            .entry(name)
            .or_insert(file.display().to_string());
    }
    Ok(())
}

/// The variables to take out of the environment that a command inherits.
pub fn overriding(environment: &Variables) -> impl Iterator<Item = &'static str> {
    let clients = clients_of(environment).into_iter();
    clients.flat_map(|clients| clients.overriding).copied()
}

/// The command replaces this process, so nothing could remove a temporary file. One for each text is kept instead.
pub fn saved(name: &str, text: &str) -> Result<PathBuf> {
    const CURE: &str = "set XDG_CACHE_HOME to a folder that you can write to";
    let cache = dirs::cache_dir().with_context(|| format!("nowhere to save {name}; {CURE}"))?;
    let folder = (cache.join("sutler")).join(hex::encode(&Sha256::digest(text)[..16]));
    let file = folder.join(name);
    let write = || -> Result<()> {
        fs::create_dir_all(&folder)?;
        let mut whole = tempfile::NamedTempFile::new_in(&folder)?;
        whole.write_all(text.as_bytes())?;
        whole.persist(&file)?;
        Ok(())
    };
    write().with_context(|| format!("cannot save {name} in {}; {CURE}", folder.display()))?;
    Ok(file)
}
