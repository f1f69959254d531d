//! The options that Kubernetes clients send with a DELETE, in its body or its query.
//!
//! Each is honoured or refused, since ignoring one would destroy what the caller meant to spare.

use serde::Deserialize;
use serde_json::Value;
use sutler_api::{CauseReason, KindInfo, ObjectMeta, nearest};

use crate::{
    core::http::{
        call::Call,
        params::{Form, Param},
    },
    support::error::{Error, Refused, Result},
};

pub(super) const PROPAGATION_POLICY: Param = Param::new(
    "propagationPolicy",
    Form::Choice(&["Background", "Foreground", "Orphan"]),
    "For Kubernetes clients. The first two change nothing. `Orphan` answers 422 for a kind that has a status.",
).for_kubernetes_clients();
pub(super) const ORPHAN_DEPENDENTS: Param = Param::new(
    "orphanDependents",
    Form::Flag,
    "The older form of `propagationPolicy=Orphan`.",
)
.for_kubernetes_clients();

const OPTIONS: [&str; 4] = [
    "dryRun",
    "preconditions",
    PROPAGATION_POLICY.name,
    ORPHAN_DEPENDENTS.name,
];
const PRECONDITIONS: [&str; 2] = ["uid", "resourceVersion"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct KubernetesOptions {
    /// `kubectl delete --dry-run=server` says so only here.
    dry_run: Option<Vec<String>>,
    preconditions: Option<Preconditions>,
    propagation_policy: Option<Propagation>,
    orphan_dependents: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preconditions {
    uid: Option<String>,
    resource_version: Option<String>,
}

#[derive(Deserialize, PartialEq)]
enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl KubernetesOptions {
    pub fn read(call: &Call, kind: &KindInfo) -> Result<Self> {
        let body = if call.has_body() {
            call.document()?
        } else {
            Value::Null
        };
        refuse_misspelt(&body, "", &OPTIONS)?;
        refuse_misspelt(&body["preconditions"], "preconditions.", &PRECONDITIONS)?;
        if let Some(name) = PRECONDITIONS
            .iter()
            .find(|it| body["preconditions"][it] == "")
        {
            let message = "is empty, so nothing can meet it; give a value, or leave it out";
            return Err(bad_request(&format!("preconditions.{name}"), message));
        }
        let options = Option::<Self>::deserialize(body).map_err(|_| {
            let message = "the body of a DELETE must be empty or a DeleteOptions, in which dryRun is a list, \
                           and propagationPolicy is Background, Foreground or Orphan";
            bad_request("", message)
        })?;
        let options = options.unwrap_or_default();
        let orphans = options.propagation_policy == Some(Propagation::Orphan)
            || options.orphan_dependents == Some(true)
            || call.params.text(&PROPAGATION_POLICY) == Some("Orphan")
            || call.params.is_on(&ORPHAN_DEPENDENTS);
        // Only a reconciled kind has anything that goes with it.
        if orphans && kind.has_status {
            let message = format!(
                "Orphan is not supported, as deleting a {} also deletes what it made; nothing was deleted. \
                 To keep an instance or a binding at its broker, first take Delete out of its managementPolicies",
                kind.kind
            );
            return Err(Error::because(
                Refused::Invalid,
                PROPAGATION_POLICY.name,
                CauseReason::Invalid,
                message,
            ));
        }
        Ok(options)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
            .as_ref()
            .is_some_and(|stages| !stages.is_empty())
    }

    /// The `uid` and `resourceVersion` that the object must have. Each is empty if any will do.
    pub fn required_metadata(self) -> ObjectMeta {
        let Preconditions {
            uid,
            resource_version,
        } = self.preconditions.unwrap_or_default();
        ObjectMeta {
            uid: uid.unwrap_or_default(),
            resource_version: resource_version.unwrap_or_default(),
            ..ObjectMeta::default()
        }
    }
}

/// Other fields are passed over, as newer clients add some. One such as `dry_run` was meant to protect.
fn refuse_misspelt(object: &Value, path: &str, known: &[&str]) -> Result<()> {
    for name in object
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
    {
        if let Some(meant) = nearest(name, known.iter().copied()).filter(|it| it != name) {
            let message = format!("unknown field; did you mean {meant:?}?");
            return Err(bad_request(&format!("{path}{name}"), &message));
        }
    }
    Ok(())
}

fn bad_request(field: &str, message: &str) -> Error {
    Error::because(Refused::BadRequest, field, CauseReason::Invalid, message)
}
