//! Answers OSB requests with a driver, so that the operation engine cannot tell it from a broker.

use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use sutler_api::{DriverSpec, JsonObject};

use super::{
    catalog,
    driver::{Config, Driver, DriverType, Failure, Order, Removal, Result, Role},
};
use crate::osb::{Answer, DRIFTED_SETTINGS, Outcome, Request, Transport};

pub struct DriverBroker {
    driver: Box<dyn Driver>,
    driver_type: &'static DriverType,
    spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    plan_id: String,
    context: Context,
    parameters: JsonObject,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    namespace: String,
    instance_name: String,
}

impl DriverBroker {
    pub fn open(config: &Config<'_>) -> Result<Self> {
        let driver_type = super::type_of(config.spec)
            .ok_or_else(|| Failure::Refused(format!("spec.url {}", super::unknown_scheme())))?;
        Ok(Self {
            driver: (driver_type.open)(config)?,
            driver_type,
            spec: config.spec.driver.clone().unwrap_or_default(),
        })
    }

    async fn answer(&self, request: &Request) -> Result<(u16, Value)> {
        let path = request.url.split('?').next().unwrap_or_default();
        let segments: Vec<_> = (path.split('/').skip(2))
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let body: Body = serde_json::from_slice(request.body.as_deref().unwrap_or(b"{}"))
            .map_err(|_| Failure::Refused("the body is not an OSB request".to_owned()))?;
        let order = |instance_id| Order {
            instance_id,
            namespace: &body.context.namespace,
            name: &body.context.instance_name,
            plan: &body.plan_id,
            parameters: &body.parameters,
        };
        let driver = &self.driver;
        Ok(match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["catalog"]) => {
                let offering = driver.inspect_server().await?;
                (200, catalog::of(self.driver_type, &self.spec, offering))
            }
            ("PUT", ["service_instances", id]) => {
                let attributes = driver.provision(&order(id)).await?;
                (201, json!({"metadata": {"attributes": attributes}}))
            }
            ("PATCH", ["service_instances", id]) => {
                driver.update(&order(id)).await?;
                (200, json!({}))
            }
            ("GET", ["service_instances", id]) => {
                let seen = driver.observe(id).await?;
                let instance = json!({
                    "service_id": self.driver_type.class,
                    "plan_id": seen.plan,
                    "parameters": seen.parameters,
                    "metadata": {"attributes": seen.attributes},
                    DRIFTED_SETTINGS: seen.drifted_settings,
                });
                (200, instance)
            }
            ("DELETE", ["service_instances", id]) => removed(driver.deprovision(id).await)?,
            ("PUT", ["service_instances", id, "service_bindings", binding]) => {
                let role = role_in(&body.parameters)?;
                match driver.bind(binding, role, &order(id)).await? {
                    Some(credentials) => (201, json!({"credentials": credentials})),
                    None => (200, json!({})),
                }
            }
            ("GET", ["service_instances", id, "service_bindings", binding]) => {
                let role = driver.observe_binding(id, binding).await?;
                (200, json!({"parameters": {"role": role}}))
            }
            ("DELETE", ["service_instances", id, "service_bindings", binding]) => {
                removed(driver.unbind(id, binding).await)?
            }
            _ => return Err(Failure::Refused("a driver has no such route".to_owned())),
        })
    }
}

/// The request's `url` is a path, from `/v2` on.
#[async_trait]
impl Transport for DriverBroker {
    async fn send(&self, request: Request) -> Outcome {
        let timeout = request.timeout;
        match tokio::time::timeout(timeout, self.answer(&request)).await {
            Ok(Ok((status, body))) => answered(status, &body),
            Ok(Err(failure)) => failure.into(),
            Err(_) => Outcome::NoAnswer(format!("timed out with no answer after {timeout:?}")),
        }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        let (status, words) = match failure {
            Failure::Unreachable(words) => return Self::NotReached(words),
            Failure::Interrupted(words) => return Self::NoAnswer(words),
            Failure::Refused(words) => (400, words),
            Failure::Denied(words) => (403, words),
            // Unlike a 404, this is not taken for a broker that lags.
            Failure::NotFound(words) => (410, words),
            Failure::Busy(words) => (429, words),
        };
        answered(status, &json!({"description": words}))
    }
}

fn answered(status: u16, body: &Value) -> Outcome {
    Outcome::Answer(Answer {
        status,
        body: Ok(body.to_string().into()),
        retry_after: None,
        location: None,
    })
}

fn removed(removal: Result<Removal>) -> Result<(u16, Value)> {
    match removal {
        Ok(Removal::Removed) => Ok((200, json!({}))),
        Ok(Removal::AlreadyGone) => Ok((410, json!({}))),
        // That one part is missing does not say that all are.
        Err(Failure::NotFound(words)) => Err(Failure::Refused(words)),
        Err(failure) => Err(failure),
    }
}

fn role_in(parameters: &JsonObject) -> Result<Role> {
    let role = parameters.get("role").map(Role::deserialize).transpose();
    role.map(Option::unwrap_or_default)
        .map_err(|_| Failure::Refused("parameters.role must be writer or reader".to_owned()))
}
