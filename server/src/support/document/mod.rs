//! The one place where users' bytes become JSON values.
//!
//! A document may be a Secret, so no message quotes a value: errors give a line and a column instead.

mod emit;
mod encoding;
mod error;
mod json;
mod parsed;
mod scalar;
mod size;
#[cfg(test)]
mod tests;
mod yaml;

use serde_json::Value;
use sutler_api::MAX_OBJECT_BYTES;

pub use emit::to_yaml;
pub use encoding::{decode, read_file};
pub use error::{ParseError, ParseErrorKind};
pub use parsed::Document;
pub use scalar::Dialect;
pub use size::Size;

/// How much longer than its YAML source a file may be as JSON, without any alias.
const JSON_GROWTH: usize = 4;

/// What the sender said the bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
    /// Not stated. What opens like JSON is held to JSON's rules, so that a typo is not read as YAML text.
    Either,
}

/// Reads exactly one document of at most 1 MiB. Empty YAML documents around it are ignored.
pub fn parse(bytes: &[u8], syntax: Syntax) -> Result<Value, ParseError> {
    parse_within(Size::BODY, bytes, syntax)
}

/// [`parse`], with another limit.
pub fn parse_within(limit: Size, bytes: &[u8], syntax: Syntax) -> Result<Value, ParseError> {
    if bytes.len() > limit.bytes {
        return Err(ParseError::too_large());
    }
    let mut documents = read(bytes, syntax, Dialect::Core, limit, 2)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only.value),
        (None, _) => Err(ParseError::syntax("the document is empty").at(1, 1)),
        (_, Some(second)) => {
            Err(ParseError::syntax("expected one document, but a second starts").at(second.line, 1))
        }
    }
}

/// Reads every document of a file that is not empty: YAML between `---` lines, or JSON values in a row.
///
/// A file may hold many objects, so its own size is not limited, only what aliases add to it.
pub fn parse_all(bytes: &[u8], syntax: Syntax) -> Result<Vec<Document>, ParseError> {
    parse_all_in(Dialect::Core, bytes, syntax)
}

/// [`parse_all`], for a file that was written for another reader.
pub fn parse_all_in(
    dialect: Dialect,
    bytes: &[u8],
    syntax: Syntax,
) -> Result<Vec<Document>, ParseError> {
    let own_size = bytes.len().saturating_mul(JSON_GROWTH);
    let limit = Size {
        bytes: own_size.saturating_add(MAX_OBJECT_BYTES),
        values: usize::MAX,
    };
    read(bytes, syntax, dialect, limit, usize::MAX)
}

/// How many arrays and objects enclose the innermost value: 0 for a scalar, 1 for `{}`.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Reading may stop once `enough` documents were seen.
fn read(
    bytes: &[u8],
    syntax: Syntax,
    dialect: Dialect,
    limit: Size,
    enough: usize,
) -> Result<Vec<Document>, ParseError> {
    let text = decode(bytes)?;
    read_text(&text, syntax, dialect, limit, enough).map_err(|error| error.with_likely_cause(&text))
}

fn read_text(
    text: &str,
    syntax: Syntax,
    dialect: Dialect,
    limit: Size,
    enough: usize,
) -> Result<Vec<Document>, ParseError> {
    if syntax != Syntax::Json && !text.trim_start().starts_with(['{', '[']) {
        return yaml::read(text, dialect, limit);
    }
    let mut documents = Vec::new();
    let Err(error) = json::read(text, limit, enough, &mut documents) else {
        return Ok(documents);
    };
    if syntax == Syntax::Json || error.kind != ParseErrorKind::Syntax {
        return Err(error);
    }
    if syntax == Syntax::Yaml || !opens_with_a_quoted_key(text) {
        return yaml::read(text, dialect, limit);
    }
    if documents.is_empty() {
        return Err(error);
    }
    // Sound JSON followed by something else, which may be a comment or `---`.
    yaml::read(text, dialect, limit).map_err(|_| error)
}

fn opens_with_a_quoted_key(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '[')
        .starts_with('"')
}
