//! Keeps the values of Secrets out of a broker's words, which end up in status, Events and logs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::call::encode;

const MASK: &str = "<redacted>";
/// Masking anything shorter would eat ordinary words.
const SHORTEST_SECRET: usize = 6;
const LONGEST_TEXT: usize = 2000;

/// The strings that one call took from Secrets.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
}

impl Redactor {
    /// Adds every string within `value`, and every number long enough to be a code.
    pub fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text),
            Value::Number(number) => self.add_text(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(members) => members.values().for_each(|member| self.add(member)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds `text` as it is, and as a broker that quotes a request body or a URL would show it.
    pub fn add_text(&mut self, text: &str) {
        if text.chars().count() < SHORTEST_SECRET {
            return;
        }
        let quoted = Value::from(text).to_string();
        let escaped = quoted.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        self.secrets.extend(escaped.map(str::to_owned));
        self.secrets.extend([encode(text), text.to_owned()]);
    }

    /// `text` with the secrets masked.
    pub fn redact(&self, text: &str) -> String {
        self.redact_start(text, text.len())
    }

    /// `text` with the secrets masked, short enough for a message, and free of terminal controls.
    pub fn clean(&self, text: &str) -> String {
        let end = text.floor_char_boundary(LONGEST_TEXT);
        let mut cleaned = self.redact_start(text, end).replace(char::is_control, " ");
        if end < text.len() {
            cleaned.push('…');
        }
        cleaned
    }

    /// Marking first hides all of two secrets that overlap, and of one that the cut at `end` splits.
    fn redact_start(&self, text: &str, end: usize) -> String {
        let mut hidden = vec![false; end];
        for secret in &self.secrets {
            let reach = text.ceil_char_boundary(end + secret.len());
            for (start, _) in text[..reach].match_indices(secret) {
                hidden[start.min(end)..(start + secret.len()).min(end)].fill(true);
            }
        }
        let mut redacted = String::new();
        for (index, letter) in text[..end].char_indices() {
            if !hidden[index] {
                redacted.push(letter);
            } else if index == 0 || !hidden[index - 1] {
                redacted.push_str(MASK);
            }
        }
        redacted
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_part_of_a_secret_survives() {
        let mut redactor = Redactor::default();
        redactor.add(&json!({"a": ["hunter2", "er2-and-more"], "b": "say \"é\"", "c": "admin"}));
        let padding = "x".repeat(LONGEST_TEXT - 3);
        for (text, cleaned, reason) in [
            ("admin: hunter2!", "admin: <redacted>!", "short values stay"),
            ("hunter2-and-more", "<redacted>", "two secrets overlap"),
            (
                r#"got "say \"é\"""#,
                r#"got "<redacted>""#,
                "quoted as JSON",
            ),
            ("?q=say%20%22%C3%A9%22", "?q=<redacted>", "quoted in a URL"),
            ("a\u{1b}[2J", "a [2J", "a terminal control"),
            (
                &format!("{padding}hunter2"),
                &format!("{padding}<redacted>…"),
                "split by the cut",
            ),
        ] {
            assert_eq!(redactor.clean(text), cleaned, "{reason}");
        }
    }
}
