//! The requests about instances and bindings: their paths, queries and bodies.

use reqwest::Method;
use serde_json::{Value, json};
use sutler_api::{JsonObject, NameRef, ObjectMeta};
use uuid::Uuid;

use super::{
    SensitiveValues, Target,
    call::{Call, encode},
};
use crate::support::author::Author;

const PLATFORM: &str = "sutler";

/// What is asked of a broker.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestKind {
    Create(JsonObject),
    Update(JsonObject),
    Delete,
    /// With the `operation` of the 202, if it had one.
    Poll(Option<String>),
    Fetch,
    /// Asked only to learn that it is the broker that answers.
    Catalog,
    /// Asked only to learn whether a binding's instance is gone.
    FetchInstance,
}

/// One request about one instance or binding.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokerRequest {
    pub kind: RequestKind,
    pub target: Target,
    pub author: Option<Author>,
    pub sensitive_values: SensitiveValues,
}

impl BrokerRequest {
    /// A fetch that no user caused.
    pub fn fetch(target: Target, sensitive_values: SensitiveValues) -> Self {
        Self {
            kind: RequestKind::Fetch,
            target,
            author: None,
            sensitive_values,
        }
    }

    pub fn changes_something(&self) -> bool {
        matches!(
            self.kind,
            RequestKind::Create(_) | RequestKind::Update(_) | RequestKind::Delete
        )
    }

    pub fn to_call(&self) -> Call {
        let target = &self.target;
        let mut path = format!("/v2/service_instances/{}", encode(&target.instance_id));
        if let Some(binding_id) = &target.binding_id
            && self.kind != RequestKind::FetchInstance
        {
            path = format!("{path}/service_bindings/{}", encode(binding_id));
        }
        let ids = || {
            format!(
                "service_id={}&plan_id={}",
                encode(&target.service_id),
                encode(&target.plan_id)
            )
        };
        let named = |instance, binding| {
            if target.is_binding() {
                binding
            } else {
                instance
            }
        };
        let may_be_async = "?accepts_incomplete=true";
        let (purpose, method, rest, body) = match &self.kind {
            RequestKind::Create(body) => (
                named("provision", "bind"),
                Method::PUT,
                may_be_async.to_owned(),
                Some(body),
            ),
            RequestKind::Update(body) => {
                ("update", Method::PATCH, may_be_async.to_owned(), Some(body))
            }
            RequestKind::Delete => (
                named("deprovision", "unbind"),
                Method::DELETE,
                format!("{may_be_async}&{}", ids()),
                None,
            ),
            RequestKind::Poll(token) => {
                let token = token
                    .as_deref()
                    .map(|token| format!("&operation={}", encode(token)));
                (
                    "poll",
                    Method::GET,
                    format!("/last_operation?{}{}", ids(), token.unwrap_or_default()),
                    None,
                )
            }
            // The plan is only a hint, and some brokers answer 404 to one that is out of date.
            RequestKind::Fetch | RequestKind::FetchInstance => {
                let query = format!("?service_id={}", encode(&target.service_id));
                ("fetch", Method::GET, query, None)
            }
            RequestKind::Catalog => {
                path = "/v2/catalog".to_owned();
                ("catalog", Method::GET, String::new(), None)
            }
        };
        Call {
            purpose,
            method,
            path: path + &rest,
            body: body.cloned().map(Value::Object),
            author: self.author.clone(),
        }
    }
}

/// Writes request bodies in the name of one object. Brokers may name things after what it says, for ever.
#[derive(Clone, Copy)]
pub struct RequestBodies<'a> {
    pub organization: Uuid,
    pub metadata: &'a ObjectMeta,
}

/// What an update carries. What is `None` is left as it is.
pub struct Changes<'a> {
    /// Optional in OSB, but some brokers look the plan up from the request.
    pub plan_id: &'a str,
    pub parameters: Option<JsonObject>,
    pub maintenance_version: Option<&'a str>,
}

impl RequestBodies<'_> {
    pub fn provision(
        &self,
        target: &Target,
        parameters: JsonObject,
        maintenance_version: Option<&str>,
    ) -> JsonObject {
        present([
            ("service_id", Some(json!(target.service_id))),
            ("plan_id", Some(json!(target.plan_id))),
            (
                "organization_guid",
                Some(json!(self.organization.to_string())),
            ),
            ("space_guid", Some(json!(self.space()))),
            ("context", Some(self.context(&self.metadata.name))),
            ("parameters", unless_empty(parameters)),
            (
                "maintenance_info",
                maintenance_version.map(maintenance_info),
            ),
        ])
    }

    /// `target` and `applied_version` are as they were before the update.
    pub fn update(
        &self,
        target: &Target,
        applied_version: Option<&str>,
        changes: Changes<'_>,
    ) -> JsonObject {
        let previous = present([
            ("service_id", Some(json!(target.service_id))),
            ("plan_id", Some(json!(target.plan_id))),
            (
                "organization_id",
                Some(json!(self.organization.to_string())),
            ),
            ("space_id", Some(json!(self.space()))),
            ("maintenance_info", applied_version.map(maintenance_info)),
        ]);
        present([
            ("service_id", Some(json!(target.service_id))),
            ("plan_id", Some(changes.plan_id.into())),
            ("context", Some(self.context(&self.metadata.name))),
            ("parameters", changes.parameters.map(Value::Object)),
            (
                "maintenance_info",
                changes.maintenance_version.map(maintenance_info),
            ),
            ("previous_values", Some(previous.into())),
        ])
    }

    pub fn bind(
        &self,
        instance: &Target,
        instance_ref: &NameRef,
        parameters: JsonObject,
        predecessor: Option<&str>,
    ) -> JsonObject {
        let mut context = self.context(&instance_ref.name);
        let mut resource = json!({"app_guid": self.metadata.uid});
        // For a shared instance the context stays the instance's, and the resource says where the binding is.
        if !instance_ref.namespace.is_empty() {
            let owners = (
                json!(instance_ref.namespace),
                json!(self.space_of(&instance_ref.namespace)),
            );
            resource["namespace"] = std::mem::replace(&mut context["namespace"], owners.0);
            resource["space_guid"] = std::mem::replace(&mut context["space_guid"], owners.1);
        }
        present([
            ("service_id", Some(json!(instance.service_id))),
            ("plan_id", Some(json!(instance.plan_id))),
            ("context", Some(context)),
            ("bind_resource", Some(resource)),
            ("parameters", unless_empty(parameters)),
            ("predecessor_binding_id", predecessor.map(Value::from)),
        ])
    }

    fn space(&self) -> String {
        self.space_of(&self.metadata.namespace)
    }

    fn space_of(&self, namespace: &str) -> String {
        Uuid::new_v5(&self.organization, namespace.as_bytes()).to_string()
    }

    fn context(&self, instance_name: &str) -> Value {
        json!({
            "platform": PLATFORM, "namespace": self.metadata.namespace, "instance_name": instance_name,
            "organization_guid": self.organization.to_string(), "space_guid": self.space(),
        })
    }
}

fn maintenance_info(version: &str) -> Value {
    json!({"version": version})
}

fn unless_empty(parameters: JsonObject) -> Option<Value> {
    (!parameters.is_empty()).then(|| parameters.into())
}

fn present<const N: usize>(fields: [(&str, Option<Value>); N]) -> JsonObject {
    fields
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
}
