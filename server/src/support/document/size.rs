//! How large a document is, as text and once it is parsed.
//!
//! Parsed, `{"":0}` takes a hundred times its length, so a limit on bytes alone does not bound memory.

use std::{iter::Sum, ops::Add};

use serde_json::Value;
use sutler_api::{JsonObject, MAX_OBJECT_BYTES};

/// What a key or a plain value takes in memory, apart from its text.
const BYTES_PER_VALUE: usize = 32;
/// A list and a map each take as much memory as this many plain values.
pub(super) const LIST: usize = 5;
pub(super) const MAP: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub bytes: usize,
    /// Keys and plain values count as one each, a list as 5 and a map as 20.
    pub values: usize,
}

impl Size {
    /// The most that a caller may write into one object.
    pub const OBJECT: Self = Self {
        bytes: MAX_OBJECT_BYTES,
        values: 100_000,
    };
    /// A body lives for one request only, and may hold many objects or the operations of a patch.
    pub const BODY: Self = Self {
        bytes: MAX_OBJECT_BYTES,
        values: 300_000,
    };

    /// Counts without parsing. For text that is no JSON, it covers all that a parser would build before it fails.
    pub fn of_json(json: &[u8]) -> Self {
        let (mut values, mut rest, mut is_in_word) = (0, json, false);
        while let [byte, after @ ..] = rest {
            rest = after;
            let is_word = byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            values += match byte {
                b'{' => MAP,
                b'[' => LIST,
                b'"' => {
                    rest = after_string(rest);
                    1
                }
                _ => usize::from(is_word && !is_in_word),
            };
            is_in_word = is_word;
        }
        Self {
            bytes: json.len(),
            values,
        }
    }

    /// Much quicker than [`Self::of_json`], and too high where strings hold brackets or commas.
    pub fn estimate(json: &[u8]) -> Self {
        let count = |byte| memchr::memchr_iter(byte, json).count();
        Self {
            bytes: json.len(),
            values: (MAP + 2) * count(b'{') + (LIST + 1) * count(b'[') + 2 * count(b',') + 1,
        }
    }

    /// Its `bytes` are those of its keys and strings alone.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Object(fields) => Self::of_fields(fields),
            Value::Array(items) => Self::holding(LIST) + items.iter().map(Self::of).sum(),
            Value::String(text) => Self::of_text(text),
            _ => Self::holding(1),
        }
    }

    pub fn of_fields(fields: &JsonObject) -> Self {
        let entry = |(key, value): (&String, &Value)| Self::of_text(key) + Self::of(value);
        Self::holding(MAP) + fields.iter().map(entry).sum()
    }

    fn of_text(text: &str) -> Self {
        Self {
            bytes: text.len(),
            values: 1,
        }
    }

    fn holding(values: usize) -> Self {
        Self { bytes: 0, values }
    }

    pub fn fits(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.values <= limit.values
    }

    /// About how many bytes one parsed copy takes.
    pub fn memory(self) -> usize {
        self.bytes + self.values * BYTES_PER_VALUE
    }

    /// Names its limit on values, for a refusal.
    pub fn values_limit(self) -> String {
        format!(
            "the limit of {} keys and values, where a list counts as {LIST} and a map as {MAP}",
            self.values
        )
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            values: self.values.saturating_add(other.values),
        }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// What follows the quote that closes a string.
fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_and_its_parsed_form_count_alike_and_the_estimate_is_no_lower() {
        for (value, values) in [
            (json!(-1.5e30), 1),
            (json!([true, null, "{[,\"\\"]), 8),
            (json!({"a\\": {}, "b": [[0]]}), 53),
        ] {
            for text in [format!("{value}"), format!("{value:#}")] {
                assert_eq!(Size::of_json(text.as_bytes()).values, values, "{text}");
                assert!(Size::estimate(text.as_bytes()).values >= values, "{text}");
            }
            assert_eq!(Size::of(&value).values, values);
        }
    }
}
