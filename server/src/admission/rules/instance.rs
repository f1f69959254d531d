//! The admission rules of a ServiceInstance.

use sutler_api::ServiceInstance;

use crate::admission::kind_rules::Rules;

impl Rules for ServiceInstance {}
