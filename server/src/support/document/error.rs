//! Why bytes were refused, in words that hold none of their values.

use sutler_api::{MAX_NESTING, MAX_OBJECT_BYTES};

/// The longest part of a key that a message repeats.
const SHOWN_KEY_CHARS: usize = 64;

/// With this key, serde_json reads an object as something else, so it could not be kept as given.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseErrorKind {
    Syntax,
    DuplicateKey,
    TooLarge,
    TooDeep,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    pub kind: ParseErrorKind,
    /// Gives the line and column, or names the limit.
    pub message: String,
}

impl ParseError {
    pub(super) fn syntax(message: impl Into<String>) -> Self {
        Self {
            kind: ParseErrorKind::Syntax,
            message: message.into(),
        }
    }

    pub(super) fn duplicate_key(key: &str) -> Self {
        let key: String = key.chars().take(SHOWN_KEY_CHARS).collect();
        Self {
            kind: ParseErrorKind::DuplicateKey,
            message: format!("duplicate key {key:?}"),
        }
    }

    pub(super) fn too_large() -> Self {
        Self {
            kind: ParseErrorKind::TooLarge,
            message: format!(
                "the document is over the limit of 1 MiB ({MAX_OBJECT_BYTES} bytes), \
                 counting what any aliases expand to"
            ),
        }
    }

    pub(super) fn too_many_values(limit: super::Size) -> Self {
        Self {
            kind: ParseErrorKind::TooLarge,
            message: format!(
                "the document is over {}, counting what any aliases expand to; make it smaller, or send its data as one string",
                limit.values_limit()
            ),
        }
    }

    pub(super) fn too_deep() -> Self {
        Self {
            kind: ParseErrorKind::TooDeep,
            message: format!("nesting is deeper than the limit of {MAX_NESTING} levels"),
        }
    }

    pub(super) fn integer_too_long() -> Self {
        Self::syntax("an integer does not fit in 64 bits; put it in quotes to keep it as text")
    }

    pub(super) fn at(mut self, line: usize, column: usize) -> Self {
        self.message = format!("{} at line {line} column {column}", self.message);
        self
    }

    /// Names what copying from a web page leaves in `text`, which a parser's own words do not give away.
    pub(super) fn with_likely_cause(self, text: &str) -> Self {
        let starts_a_line = |mark| text.lines().any(|line| line.trim_start().starts_with(mark));
        let cause = match self.kind {
            ParseErrorKind::Syntax if text.trim_start().starts_with("```") => {
                "remove the ``` lines"
            }
            ParseErrorKind::Syntax if text.contains('\0') => {
                "the text has NUL characters, as UTF-32 does; save it as UTF-8"
            }
            ParseErrorKind::Syntax if starts_a_line("//") => "JSON and YAML have no // comments",
            ParseErrorKind::Syntax if text.contains('\u{A0}') => {
                "the text has no-break spaces (U+00A0), which do not count as spaces"
            }
            _ => return self,
        };
        self.with_cure(cause)
    }

    pub(super) fn with_cure(mut self, cure: &str) -> Self {
        self.message = format!("{}; {cure}", self.message);
        self
    }

    /// Places the error just after `before`, the part of the input that precedes it.
    pub(super) fn after(self, before: &str) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        self.at(before.split('\n').count(), last_line.chars().count() + 1)
    }
}

pub(super) fn check_key(key: &str) -> Result<(), ParseError> {
    if key == RESERVED_KEY {
        return Err(ParseError::syntax(format!(
            "the key {RESERVED_KEY:?} is reserved"
        )));
    }
    Ok(())
}
