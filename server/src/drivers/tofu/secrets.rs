//! The values that a run's messages and plans must not show.
//!
//! OpenTofu hides what is marked as sensitive. The mark is lost when a provider copies a value, and a parameter
//! from a Secret may never have had one, so values are also looked for.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::osb::Redactor;

#[derive(Default)]
pub struct Secrets {
    redactor: Redactor,
    /// The redactor leaves out short ones, but a whole value can be matched at any length.
    whole: BTreeSet<String>,
}

/// The strings and numbers within `value`.
fn texts_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(members) => members.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

impl Secrets {
    pub fn add(&mut self, value: &Value) {
        for text in texts_in(value) {
            // A program may print one line of a key.
            text.lines()
                .for_each(|line| self.redactor.add_text(line.trim()));
            self.redactor.add_text(&text);
            self.whole.insert(text);
        }
    }

    /// Adds the parts of `value` for which `marks`, of the same shape, has `true`.
    pub fn add_marked(&mut self, value: &Value, marks: &Value) {
        match marks {
            Value::Bool(true) => self.add(value),
            Value::Array(marks) => {
                (marks.iter().enumerate()).for_each(|(at, it)| self.add_marked(&value[at], it))
            }
            Value::Object(marks) => marks
                .iter()
                .for_each(|(name, it)| self.add_marked(&value[name], it)),
            _ => {}
        }
    }

    pub fn are_in(&self, value: &Value) -> bool {
        let json = value.to_string();
        texts_in(value).iter().any(|text| self.whole.contains(text))
            || self.redactor.redact(&json) != json
    }

    pub fn clean(&self, text: &str) -> String {
        self.redactor.clean(text)
    }
}
