//! The admission rules of a ServiceBinding.

use sutler_api::ServiceBinding;

use crate::admission::kind_rules::Rules;

impl Rules for ServiceBinding {}
