//! A Broker with the scheme `tofu`, and its Secret.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use sutler_api::{BrokerSpec, Faults, JsonObject};
use tokio::sync::Semaphore;

use super::{Tofu, installation::installation};
use crate::drivers::driver::{Config, Driver, Failure, Result};

const LONGEST_PATIENCE: Duration = Duration::from_secs(20);
/// These would break a run, move the state or have secrets logged. The list stops mistakes only: many other
/// variables choose the code that runs.
const RESERVED_NAMES: &[&str] = &[
    "PATH",
    "HOME",
    "TMPDIR",
    "ENV",
    "BASH_ENV",
    "TF_DATA_DIR",
    "TF_WORKSPACE",
    "TF_ENCRYPTION",
    "TF_REATTACH_PROVIDERS",
];
const RESERVED_PREFIXES: &[&str] = &["LD_", "DYLD_", "BASH_FUNC_", "TF_CLI_ARGS", "TF_LOG"];

/// The `NAME` of `tofu:NAME`, if it can only be a folder right under `--modules-dir`.
fn module_in(spec: &BrokerSpec) -> Option<&str> {
    let name = spec.url.split_once(':')?.1;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    (name.starts_with(|it: char| it.is_ascii_alphanumeric()) && name.chars().all(is_plain))
        .then_some(name)
}

pub fn validate(spec: &BrokerSpec, faults: &mut Faults) {
    if let Err(failure) = installation() {
        faults.invalid("spec.url", failure.to_string());
    } else if module_in(spec).is_none() {
        let form = "must be tofu:NAME, where NAME is a folder right under --modules-dir, of letters, digits, '-', '_' and '.'";
        faults.invalid("spec.url", form);
    }
    if spec.ca_bundle.is_some() {
        let cure =
            "is not used by a module; name a file of certificates in the Secret, as SSL_CERT_FILE";
        faults.invalid("spec.caBundle", cure);
    }
    if spec
        .driver
        .as_ref()
        .is_some_and(|it| it.public_host.is_some())
    {
        let cure = "is not used by a module, whose outputs are the credentials; remove it";
        faults.invalid("spec.driver.publicHost", cure);
    }
}

pub fn open(config: &Config<'_>) -> Result<Box<dyn Driver>> {
    let spec = config.spec;
    let module =
        module_in(spec).ok_or_else(|| Failure::Refused("spec.url names no module".to_owned()))?;
    Ok(Box::new(Tofu {
        broker: config.name.to_owned(),
        module: module.to_owned(),
        environment: environment_in(config.secret)?,
        plans: spec.driver.clone().unwrap_or_default().offered_plans(),
        server_id: config.server_id,
        patience: (config.timeout / 2).min(LONGEST_PATIENCE),
        host: config.host.clone(),
        run_slots: Arc::new(Semaphore::new(
            spec.max_concurrent_requests.min(1 << 16) as usize
        )),
    }))
}

fn environment_in(secret: &JsonObject) -> Result<BTreeMap<String, String>> {
    let variable = |(name, value): (&String, &Value)| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let fault = if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
            "cannot be an environment variable"
        } else if RESERVED_NAMES.contains(&name.as_str())
            || RESERVED_PREFIXES.iter().any(|it| name.starts_with(it))
        {
            "would change how OpenTofu is run"
        } else {
            return Ok((name.clone(), text));
        };
        Err(Failure::Refused(format!(
            "the key {name:?} of the Broker's Secret {fault}; remove it"
        )))
    };
    (secret.iter().filter(|(_, value)| !value.is_null()))
        .map(variable)
        .collect()
}
