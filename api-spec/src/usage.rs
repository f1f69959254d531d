//! The usage report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;

/// Instance-hours and estimated costs over a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub from: Timestamp,
    /// Never later than now.
    pub to: Timestamp,
    pub items: Vec<Usage>,
}

/// The use of one plan in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub namespace: String,
    pub broker: String,
    pub class: String,
    pub plan: String,
    pub instance_hours: f64,
    /// By currency, from the plan's hourly, daily, weekly, monthly and yearly prices at the time.
    pub estimated_cost: BTreeMap<String, f64>,
    /// The units of the plan's other prices.
    pub not_estimated: Vec<String>,
}
