//! Checks JSON against the published schema of a type.
//!
//! serde stops at the first fault and cannot suggest a name. This walk reports every fault and takes the
//! faulty parts out, so that what is left always deserialises and the other checks can still run.

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::ToSchema;

use crate::{CauseReason, Duration, Faults, JsonObject, Timestamp, suggestion};

/// The form that a JSON value must have.
#[derive(Debug)]
pub enum Shape {
    Any,
    Boolean,
    Integer { min: i128, max: i128 },
    Number,
    Text,
    Duration,
    Timestamp,
    OneOf(Vec<String>),
    List(Box<Shape>),
    Map(Box<Shape>),
    Fields(BTreeMap<String, Shape>),
}

impl Shape {
    pub fn of<T: ToSchema>() -> Self {
        let mut named = Vec::new();
        T::schemas(&mut named);
        let as_json = |schema| serde_json::to_value(schema).unwrap_or_default();
        let named = named
            .into_iter()
            .map(|(name, schema)| (name, as_json(schema)))
            .collect();
        Self::from_schema(&as_json(T::schema()), &named)
    }

    fn from_schema(schema: &Value, named: &JsonObject) -> Self {
        if let Some((_, name)) = schema["$ref"]
            .as_str()
            .and_then(|target| target.rsplit_once('/'))
        {
            return match named.get(name) {
                _ if name == "Duration" => Self::Duration,
                Some(schema) => Self::from_schema(schema, named),
                None => Self::Any,
            };
        }
        if let Some(choices) = schema["oneOf"].as_array() {
            let mut choices = choices.iter().filter(|choice| choice["type"] != "null");
            return match (choices.next(), choices.next()) {
                (Some(only), None) => Self::from_schema(only, named),
                _ => Self::Any,
            };
        }
        if let Some(values) = schema["enum"].as_array() {
            return Self::OneOf(
                values
                    .iter()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
            );
        }
        let inner = |key: &str| Box::new(Self::from_schema(&schema[key], named));
        let unsigned = schema["minimum"]
            .as_f64()
            .is_some_and(|minimum| minimum >= 0.0);
        match (
            schema["type"].as_str().or(schema["type"][0].as_str()),
            schema["format"].as_str(),
        ) {
            (Some("boolean"), _) => Self::Boolean,
            (Some("integer"), format) => {
                let max = i128::from(if format == Some("int32") {
                    i32::MAX.into()
                } else {
                    i64::MAX
                });
                Self::Integer {
                    min: if unsigned { 0 } else { -max },
                    max,
                }
            }
            (Some("number"), _) => Self::Number,
            (Some("string"), Some("date-time")) => Self::Timestamp,
            (Some("string"), _) => Self::Text,
            (Some("array"), _) => Self::List(inner("items")),
            (Some("object"), _) => match schema["properties"].as_object() {
                Some(fields) => Self::Fields(
                    fields
                        .iter()
                        .map(|(name, field)| (name.clone(), Self::from_schema(field, named)))
                        .collect(),
                ),
                None => Self::Map(inner("additionalProperties")),
            },
            _ => Self::Any,
        }
    }

    /// The shape of the field at a dotted path.
    pub fn field(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |shape, name| match shape {
            Self::Fields(fields) => fields.get(name),
            _ => None,
        })
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(
            self,
            Self::Any | Self::List(_) | Self::Map(_) | Self::Fields(_)
        )
    }

    /// Reports and removes what does not fit, and drops typed fields that are `null`, `{}` or `[]`.
    ///
    /// `path` is where `value` stands in the request. Returns whether `value` itself can be used.
    pub fn conform(&self, value: &mut Value, path: &str, faults: &mut Faults) -> bool {
        self.walk(value, &mut path.to_owned(), faults)
    }

    fn walk(&self, value: &mut Value, path: &mut String, faults: &mut Faults) -> bool {
        match (self, value) {
            (Self::Map(item), Value::Object(_)) if matches!(**item, Self::Any) => {}
            (Self::Map(item), Value::Object(entries)) => entries.retain(|name, value| {
                !value.is_null()
                    && within(path, Step::Field(name), |path| {
                        item.walk(value, path, faults)
                    })
            }),
            (Self::List(item), Value::Array(items)) => {
                let mut indexes = 0..;
                items.retain_mut(|value| {
                    let step = Step::Index(indexes.next().unwrap_or_default());
                    within(path, step, |path| {
                        item.walk(value, path, faults) || item.stand_in(value)
                    })
                });
            }
            (Self::Fields(fields), Value::Object(entries)) => entries.retain(|name, value| {
                within(path, Step::Field(name), |path| match fields.get(name) {
                    Some(shape) => {
                        !value.is_null()
                            && shape.walk(value, path, faults)
                            && !shape.is_empty(value)
                    }
                    None => {
                        report_unknown(name, fields, path, faults);
                        false
                    }
                })
            }),
            (_, value) => {
                if let Err(message) = self.accept(value) {
                    faults.invalid(path.as_str(), message);
                    return false;
                }
            }
        }
        true
    }

    /// Keeps the place of an unusable item, so that later faults name the right index.
    fn stand_in(&self, value: &mut Value) -> bool {
        *value = Value::Object(JsonObject::new());
        matches!(self, Self::Fields(_))
    }

    fn is_empty(&self, value: &Value) -> bool {
        !matches!(self, Self::Any)
            && (value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(JsonObject::is_empty))
    }

    /// Messages never quote the value, which may be a Secret's.
    fn accept(&self, value: &Value) -> Result<(), String> {
        let text = value.as_str();
        let (fits, form) = match self {
            Self::Any => return Ok(()),
            Self::Duration => return text.unwrap_or_default().parse::<Duration>().map(drop),
            Self::Integer { min, max } => {
                let fits = value
                    .as_i64()
                    .is_some_and(|number| (*min..=*max).contains(&number.into()));
                return fits
                    .then_some(())
                    .ok_or_else(|| format!("must be a whole number from {min} to {max}"));
            }
            Self::OneOf(choices) => {
                let fits = choices.iter().any(|choice| Some(choice.as_str()) == text);
                return fits
                    .then_some(())
                    .ok_or_else(|| format!("must be one of {}", choices.join(", ")));
            }
            Self::Boolean => (value.is_boolean(), "true or false"),
            Self::Number => (value.is_number(), "a number"),
            Self::Text => (text.is_some(), "a string; put it in quotes"),
            Self::Timestamp => (
                text.is_some_and(|text| text.parse::<Timestamp>().is_ok()),
                "a time such as 2030-01-31T12:00:00Z",
            ),
            Self::List(_) => (false, "a list"),
            Self::Map(_) | Self::Fields(_) => (false, "an object"),
        };
        fits.then_some(()).ok_or_else(|| format!("must be {form}"))
    }
}

enum Step<'a> {
    Field(&'a str),
    Index(usize),
}

fn within(path: &mut String, step: Step<'_>, visit: impl FnOnce(&mut String) -> bool) -> bool {
    let length = path.len();
    match step {
        Step::Field(name) if path.is_empty() => path.push_str(name),
        Step::Field(name) => path.extend([".", name]),
        Step::Index(index) => path.push_str(&format!("[{index}]")),
    }
    let keep = visit(path);
    path.truncate(length);
    keep
}

fn report_unknown(name: &str, fields: &BTreeMap<String, Shape>, path: &str, faults: &mut Faults) {
    if faults.is_full() {
        return;
    }
    let cure =
        suggestion(name, fields.keys().map(String::as_str)).unwrap_or("remove it".to_owned());
    faults.add(
        path,
        CauseReason::UnknownField,
        format!("unknown field; {cure}"),
    );
}
