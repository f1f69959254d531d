//! What an unquoted YAML scalar means: the 1.2 core schema, less what would change a user's digits.
//!
//! `0123` is 83 to one reader and 123 to another, and JSON has no `.inf`, so both stay text.

use serde_json::{Number, Value};

use super::error::ParseError;

pub(super) fn resolve(text: &str) -> Result<Value, ParseError> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ => number(text)?.map_or_else(|| text.into(), Value::Number),
    })
}

fn number(text: &str) -> Result<Option<Number>, ParseError> {
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix)
            && all_digits(digits, radix)
        {
            return integer(digits, radix).map(Some);
        }
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return Ok(None);
    }
    if all_digits(unsigned, 10) {
        return integer(text, 10).map(Some);
    }
    // Rust's float syntax is the core schema's, plus `inf` and `nan`, which `from_f64` turns down.
    Ok(text.parse().ok().and_then(Number::from_f64))
}

fn all_digits(text: &str, radix: u32) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_digit(radix))
}

fn integer(text: &str, radix: u32) -> Result<Number, ParseError> {
    i64::from_str_radix(text, radix)
        .map(Number::from)
        .or_else(|_| u64::from_str_radix(text, radix).map(Number::from))
        .map_err(|_| ParseError::integer_too_long())
}
