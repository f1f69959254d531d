//! What instances and bindings share: their parameters, and whether the broker has them already.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    conversion::{Conversion, is_unset},
    secrets::Secrets,
};
use crate::cli::output::items;

const REDACTED: &str = "<redacted>";

/// The id to adopt, or `None` for an object that no broker has heard of.
///
/// `cleanup_field` names the status field that says whether a DELETE is owed to the broker.
pub fn adopted_id(conversion: &mut Conversion, cleanup_field: &str) -> Result<Option<String>> {
    let entry = conversion.entry;
    let status = &entry.value["status"];
    let id = match conversion.take("externalID") {
        Value::Null => None,
        Value::String(id) => Some(id),
        _ => bail!("spec.externalID is not text; put it in quotes"),
    };
    ensure!(
        entry.value["metadata"]["deletionTimestamp"].is_null(),
        "it is being deleted; let Service Catalog finish"
    );
    let is_busy = !is_unset(&status["currentOperation"])
        || status["asyncOpInProgress"] == true
        || status["orphanMitigationInProgress"] == true;
    ensure!(
        !is_busy,
        "an operation is in progress; export it again once that has ended"
    );

    let is_ready = items(&status["conditions"])
        .iter()
        .any(|it| it["type"] == "Ready" && it["status"] == "True");
    if is_ready
        || status["provisionStatus"] == "Provisioned"
        || status["externalProperties"].is_object()
    {
        return id
            .context("it exists at the broker, but has no spec.externalID")
            .map(Some);
    }
    match status[cleanup_field].as_str().unwrap_or_default() {
        "NotRequired" | "Succeeded" => {
            entry.report(
                "it does not exist at the broker, so applying will create it, under a new id",
            );
            Ok(None)
        }
        "" => {
            if id.is_some() {
                entry.report("it has an id but no status, so it is adopted; remove spec.externalID to have it created");
            }
            Ok(id)
        }
        _ => bail!(
            "its creation failed, and the broker may hold part of it; delete it in Service Catalog"
        ),
    }
}

/// The spec fields that both kinds have.
pub fn spec(
    conversion: &mut Conversion,
    secrets: &mut Secrets,
    id: Option<&str>,
    manage: bool,
) -> Result<Value> {
    let mut sources = Vec::new();
    for source in items(&conversion.take("parametersFrom")) {
        let reference = &source["secretKeyRef"];
        let (name, key) = (reference["name"].as_str().zip(reference["key"].as_str()))
            .context("each of spec.parametersFrom needs secretKeyRef.name and secretKeyRef.key")?;
        secrets.carry_parameters(conversion.entry, name, key)?;
        sources.push(json!({"secretRef": {"name": name, "key": key}}));
    }
    Ok(json!({
        "externalID": id,
        "managementPolicies": (manage && id.is_some()).then_some(["*"]),
        "parameters": parameters(conversion),
        "parametersFrom": sources,
    }))
}

/// An adoption's spec is taken as what the broker has, so a change that it never accepted must not be in it.
fn parameters(conversion: &mut Conversion) -> Value {
    let wanted = conversion.take("parameters");
    let Some(accepted) =
        conversion.entry.value["status"]["externalProperties"]["parameters"].as_object()
    else {
        return wanted;
    };
    let mut accepted = accepted.clone();
    accepted.retain(|_, value| value != REDACTED);
    if wanted
        .as_object()
        .map_or(!accepted.is_empty(), |wanted| *wanted != accepted)
    {
        conversion.entry.report(
            "spec.parameters differs from what the broker accepted, which is carried over instead",
        );
    }
    accepted.into()
}
