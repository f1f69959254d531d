//! ServiceBinding. An adopted one brings its credentials, since many brokers show them only once.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sutler_api::{ObjectKey, ServiceBinding};

use super::{
    conversion::Conversion,
    export::{Export, Kind},
    managed,
    secrets::{Secrets, written_by},
    transforms,
};

pub fn convert(
    conversion: &mut Conversion,
    export: &Export,
    secrets: &mut Secrets,
    manage: bool,
    left_out: &BTreeSet<(Kind, ObjectKey)>,
) -> Result<Value> {
    let entry = conversion.entry;
    let instance = conversion.take("instanceRef");
    let instance = entry.key.sibling(
        instance["name"]
            .as_str()
            .context("it has no spec.instanceRef.name")?,
    );
    ensure!(
        !left_out.contains(&(Kind::Instance, instance.clone())),
        "so is its instance"
    );
    let id = managed::adopted_id(conversion, "unbindStatus")?;
    if export.get(Kind::Instance, instance.clone()).is_none() {
        entry.report(format!("its instance {instance} is not in the input"));
    }
    let transforms = transforms::convert(entry, &conversion.take("secretTransforms"), secrets)?;

    let mut spec = managed::spec(conversion, secrets, id.as_deref(), manage)?;
    spec["instanceRef"] = json!({"name": instance.name});
    spec["secretName"] = conversion.take("secretName");
    spec["secretTransforms"] = json!(transforms);
    if id.is_some() {
        let written = written_by(entry);
        match secrets.read(&written) {
            Some(values) => {
                // The binding owns the Secret of the old name, so the copy needs another.
                let copy = secrets.free_name(entry.key.sibling(format!("{}-imported", entry.key.name)));
                secrets.make(&copy, transforms::undo(&transforms, values), &written)?;
                spec["credentialsFrom"] = json!({"secretRef": {"name": copy.name}});
            }
            None => entry.report(format!(
                "the Secret {written} is not in the input, so it gets credentials only if the broker can be asked for them"
            )),
        }
    }
    conversion.finish::<ServiceBinding>(&entry.key, spec)
}
