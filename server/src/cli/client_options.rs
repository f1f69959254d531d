//! What the clients of MySQL and Valkey read from no variable, such as the user's name: option files and arguments.
//! The password stays in the environment.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use anyhow::{Result, ensure};

use super::client_variables::{saved, type_of};

type Variables = BTreeMap<String, String>;

const OPTION_FILE: &str = "my.cnf";

/// Points MariaDB's and MySQL's clients each at a folder with an option file.
pub fn add_option_files(variables: &mut Variables) -> Result<()> {
    if type_of(variables) != Some("mysql") {
        return Ok(());
    }
    let (for_mariadb, for_mysql) = option_files(variables)?;
    for (name, options) in [("MARIADB_HOME", for_mariadb), ("MYSQL_HOME", for_mysql)] {
        let file = saved(OPTION_FILE, &options)?;
        let folder = file.parent().unwrap_or(&file);
        variables.insert(name.to_owned(), folder.display().to_string());
    }
    Ok(())
}

/// Each kind of client complains of the other's options for TLS.
fn option_files(variables: &Variables) -> Result<(String, String)> {
    let option = |option: &str, variable: &str| {
        let Some(value) = variables.get(variable) else {
            return Ok(String::new());
        };
        ensure!(
            !value.contains(|it: char| it.is_control() || it == '"' || it == '\\'),
            "{variable} has a character that an option file cannot hold; give the binding a prefix"
        );
        Ok(format!("{option}=\"{value}\"\n"))
    };
    let (tls_of_mariadb, tls_of_mysql) = match variables.get("SSLMODE").map(String::as_str) {
        Some("disable") => ("skip-ssl\n", "loose-ssl-mode=DISABLED\n"),
        Some("require") => (
            "ssl\nskip-ssl-verify-server-cert\n",
            "loose-ssl-mode=REQUIRED\n",
        ),
        Some("verify-full") => (
            "ssl-verify-server-cert\n",
            "loose-ssl-mode=VERIFY_IDENTITY\n",
        ),
        _ => ("skip-ssl-verify-server-cert\n", ""),
    };
    let common = format!(
        "[mysql]\n{}[client-mariadb]\n{tls_of_mariadb}[client]\nprotocol=tcp\n{}{}{}{}",
        option("database", "MYSQL_DATABASE")?,
        option("host", "MYSQL_HOST")?,
        option("port", "MYSQL_TCP_PORT")?,
        option("user", "MYSQL_USER")?,
        option("ssl-ca", "MYSQL_SSL_CA")?,
    );
    Ok((common.clone(), common + tls_of_mysql))
}

/// The arguments to put before those of `command`, if it is one of these clients.
pub fn leading_arguments(command: &[OsString], environment: &Variables) -> Vec<String> {
    let mut words = command.iter().map(|word| word.to_string_lossy());
    let program = words.next().unwrap_or_default();
    let program = program.rsplit('/').next().unwrap_or_default();
    let mut has =
        |starts: &[&str]| words.any(|it| starts.iter().any(|start| it.starts_with(start)));
    let only_options_in = |folder: &str| {
        let file = Path::new(environment.get(folder)?).join(OPTION_FILE);
        Some(format!("--defaults-file={}", file.display()))
    };
    match (type_of(environment), program) {
        (Some("mysql"), _) if has(&["--no-defaults", "--defaults-"]) => Vec::new(),
        // Otherwise ~/.my.cnf would win, and could name another server.
        (Some("mysql"), "mariadb" | "mariadb-dump") => {
            Vec::from_iter(only_options_in("MARIADB_HOME"))
        }
        (Some("mysql"), "mysql" | "mysqldump") => Vec::from_iter(only_options_in("MYSQL_HOME")),
        (Some("valkey"), "valkey-cli" | "redis-cli") => valkey_arguments(environment),
        _ => Vec::new(),
    }
}

fn valkey_arguments(environment: &Variables) -> Vec<String> {
    let mut arguments = Vec::new();
    for (option, variable) in [
        ("-h", "REDIS_HOST"),
        ("-p", "REDIS_PORT"),
        ("--user", "REDIS_USERNAME"),
        ("-n", "REDIS_DB"),
        ("--cacert", "REDIS_CA_FILE"),
    ] {
        if let Some(value) = environment.get(variable) {
            arguments.extend([option.to_owned(), value.clone()]);
        }
    }
    if environment.get("SSL").is_some_and(|it| it == "true") {
        arguments.push("--tls".to_owned());
    }
    arguments
}
