//! The admission rules of Accounts, Policies and Quotas.

use sutler_api::{Account, Policy, Quota};

use crate::admission::kind_rules::Rules;

impl Rules for Account {}

impl Rules for Policy {}

impl Rules for Quota {}
