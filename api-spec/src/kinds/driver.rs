//! The `driver` block of a Broker: what a broker inside the process offers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;
use url::Url;
use utoipa::ToSchema;

use crate::{Faults, JsonObject, is_default, names};

/// The `provider` in the credentials that drivers hand out.
pub const DRIVER_PROVIDER: &str = "sutler";

/// What a driver offers. Refused on an http or https Broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DriverSpec {
    /// The name of the class. Default: the driver's own, such as `postgresql`.
    #[serde(skip_serializing_if = "is_default")]
    pub class: Option<String>,
    /// The `host` or `host:port` that credentials point at. Default: those of the `url`.
    #[serde(skip_serializing_if = "is_default")]
    pub public_host: Option<String>,
    /// The most instances on this server. Default: no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub max_instances: Option<u32>,
    /// Default: one free plan, `standard`.
    #[serde(skip_serializing_if = "is_default")]
    pub plans: Vec<DriverPlan>,
    /// Needed by the `s3` driver, and refused by the others.
    #[serde(skip_serializing_if = "is_default")]
    pub s3: Option<S3Spec>,
}

/// How an S3 server makes access keys, for which there is no standard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct S3Spec {
    #[schema(required = true)]
    #[serde(skip_serializing_if = "is_default")]
    pub dialect: Option<S3Dialect>,
    /// Needed for `aws`. Default for `garage`: `garage`.
    #[serde(skip_serializing_if = "is_default")]
    pub region: Option<String>,
    /// The address of Garage's admin API, or of IAM. Default, for a `url` under amazonaws.com alone: AWS's IAM.
    #[serde(rename = "adminURL", skip_serializing_if = "is_default")]
    pub admin_url: Option<String>,
    /// For `aws`: the ARN of a policy that bounds the rights of each binding's IAM user.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions_boundary: Option<String>,
}

/// `aws` makes keys with IAM, and `garage` with Garage's admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum S3Dialect {
    Aws,
    Garage,
}

/// A plan that a driver offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DriverPlan {
    /// Also its id, so another name makes another plan.
    #[schema(required = true, examples("small"))]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The price for a month, by currency, such as `{usd: 40}`. Default: free.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub monthly_cost: BTreeMap<String, Number>,
    /// The driver's own, such as `connections`. A change reaches the plan's instances.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Object)]
    pub settings: JsonObject,
}

impl DriverSpec {
    /// `plans`, or the default.
    pub fn offered_plans(&self) -> Vec<DriverPlan> {
        if !self.plans.is_empty() {
            return self.plans.clone();
        }
        vec![DriverPlan {
            name: "standard".to_owned(),
            ..DriverPlan::default()
        }]
    }

    /// The host and port of `publicHost`, if it is given and well formed.
    pub fn public_address(&self) -> Option<(String, Option<u16>)> {
        let text = self.public_host.as_deref()?;
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._:[]".contains(letter);
        let url = Url::parse(&format!("tcp://{text}")).ok()?;
        (text.chars().all(is_plain) && url.port() != Some(0))
            .then_some((url.host_str()?.to_owned(), url.port()))
    }

    pub(super) fn check(&self, faults: &mut Faults) {
        if let Some(class) = &self.class {
            names::check_name("spec.driver.class", class, faults);
        }
        if self.public_host.is_some() && self.public_address().is_none() {
            faults.invalid(
                "spec.driver.publicHost",
                "must be a host, or a host and a port, such as pooler.internal:6432",
            );
        }
        let mut seen = std::collections::HashSet::new();
        for (index, plan) in self.plans.iter().enumerate() {
            let field = |name: &str| format!("spec.driver.plans[{index}].{name}");
            names::check_name(field("name"), &plan.name, faults);
            if !seen.insert(&plan.name) {
                faults.invalid(field("name"), "an earlier plan has it; choose another");
            }
            let is_price = |(currency, amount): (&String, &Number)| {
                currency.len() == 3
                    && currency.bytes().all(|it| it.is_ascii_alphabetic())
                    && amount.as_f64().is_some_and(|amount| amount >= 0.0)
            };
            if !plan.monthly_cost.iter().all(is_price) {
                faults.invalid(
                    field("monthlyCost"),
                    "must give an amount of 0 or more for each three-letter currency, such as {usd: 40}",
                );
            }
        }
    }
}
