//! The admission rules of classes and plans.

use sutler_api::{ServiceClass, ServicePlan};

use crate::admission::kind_rules::Rules;

impl Rules for ServiceClass {}

impl Rules for ServicePlan {}
