//! Selectors, as labels, fields and catalog restrictions use them: `a=b,c!=d,e in (f, g),!h`.

use std::str::FromStr;

/// Requirements that must all hold. The empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// `None` asks only that the key be there.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys that it asks about.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }

    /// The one value that it allows for `key`, if it pins one.
    pub fn pinned(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find_map(|requirement| match requirement.values.as_deref() {
                Some([value]) if requirement.key == key && !requirement.negated => {
                    Some(value.as_str())
                }
                _ => None,
            })
    }

    pub fn matches<V: AsRef<str>>(&self, value_of: impl Fn(&str) -> Option<V>) -> bool {
        self.0.iter().all(|requirement| {
            let found = value_of(&requirement.key).is_some_and(|value| {
                requirement
                    .values
                    .as_ref()
                    .is_none_or(|values| values.iter().any(|it| it == value.as_ref()))
            });
            found != requirement.negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let ends_term = |letter| {
            in_set = letter == '(' || in_set && letter != ')';
            letter == ',' && !in_set
        };
        let parse = |term: &str| {
            requirement(term.trim()).ok_or_else(|| {
                format!("cannot read {term:?}; write key=value, key!=value, key in (a, b), key notin (a, b), key or !key")
            })
        };
        text.split(ends_term)
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let is_key_letter = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
    let (absent, term) = term
        .strip_prefix('!')
        .map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) = term.split_at(
        term.find(|letter| !is_key_letter(letter))
            .unwrap_or(term.len()),
    );
    let rest = rest.trim_start();
    let after = |operator| rest.strip_prefix(operator).filter(|_| !absent);
    let (values, negated) = if rest.is_empty() {
        (None, absent)
    } else if let Some(text) = after("!=") {
        (Some(vec![value(text)?]), true)
    } else if let Some(text) = after("==").or_else(|| after("=")) {
        (Some(vec![value(text)?]), false)
    } else if let Some(text) = after("notin") {
        (Some(set(text)?), true)
    } else {
        (Some(set(after("in")?)?), false)
    };
    (!key.is_empty()).then(|| Requirement {
        key: key.to_owned(),
        values,
        negated,
    })
}

fn value(text: &str) -> Option<String> {
    (!text.contains(['=', '(', ')', '!'])).then(|| text.trim().to_owned())
}

fn set(text: &str) -> Option<Vec<String>> {
    let inner = text.trim_start().strip_prefix('(')?.strip_suffix(')')?;
    Some(inner)
        .filter(|inner| !inner.trim().is_empty())?
        .split(',')
        .map(value)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_selects_as_in_kubernetes() {
        let labels = |key: &str| (key == "tier").then_some("gold");
        for (text, matches) in [
            ("", true),
            ("tier=gold", true),
            ("tier == gold", true),
            ("tier!=gold", false),
            ("zone!=eu", true),
            ("tier in (silver, gold)", true),
            ("tier notin (silver,gold)", false),
            ("zone notin (eu)", true),
            ("tier,!zone", true),
            ("tier in (gold),zone", false),
        ] {
            assert_eq!(
                text.parse::<Selector>().unwrap().matches(labels),
                matches,
                "{text}"
            );
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in [
            "=x", "a in x", "a in ()", "a in (x", "a,,b", "!a=b", "a===b", "a b", "é",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
