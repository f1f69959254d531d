//! Splits a `postgres://` URL into libpq's parameters. It is no standard URL: it may name several hosts.

use std::{collections::BTreeMap, str::FromStr};

use percent_encoding::percent_decode_str;

use super::{InvalidSetting, invalid};

/// Decoded values by name. Reading one removes it, so those that are left were not understood.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    pub fn from_url(url: &str) -> Result<Self, InvalidSetting> {
        let Some(rest) = (url.strip_prefix("postgres://")).or(url.strip_prefix("postgresql://"))
        else {
            return malformed("this one starts differently");
        };
        let (login, rest) = split_login(rest)?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        // What looks like a host may then be part of the password, which no error may show.
        if hosts.contains('@') || (!login.is_empty() && database.contains('@')) {
            return malformed("write an @ in the user, password or dbname as %40");
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let hosts = hosts.split(',').map(split_port);
        let (names, ports): (Vec<_>, Vec<_>) = hosts.collect::<Result<_, _>>()?;

        let mut parameters = Self::default();
        parameters.set("user", user)?;
        parameters.set("password", password)?;
        parameters.set("host", &names.join(","))?;
        parameters.set("port", &ports.join(","))?;
        parameters.set("dbname", database)?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unzip();
            let name = percent_decode_str(name.unwrap_or(pair)).decode_utf8_lossy();
            match (&*name, value) {
                _ if !is_name(&name) => return malformed("each parameter is NAME=VALUE"),
                (name, None) => return invalid(format!("{name} needs = and a value")),
                ("ssl", Some("true")) | ("requiressl", Some("1")) => {
                    parameters.set("sslmode", "require")?;
                }
                ("requiressl", Some("0")) => parameters.set("sslmode", "prefer")?,
                (name, Some(value)) => parameters.set(name, value)?,
            }
        }
        Ok(parameters)
    }

    /// The last value wins, and an empty one asks for the default.
    fn set(&mut self, name: &str, encoded: &str) -> Result<(), InvalidSetting> {
        let value: Vec<u8> = percent_decode_str(encoded).collect();
        if value.contains(&0) {
            return invalid(format!("{name} must not hold %00"));
        }
        if value.is_empty() {
            self.0.remove(name);
        } else {
            self.0.insert(name.to_owned(), value);
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn default_from_environment(&mut self, name: &str, variable: &str) {
        if let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) {
            (self.0.entry(name.to_owned())).or_insert(value.into_encoded_bytes());
        }
    }

    pub fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>, InvalidSetting> {
        (self.bytes(name).map(String::from_utf8).transpose())
            .or_else(|_| invalid(format!("{name} must be UTF-8")))
    }

    pub fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, InvalidSetting> {
        (self.text(name)?.map(|text| text.trim().parse()).transpose())
            .or_else(|_| invalid(format!("{name} must be a whole number")))
    }

    /// The meaning of the value, which must be one of `choices`.
    pub fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, InvalidSetting> {
        let Some(value) = self.text(name)? else {
            return Ok(None);
        };
        let chosen = (choices.iter()).find(|(word, _)| word.eq_ignore_ascii_case(&value));
        if let Some((_, meaning)) = chosen {
            return Ok(Some(*meaning));
        }
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        invalid(format!("{name} must be {}", words.join(" or ")))
    }

    pub fn first_unread(&self) -> Option<&str> {
        self.0.keys().next().map(String::as_str)
    }
}

/// In libpq a login ends at an `@` that comes before any `/`. Generated passwords often hold a `/`,
/// so one is allowed where the text cannot be meant as a host, a port and a database.
fn split_login(rest: &str) -> Result<(&str, &str), InvalidSetting> {
    let Some((login, after)) = rest.split_once('@') else {
        return Ok(("", rest));
    };
    let starts_query = |query: &str| query.split_once('=').is_some_and(|(name, _)| is_name(name));
    let has_query = (login.split_once('?')).is_some_and(|(_, query)| starts_query(query));
    let Some((authority, _)) = login.split_once('/') else {
        return match has_query {
            true => malformed("write an @ in a parameter as %40, and a ? in the password as %3F"),
            false => Ok((login, after)),
        };
    };
    let is_login = authority.rsplit_once(':').is_some_and(|(_, port)| {
        let names_database = (after.split('?').next()).is_some_and(|place| place.contains('/'));
        names_database || !(port.ends_with(']') || port.parse::<u16>().is_ok())
    });
    Ok(match is_login && !has_query {
        true => (login, after),
        false => ("", rest),
    })
}

fn split_port(host: &str) -> Result<(&str, &str), InvalidSetting> {
    let Some(bracketed) = host.strip_prefix('[') else {
        return Ok(host.split_once(':').unwrap_or((host, "")));
    };
    match bracketed.split_once(']') {
        Some((address, "")) => Ok((address, "")),
        Some((address, port)) if port.starts_with(':') => Ok((address, &port[1..])),
        _ => malformed("write an IPv6 host as [ADDRESS]:PORT"),
    }
}

fn is_name(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    !text.is_empty() && text.chars().all(is_allowed)
}

fn malformed<T>(detail: &str) -> Result<T, InvalidSetting> {
    invalid(format!(
        "it must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE; {detail}"
    ))
}
