//! What the digits of a YAML scalar mean.
//!
//! serde-saphyr's options cannot say this: it would turn the hash `12e3456` into `.inf`, `-012.5` and `0b1` into
//! numbers, and round an integer of 40 digits.

use serde_json::{Number, Value};

use super::error::ParseError;

/// Whose rules give an unquoted scalar its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The 1.2 core schema, less what would change a user's digits. `0123` is 83 to one reader and 123 to
    /// another, and JSON has no `.inf`, so both stay text.
    Core,
    /// YAML 1.1 as kubectl reads it: `yes` is true, `0644` is 420 and `1_000` is 1000.
    Kubernetes,
}

/// The value of a scalar that looks like a number. It has quotes only after a tag such as `!!int`.
pub(super) fn number(written: &str, dialect: Dialect) -> Result<Value, ParseError> {
    let written = written.trim().trim_matches(['"', '\'']);
    let text = written.replace('_', "").to_lowercase();
    let unsigned = text.trim_start_matches(['+', '-']);
    let sign = text.strip_suffix(unsigned).unwrap_or_default();
    let (radix, digits) = match (unsigned.split_at_checked(2), dialect) {
        (Some(("0x", digits)), _) => (16, digits),
        (Some(("0o", digits)), _) => (8, digits),
        (Some(("0b", digits)), _) => (2, digits),
        (_, Dialect::Kubernetes) if is_old_octal(unsigned) => (8, unsigned),
        _ => (10, unsigned),
    };
    let is_not_core = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9' | b'b', ..])
        || (radix != 10 && !sign.is_empty());
    if dialect == Dialect::Core && is_not_core {
        return Ok(written.into());
    }
    if digits.chars().all(|digit| digit.is_digit(radix)) {
        let integer = i128::from_str_radix(&format!("{sign}{digits}"), radix).ok();
        let fitting = integer.and_then(Number::from_i128).map(Value::Number);
        return fitting.ok_or_else(ParseError::integer_too_long);
    }
    Ok(match text.parse().ok().filter(|it: &f64| it.is_finite()) {
        // Go writes a whole float as an integer.
        Some(float) if dialect == Dialect::Kubernetes && float as i64 as f64 == float => {
            (float as i64).into()
        }
        Some(float) => float.into(),
        None => written.into(),
    })
}

fn is_old_octal(digits: &str) -> bool {
    digits.starts_with('0') && digits.chars().all(|digit| digit.is_digit(8))
}

pub(super) fn is_grouped(written: &str) -> bool {
    written.contains('_')
        && !written.starts_with('_')
        && written.replace('_', "").parse::<f64>().is_ok()
}
