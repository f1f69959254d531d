//! Classes and plans add no rules: only the server writes them, from a catalog that it has judged.

use sutler_api::{ServiceClass, ServicePlan};

use crate::admission::kind_rules::Rules;

impl Rules for ServiceClass {}

impl Rules for ServicePlan {}
