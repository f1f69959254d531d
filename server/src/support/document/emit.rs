//! YAML that means the same to 1.1 readers (kubectl, PyYAML) and 1.2 readers, written by serde-saphyr.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

/// One document in block style, ending in a line break.
pub fn to_yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        folded_wrap_chars: usize::MAX,
    };
    serde_saphyr::to_string_with_options(&QuotedText(value), options)
        .expect("any JSON value is also YAML")
}

/// Quotes text such as `0s` or `1.0.0` too, so that it stays text when someone edits it into `0` or `1.1`.
struct QuotedText<'a>(&'a Value);

impl Serialize for QuotedText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let starts_a_word = |c: char| c.is_ascii_alphabetic() || c == '/';
        match self.0 {
            Value::String(text) if !text.starts_with(starts_a_word) && !text.contains('\n') => {
                DoubleQuoted(text).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(QuotedText)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, QuotedText(value))))
            }
            other => other.serialize(serializer),
        }
    }
}
