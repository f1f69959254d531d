//! The admission rules of a Orphan.

use sutler_api::Orphan;

use crate::admission::kind_rules::Rules;

impl Rules for Orphan {}
