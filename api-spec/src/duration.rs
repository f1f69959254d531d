//! Durations as people write them: `250ms`, `30s`, `10m`, `24h`.

use std::{fmt, panic, str::FromStr, time};

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

/// Keeps every sum of a timestamp and a duration in range.
const LONGEST: time::Duration = time::Duration::from_secs(100 * 365 * 24 * 3600);

/// A length of time, such as `250ms`, `30s`, `10m` or `24h`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration {
    /// Read back as it was written, though `60m` equals `1h`.
    text: String,
    length: time::Duration,
}

impl Duration {
    pub fn from_minutes(minutes: u32) -> Self {
        Self {
            text: format!("{minutes}m"),
            length: time::Duration::from_secs(u64::from(minutes) * 60),
        }
    }

    pub fn get(&self) -> time::Duration {
        self.length
    }
}

impl PartialSchema for Duration {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .description(Some(
                "A length of time, such as `250ms`, `30s`, `10m` or `24h`.",
            ))
            .examples(["10m"])
            .into()
    }
}

impl ToSchema for Duration {}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // humantime panics when the parts add up to exactly 2^64 seconds.
        match panic::catch_unwind(|| humantime::parse_duration(text)) {
            Ok(Ok(length)) if length <= LONGEST => Ok(Self {
                text: text.to_owned(),
                length,
            }),
            Ok(Ok(_)) | Err(_) => Err("must be at most 100 years".to_owned()),
            Ok(Err(_)) => {
                Err("must be a number with a unit, such as 250ms, 30s, 10m or 24h".to_owned())
            }
        }
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.text
    }
}

impl PartialEq for Duration {
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
