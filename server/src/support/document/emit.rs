//! YAML that means the same to 1.1 readers (kubectl, PyYAML) and 1.2 readers.
//!
//! The two disagree about words such as `no` and digits such as `1:30`, so text goes unquoted only
//! when it is plainly a word to both.

use serde_json::{Number, Value};

/// Words that some reader takes for a boolean, null or number, in any letter case.
const RESERVED_WORDS: [&str; 12] = [
    "y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity",
];

/// YAML allows 1024 characters before a key's colon; a longer key needs the `?` form.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document in block style, ending in a line break.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write_node(&mut out, value, 0);
    out
}

/// Writes from the present column, and indents the lines that follow by `indent`.
fn write_node(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (position, (key, value)) in fields.iter().enumerate() {
                if position > 0 {
                    out.push_str(&margin);
                }
                write_field(out, key, value, &margin);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                if position > 0 {
                    out.push_str(&margin);
                }
                out.push_str("- ");
                write_node(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && suits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                let margin = if line.is_empty() { "" } else { &margin };
                out.extend([margin, line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&one_line(text), "\n"]),
        Value::Number(number) => out.extend([&numeral(number), "\n"]),
        _ => out.extend([&value.to_string(), "\n"]),
    }
}

fn write_field(out: &mut String, key: &str, value: &Value, margin: &str) {
    let key = one_line(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        out.extend(["? ", &key, "\n", margin, ":"]);
    } else {
        out.extend([&key, ":"]);
    }
    match value {
        Value::Object(fields) if !fields.is_empty() => out.extend(["\n", margin, "  "]),
        Value::Array(items) if !items.is_empty() => out.extend(["\n", margin, "  "]),
        _ => out.push(' '),
    }
    write_node(out, value, margin.len() + 2);
}

/// To YAML 1.1 a float has a dot, and its exponent a sign.
fn numeral(number: &Number) -> String {
    let text = number.to_string();
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text;
    };
    let dot = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) {
        ""
    } else {
        "+"
    };
    format!("{mantissa}{dot}e{sign}{exponent}")
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
        )
}

fn suits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn is_plainly_a_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " -_./:,@=+()'".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !RESERVED_WORDS
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
}

fn one_line(text: &str) -> String {
    if is_plainly_a_word(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if needs_escape(c) => quoted.push_str(&format!("\\u{:04X}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted
}
