//! Strict JSON in one pass. serde_json alone would keep the last of two equal keys and round long integers.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};
use sutler_api::MAX_NESTING;

use super::{
    error::{ParseError, ParseErrorKind, check_key},
    parsed::Document,
    size::{LIST, MAP, Size},
};

/// Appends up to `enough` values of the text to `documents`, so that those before an error can be seen.
pub(super) fn read(
    text: &str,
    limit: Size,
    enough: usize,
    documents: &mut Vec<Document>,
) -> Result<(), ParseError> {
    let notes = Notes {
        limit,
        ..Notes::default()
    };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    // `end` fails while anything but white space is left, and says where that starts.
    while documents.len() < enough
        && let Err(next) = deserializer.end()
    {
        let seed = Strict {
            depth: 0,
            notes: &notes,
        };
        let value = seed
            .deserialize(&mut deserializer)
            .map_err(|error| ParseError {
                kind: notes.refusal.get().unwrap_or(ParseErrorKind::Syntax),
                message: error.to_string(),
            })?;
        documents.push(Document {
            line: next.line(),
            value,
        });
    }
    if notes.saw_huge_number.get() {
        refuse_long_integers(text)?;
    }
    Ok(())
}

/// What the visitor learns that serde's types cannot carry out.
#[derive(Default)]
struct Notes {
    limit: Size,
    values: Cell<usize>,
    refusal: Cell<Option<ParseErrorKind>>,
    saw_huge_number: Cell<bool>,
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    notes: &'a Notes,
}

impl Strict<'_> {
    fn refuse<E: de::Error>(self, error: ParseError) -> E {
        self.notes.refusal.set(Some(error.kind));
        E::custom(error.message)
    }

    fn count<E: de::Error>(self, values: usize) -> Result<(), E> {
        self.notes.values.update(|count| count + values);
        if self.notes.values.get() > self.notes.limit.values {
            return Err(self.refuse(ParseError::too_many_values(self.notes.limit)));
        }
        Ok(())
    }

    /// Enters a list or map that counts as `values`, of which one is counted already.
    fn inside<E: de::Error>(self, values: usize) -> Result<Self, E> {
        self.count(values - 1)?;
        if self.depth == MAX_NESTING {
            return Err(self.refuse(ParseError::too_deep()));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.count::<D::Error>(1)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.abs() >= i64::MAX as f64 {
            self.notes.saw_huge_number.set(true);
        }
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let inside = self.inside::<A::Error>(LIST)?;
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let inside = self.inside::<A::Error>(MAP)?;
        let mut fields = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            self.count::<A::Error>(1)?;
            check_key(&key).map_err(|error| self.refuse(error))?;
            match fields.entry(key) {
                Entry::Vacant(place) => place.insert(source.next_value_seed(inside)?),
                Entry::Occupied(taken) => {
                    return Err(self.refuse(ParseError::duplicate_key(taken.key())));
                }
            };
        }
        Ok(Value::Object(fields))
    }
}

/// The visitor gets `1e30` and a 31-digit integer as the same float. Only the text tells them apart.
fn refuse_long_integers(text: &str) -> Result<(), ParseError> {
    let (mut in_string, mut escaped) = (false, false);
    let mut offset = 0;
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if !in_string && is_long_integer(word) {
            let before = text.get(..offset).unwrap_or_default();
            return Err(ParseError::integer_too_long().after(before));
        }
        let delimiter_is_escaped = escaped && piece.len() == 1;
        in_string ^= piece.ends_with('"') && !delimiter_is_escaped;
        escaped = piece.ends_with('\\') && !delimiter_is_escaped;
        offset += piece.len();
    }
    Ok(())
}

fn is_long_integer(word: &str) -> bool {
    let digits = word.strip_prefix('-').unwrap_or(word);
    !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.parse::<i64>().is_err()
        && word.parse::<u64>().is_err()
}
