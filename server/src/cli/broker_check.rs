//! `sutler broker check`: its flags and its report. The checks speak OSB, so the program hands them in.

use std::{cell::RefCell, path::PathBuf};

use anyhow::{Context as _, Result, ensure};
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::{Value, json};
use sutler_api::{Duration, JsonObject, Kind, SYSTEM_NAMESPACE, Secret};

use super::{broker_login::Login, context::Context, input, output, parameters, target::Target};
use crate::support::module_flags::ModuleFlags;

/// Runs the checks, and tells of each finding as it is made.
pub type Checker = fn(CheckRequest, &dyn Fn(Finding)) -> LocalBoxFuture<'_, Result<()>>;

#[derive(clap::Args)]
pub struct Check {
    /// A broker's address, without /v2; or a driver's, such as postgres://sutler@db.internal/postgres
    #[arg(long)]
    url: String,
    #[command(flatten)]
    login: Login,
    /// A driver's class and plans, as YAML or JSON
    #[arg(long, value_name = "FILE")]
    driver_file: Option<PathBuf>,
    /// PEM certificates to trust for the broker
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// The value of X-Broker-API-Version [default: 2.17]
    #[arg(long, value_name = "VERSION")]
    osb_version: Option<String>,
    /// Parameters of the instance, as a JSON object
    #[arg(long, value_name = "JSON", requires = "provision")]
    params_json: Option<String>,
    /// The same from a JSON or YAML file
    #[arg(long, value_name = "FILE", requires = "provision")]
    params_file: Option<PathBuf>,
    /// Parameters of the binding, from a JSON or YAML file
    #[arg(long, value_name = "FILE", requires = "provision")]
    binding_params_file: Option<PathBuf>,
    #[command(flatten)]
    flags: CheckFlags,
}

/// The flags that the checks take as they are.
#[derive(clap::Args)]
pub struct CheckFlags {
    /// Also order, update, bind and delete a real instance, which may cost money
    #[arg(long)]
    pub provision: bool,
    /// The class to order; optional if the catalog has one
    #[arg(long, requires = "provision")]
    pub class: Option<String>,
    /// The plan to order; optional if the class has one
    #[arg(long, requires = "provision")]
    pub plan: Option<String>,
    /// Move the instance to this plan [default: an update that changes nothing]
    #[arg(long, value_name = "PLAN", requires = "provision")]
    pub update_plan: Option<String>,
    /// The longest that one call may take
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    pub broker_timeout: Duration,
    /// The longest that one operation may take
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub timeout: Duration,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub struct CheckRequest {
    /// A Broker's spec, which is yet to be validated.
    pub spec: Value,
    pub secret: Option<JsonObject>,
    pub parameters: JsonObject,
    pub binding_parameters: JsonObject,
    pub flags: CheckFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Failed,
    /// The rule does not apply to this broker, or could not be tried.
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    pub result: Verdict,
    pub section: &'static str,
    pub rule: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Finding {
    fn line(&self) -> String {
        let result = match self.result {
            Verdict::Passed => "passed ",
            Verdict::Failed => "FAILED ",
            Verdict::Skipped => "skipped",
        };
        let line = format!("{result} [{}] {}", self.section, self.rule);
        match self.detail.as_str() {
            "" => line,
            detail => format!("{line}: {detail}"),
        }
    }
}

impl Check {
    pub async fn run(self, context: &Context, checker: Checker) -> Result<()> {
        let request = self.request(context).await?;
        let findings = RefCell::new(Vec::new());
        let report = |finding: Finding| {
            // Output that cannot be written must not stop the clean-up. The summary below reports it.
            let _ = context.say(finding.line());
            findings.borrow_mut().push(finding);
        };
        let ended = checker(request, &report).await;
        let findings = findings.take();
        if findings.is_empty() {
            return ended;
        }
        let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
            .map(|verdict| findings.iter().filter(|it| it.result == verdict).count());
        let whole =
            json!({"checks": findings, "passed": passed, "failed": failed, "skipped": skipped});
        context.show(&whole, || {
            format!("{passed} passed, {failed} failed, {skipped} skipped\n")
        })?;
        ended?;
        ensure!(failed == 0, "the broker failed {failed} of the checks");
        Ok(())
    }

    async fn request(self, context: &Context) -> Result<CheckRequest> {
        let (url, user) = self.login.url_and_user(&self.url)?;
        let secret = match &self.login.secret {
            Some(name) => {
                let path = Target::new(Secret::INFO, SYSTEM_NAMESPACE, name)?.path();
                let held = async { context.client()?.get(&path).await }.await;
                Some(held.context("--secret is read from a server")?["values"].take())
            }
            None => self.login.values(user.as_deref())?,
        };
        let given = json!({
            "url": url,
            "driver": self.driver_file.as_deref().map(input::read_document).transpose()?,
            "auth": secret.as_ref().map(|_| json!({"secretRef": {"name": "check"}})),
            "caBundle": self.ca_bundle.as_deref().map(input::read_text).transpose()?,
            "osbVersion": self.osb_version,
        });
        let mut spec = json!({});
        json_patch::merge(&mut spec, &given);
        if self.flags.provision {
            output::note("This orders a real instance, and deletes it again, after Ctrl-C too.");
        }
        Ok(CheckRequest {
            spec,
            secret: secret.and_then(|values| values.as_object().cloned()),
            parameters: parameters::read_object(
                self.params_file.as_deref(),
                self.params_json.as_deref(),
            )?,
            binding_parameters: parameters::read_object(self.binding_params_file.as_deref(), None)?,
            flags: self.flags,
        })
    }
}
