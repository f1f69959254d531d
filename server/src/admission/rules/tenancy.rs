//! The admission rules of Accounts, Policies and Quotas.

use sutler_api::{Account, Policy, Quota};

use crate::{
    admission::{kind_rules::Rules, layers::RULE_VARIABLES, write::Write},
    expression::Expression,
};

impl Rules for Account {}

impl Rules for Quota {}

impl Rules for Policy {
    fn validate(write: &mut Write<Self>) {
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
