//! What the demo broker offers: one class, two plans, and the parameters that they take.

use std::{ops::RangeInclusive, sync::LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::refusal::Refusal;

pub const SERVICE_ID: &str = "demo-kv";
const SIZES: RangeInclusive<u64> = 1..=1024;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Plan {
    #[serde(rename = "demo-kv-small")]
    Small,
    #[serde(rename = "demo-kv-large")]
    Large,
}

impl Plan {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Large => "large",
        }
    }

    /// In MiB.
    pub fn default_size(self) -> u64 {
        match self {
            Self::Small => 1,
            Self::Large => 64,
        }
    }
}

/// A bucket's parameters. Others are accepted and not kept, since they may be someone's secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

impl Settings {
    pub fn check(&self) -> Result<(), Refusal> {
        match self.size {
            Some(size) if !SIZES.contains(&size) => Err(Refusal::Invalid(format!(
                "size is in MiB, from {} to {}",
                SIZES.start(),
                SIZES.end()
            ))),
            _ => Ok(()),
        }
    }

    /// These settings, with `current` filling in what they leave out.
    pub fn over(self, current: &Self) -> Self {
        Self {
            size: self.size.or(current.size),
            region: self.region.or_else(|| current.region.clone()),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Reader,
    #[default]
    Writer,
}

pub static CATALOG: LazyLock<Value> = LazyLock::new(|| {
    let service = json!({
        "id": SERVICE_ID,
        "name": "kv",
        "description": "A key-value bucket, served over HTTP",
        "tags": ["demo", "key-value"],
        "bindable": true,
        "plan_updateable": true,
        "instances_retrievable": true,
        "bindings_retrievable": true,
        "metadata": {"displayName": "Key-value bucket", "providerDisplayName": "Sutler demo", "shareable": true},
        "plans": [
            entry(Plan::Small, "Ready at once", 0),
            entry(Plan::Large, "Takes a moment to build", 36),
        ],
    });
    json!({"services": [service]})
});

fn entry(plan: Plan, pace: &str, monthly_usd: u32) -> Value {
    let schema = |properties: Value| {
        let draft = "http://json-schema.org/draft-04/schema#";
        json!({"parameters": {"$schema": draft, "type": "object", "properties": properties}})
    };
    let size = json!({
        "type": "integer", "minimum": SIZES.start(), "maximum": SIZES.end(),
        "description": "How much the bucket holds, in MiB",
    });
    let region = json!({"type": "string", "description": "Where the bucket says that it is"});
    let role = json!({
        "type": "string", "enum": [Role::Reader, Role::Writer], "default": Role::default(),
        "description": "A reader cannot change the bucket",
    });
    json!({
        "id": plan,
        "name": plan.name(),
        "description": format!("{pace}; holds {} MiB unless given a size", plan.default_size()),
        "free": monthly_usd == 0,
        "binding_rotatable": true,
        "metadata": {"costs": [{"amount": {"usd": monthly_usd}, "unit": "MONTHLY"}]},
        "schemas": {
            "service_instance": {
                "create": schema(json!({"size": size, "region": region})),
                "update": schema(json!({"size": size})),
            },
            "service_binding": {"create": schema(json!({"role": role}))},
        },
    })
}
