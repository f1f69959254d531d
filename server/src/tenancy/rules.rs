//! The admission rules of Accounts, Policies and Quotas.

use async_trait::async_trait;
use sutler_api::{Account, KINDS, Policy, Quota, suggestion};

use super::{
    policy::{self, RULE_VARIABLES},
    quota,
};
use crate::{
    core::admission::{Rules, Write},
    support::{error::Result, expression::Expression},
};

impl Rules for Account {}

#[async_trait]
impl Rules for Quota {
    async fn check_references(write: &mut Write<Self>) -> Result<()> {
        let unknown = quota::unknown_names(&write.txn, &write.new.object.spec).await?;
        write.warnings.extend(unknown);
        Ok(())
    }
}

#[async_trait]
impl Rules for Policy {
    async fn check_references(write: &mut Write<Self>) -> Result<()> {
        policy::warn(write).await
    }

    fn validate(write: &mut Write<Self>) {
        for (index, kind) in write.new.object.spec.match_.kinds.iter().enumerate() {
            let kinds = KINDS.iter().map(|known| known.kind);
            if !kinds.clone().any(|known| known == kind) {
                let cure = suggestion(kind, kinds).unwrap_or_default();
                write.faults.invalid(
                    format!("spec.match.kinds[{index}]"),
                    format!("unknown kind; {cure}"),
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
