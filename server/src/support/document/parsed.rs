//! What the JSON and the YAML reader both give.

use serde_json::Value;

/// One document of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Where its content starts, counted from 1.
    pub line: usize,
    pub value: Value,
}
