//! The admission rules of Accounts, Policies and Quotas.

use sutler_api::{Account, KINDS, Policy, Quota, nearest};

use super::policy::RULE_VARIABLES;
use crate::{
    core::admission::{Rules, Write},
    support::expression::Expression,
};

impl Rules for Account {}

impl Rules for Quota {}

impl Rules for Policy {
    fn validate(write: &mut Write<Self>) {
        for (index, kind) in write.new.object.spec.match_.kinds.iter().enumerate() {
            let kinds = KINDS.iter().map(|known| known.kind);
            if let Some(valid) = nearest(kind, kinds).filter(|valid| valid != kind) {
                write.faults.invalid(
                    format!("spec.match.kinds[{index}]"),
                    format!("unknown kind; did you mean {valid:?}?"),
                );
            }
        }
        for (index, rule) in write.new.object.spec.rules.iter().enumerate() {
            let field = format!("spec.rules[{index}].expression");
            if rule.expression.is_empty() {
                write.faults.required(
                    field,
                    "give a CEL expression that is true for what is allowed",
                );
            } else if let Err(fault) = Expression::compile(&rule.expression, RULE_VARIABLES) {
                write.faults.invalid(field, fault.to_string());
            }
        }
    }
}
