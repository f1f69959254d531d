//! The faults of a request, gathered so that all of them are reported at once.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reason;

/// Enough to fix a request in one go, and a bound on the reply to a body made of faults.
const MOST_FAULTS: usize = 100;

reasons! {
    /// Why a request was refused.
    CauseReason {
        /// A needed field is missing.
        Required,
        /// A value has the wrong type or form.
        Invalid,
        /// The kind has no such field.
        UnknownField,
        /// Something is given twice.
        Duplicate,
        /// The field cannot change now.
        Immutable,
        /// A size, depth or count is past its limit.
        LimitExceeded,
        /// The body cannot be parsed.
        Unparsable,
        /// A patch does not apply to the object.
        PatchFailed,
        /// The caller's roles do not allow it.
        Forbidden,
        /// `resourceVersion`, `uid` or `ifGeneration` names a version that is not the newest.
        StaleVersion,
        /// The object that a field names does not exist, or is not visible from this namespace.
        NotFound,
        /// Several brokers offer the class, or the class has several plans.
        Ambiguous,
        /// The class or plan has left its broker's catalog.
        Withdrawn,
        /// The instance's plan does not allow a change of plan.
        PlanNotUpdatable,
        /// The plan does not allow bindings.
        NotBindable,
        /// Parameters break their schema.
        SchemaViolation,
        /// Another object holds that id or name.
        AlreadyHeld,
        /// Other objects depend on this one.
        InUse,
        /// The object is annotated `sutler/protected`.
        Protected,
        /// The object, or the one that it needs, is being deleted.
        Deleting,
        /// The binding has no credentials yet.
        NotReady,
        /// A binding owns this Secret.
        OwnedByBinding,
        /// Another plan is running on the Stack.
        PlanRunning,
        /// A Policy's rule refused it.
        PolicyDenied,
        /// A Quota has no room for it.
        QuotaExceeded,
    }
}

/// One fault of a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Cause {
    /// The path of the field, such as `spec.parametersFrom[0].key`; empty for the whole request.
    pub field: String,
    /// One stable word.
    pub reason: String,
    /// What is wrong, and the cure.
    pub message: String,
}

impl Cause {
    pub fn new(field: impl Into<String>, reason: impl Reason, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            reason: reason.as_str().to_owned(),
            message: message.into(),
        }
    }
}

/// The faults found so far.
#[derive(Clone, Debug, Default)]
pub struct Faults(Vec<Cause>);

impl Faults {
    pub fn add(
        &mut self,
        field: impl Into<String>,
        reason: CauseReason,
        message: impl Into<String>,
    ) {
        self.extend([Cause::new(field, reason, message)]);
    }

    pub fn invalid(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.add(field, CauseReason::Invalid, message);
    }

    /// Reports a missing field, unless it is missing because it, or its parent, was unusable.
    pub fn required(&mut self, field: impl Into<String>, cure: &str) {
        let field = field.into();
        let explains = |cause: &Cause| {
            field
                .strip_prefix(&cause.field)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        if !self.0.iter().any(explains) {
            self.add(field, CauseReason::Required, format!("is required; {cure}"));
        }
    }

    /// Reports `field` if it differs between two versions of an object.
    pub fn fixed<T: PartialEq>(&mut self, field: &str, old: &T, new: &T) {
        if old != new {
            self.add(
                field,
                CauseReason::Immutable,
                "cannot change; keep its value, or create another object",
            );
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether further faults would be dropped, so that a costly search can stop.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_FAULTS
    }

    pub fn into_causes(self) -> Vec<Cause> {
        self.0
    }
}

impl Extend<Cause> for Faults {
    fn extend<I: IntoIterator<Item = Cause>>(&mut self, causes: I) {
        for cause in causes {
            if !self.is_full() && !self.0.contains(&cause) {
                self.0.push(cause);
            }
        }
    }
}
