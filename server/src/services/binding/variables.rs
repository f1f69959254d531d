//! Credentials as environment variables. Keys and values are a broker's text, and a shell must read them as text.

use std::collections::BTreeMap;

use serde_json::Value;
use sutler_api::{CauseReason, Faults, JsonObject};

use crate::support::error::{Result, refuse_faults};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Shell,
    /// Docker's `--env-file`, which has no quoting.
    Docker,
}

/// One `KEY=value` line for each value. A refusal names keys, and never values.
pub fn lines(values: &JsonObject, dialect: Dialect) -> Result<String> {
    let (mut lines, mut faults, mut taken) = (String::new(), Faults::default(), BTreeMap::new());
    for (key, value) in values {
        let name = name_for(key);
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if let Some(other) = taken.insert(name.clone(), key) {
            let message = format!(
                "the keys {other:?} and {key:?} both become {name}; rename one with secretTransforms"
            );
            faults.add(key, CauseReason::Duplicate, message);
        }
        if text.contains('\0') {
            faults.invalid(
                key,
                format!(
                    "the value of {key:?} has a NUL, which no variable can hold; use format=json"
                ),
            );
        } else if dialect == Dialect::Docker && text.contains(['\n', '\r']) {
            faults.invalid(key, format!("the value of {key:?} has a line break, which an env file cannot hold; use format=shell"));
        }
        lines += &match dialect {
            Dialect::Shell => format!("{name}='{}'\n", text.replace('\'', r"'\''")),
            Dialect::Docker => format!("{name}={text}\n"),
        };
    }
    refuse_faults(faults).map(|()| lines)
}

/// A name that starts with a digit would make a shell run the line as a command, so it gets a `_` in front.
fn name_for(key: &str) -> String {
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() {
            letter.to_ascii_uppercase()
        } else {
            '_'
        }
    };
    let needs_prefix = key
        .chars()
        .next()
        .is_none_or(|first| first.is_ascii_digit());
    needs_prefix
        .then_some('_')
        .into_iter()
        .chain(key.chars().map(plain))
        .collect()
}
