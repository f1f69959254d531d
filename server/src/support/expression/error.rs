//! Why an expression failed, in words that are safe to show.
//!
//! The interpreter's own messages quote operands, which may be credentials. These quote only the source.

use cel::ExecutionError;

/// What is wrong with an expression. Never holds a value that it read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExpressionError(String);

impl ExpressionError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(super) fn too_costly() -> Self {
        Self::new(
            "the expression passed the limit on work and size; nest fewer loops, or give it less data",
        )
    }

    pub(super) fn describing(error: &ExecutionError, source: &str) -> Self {
        Self(match error {
            ExecutionError::NoSuchKey(key) if source.contains(key.as_str()) => {
                format!("there is no key {key:?}; test for it with has()")
            }
            ExecutionError::NoSuchKey(_) => "a map lacks the key that was asked for".to_owned(),
            // These two name only functions and types.
            ExecutionError::NoSuchOverload(overload) => overload.to_string(),
            ExecutionError::UndeclaredReference(name) => format!("{name} cannot be used that way"),
            ExecutionError::FunctionError { function, .. } => {
                format!("{}() cannot use its arguments", function.replace('@', ""))
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                "division by zero".to_owned()
            }
            ExecutionError::Overflow(..) => "a number overflowed".to_owned(),
            ExecutionError::IndexOutOfBounds(_) => "an index is outside its list".to_owned(),
            ExecutionError::DuplicateKey(_) => "a map is given the same key twice".to_owned(),
            _ => "a value has the wrong type for what is done with it".to_owned(),
        })
    }
}
