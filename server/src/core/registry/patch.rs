//! The two kinds of patch.
//!
//! A JSON Patch can double a document with each `copy`, or sink it with each `move`, so its operations are
//! applied one at a time against a budget, before they can use up memory or stack.

use json_patch::PatchOperation;
use serde_json::Value;
use sutler_api::{CauseReason, MAX_NESTING, MAX_OBJECT_BYTES};

use crate::{
    core::admission::too_deep,
    support::{
        document::{self, Size},
        error::{Error, Refused, Result},
    },
};

const MOST_OPERATIONS: usize = 10_000;
/// What may be copied or moved.
const BUDGET: Size = Size {
    bytes: 2 * MAX_OBJECT_BYTES,
    values: 2 * Size::OBJECT.values,
};
/// How many items of a list can be shifted for the price of a byte.
const SHIFTS_PER_BYTE: usize = 64;

pub enum Patch {
    Json(Vec<PatchOperation>),
    Merge(Value),
}

impl Patch {
    pub fn json(body: Value) -> Result<Self> {
        let malformed = |field: &str, message| {
            Error::because(Refused::BadRequest, field, CauseReason::Unparsable, message)
        };
        let Value::Array(operations) = body else {
            return Err(malformed(
                "",
                "a JSON Patch is a list of operations; send an object as application/merge-patch+json",
            ));
        };
        if operations.len() > MOST_OPERATIONS {
            return Err(Error::too_large(format!(
                "a JSON Patch has a limit of {MOST_OPERATIONS} operations; split it"
            )));
        }
        let form = "needs an op (add, remove, replace, move, copy or test), a path that starts with /, and its value or from";
        let read = |(index, operation)| {
            serde_json::from_value(operation).map_err(|_| malformed(&format!("[{index}]"), form))
        };
        operations
            .into_iter()
            .enumerate()
            .map(read)
            .collect::<Result<_>>()
            .map(Self::Json)
    }

    pub fn merge(body: Value) -> Result<Self> {
        if body.is_object() {
            return Ok(Self::Merge(body));
        }
        let message =
            "a merge patch is an object; send a list of operations as application/json-patch+json";
        Err(Error::because(
            Refused::BadRequest,
            "",
            CauseReason::Unparsable,
            message,
        ))
    }

    /// The most memory that it can add to a document, beyond its own size.
    pub(super) fn growth(&self) -> usize {
        let copies = |operation: &PatchOperation| matches!(operation, PatchOperation::Copy(_));
        match self {
            Self::Json(operations) if operations.iter().any(copies) => BUDGET.memory(),
            _ => 0,
        }
    }

    pub(super) fn apply(&self, mut document: Value) -> Result<Value> {
        match self {
            Self::Merge(patch) => json_patch::merge(&mut document, patch),
            Self::Json(operations) => {
                let mut spent = Size::default();
                for (index, operation) in operations.iter().enumerate() {
                    spent = spent + cost(operation, &document)?;
                    if !spent.fits(BUDGET) {
                        return Err(Error::too_large(format!(
                            "the patch copies or moves more than the limit of 1 MiB and {} values for an object allows",
                            Size::OBJECT.values
                        )));
                    }
                    json_patch::patch_unsafe(&mut document, std::slice::from_ref(operation)).map_err(|fault| {
                        let message = format!("operation {index} of the patch failed: {}; read the object and check the path", fault.kind);
                        Error::because(Refused::Invalid, operation.path().as_str(), CauseReason::PatchFailed, message)
                    })?;
                }
            }
        }
        Ok(document)
    }
}

/// Also refuses an operation that would nest the document too deeply.
fn cost(operation: &PatchOperation, document: &Value) -> Result<Size> {
    let (placed, source) = match operation {
        PatchOperation::Add(add) => (Some(&add.value), None),
        PatchOperation::Replace(replace) => (Some(&replace.value), None),
        PatchOperation::Copy(copy) => (document.pointer(copy.from.as_str()), Some(&copy.from)),
        PatchOperation::Move(shift) => (document.pointer(shift.from.as_str()), Some(&shift.from)),
        PatchOperation::Remove(_) | PatchOperation::Test(_) => (None, None),
    };
    if placed.is_some_and(|value| operation.path().count() + document::depth(value) > MAX_NESTING) {
        return Err(too_deep());
    }
    let lists = [Some(operation.path()), source.map(|from| &**from)]
        .into_iter()
        .flatten();
    let shifted: usize = lists
        .filter_map(|path| Some(document.pointer(path.parent()?.as_str())?.as_array()?.len()))
        .sum();
    let carried = source.and(placed).map(Size::of).unwrap_or_default();
    Ok(Size {
        bytes: carried.bytes + shifted / SHIFTS_PER_BYTE,
        ..carried
    })
}
