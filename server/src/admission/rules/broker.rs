//! The admission rules of a Broker.

use sutler_api::Broker;

use crate::admission::kind_rules::Rules;

impl Rules for Broker {}
