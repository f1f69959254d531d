//! The admission rules of a Secret.

use sutler_api::Secret;

use crate::admission::kind_rules::Rules;

impl Rules for Secret {}
