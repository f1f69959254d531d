//! Which rules refuse a write.

use std::{cell::LazyCell, sync::Arc};

use serde_json::Value;
use sutler_api::{Cause, CauseReason, KindInfo, Policy};

use super::{
    index::{self, Compiled, IndexedPolicy},
    subject::Subject,
};
use crate::{
    core::objects::Txn,
    support::{
        error::Result,
        expression::{ExpressionError, Needs, Variables},
    },
};

/// The Policies that have rules for one kind in one namespace.
pub(super) struct Policies(Vec<Arc<IndexedPolicy>>);

/// How things stood before a write that may leave a broken rule broken.
pub(super) struct Before<'a> {
    pub subject: Subject<'a>,
    /// A rule counts as broken already only if it is for each of these.
    pub accounts: &'a [Value],
    /// The labels, parameters or fields that the write changes. A rule that names one must hold.
    pub changed: &'a [String],
}

impl Policies {
    /// `None` if there are none.
    pub async fn covering(txn: &Txn, kind: &KindInfo, namespace: &str) -> Result<Option<Self>> {
        let mut policies = index::covering(txn, kind, namespace).await?;
        policies.retain(|it| !it.stored.object.spec.rules.is_empty());
        Ok((!policies.is_empty()).then_some(Self(policies)))
    }

    /// Without `before`, every rule must hold.
    pub fn refusals(
        &self,
        subject: Subject<'_>,
        account: &Value,
        before: Option<&Before<'_>>,
    ) -> Vec<Cause> {
        let covering = (self.0.iter())
            .filter(|it| (it.stored.object.spec.match_).covers_class(subject.class_name()));
        let rules = covering.clone().flat_map(|it| it.rules());
        let needs = Needs::of(rules.filter_map(|(_, it)| it.as_ref().ok()));
        let variables = LazyCell::new(|| subject.variables(account, &needs));
        let mut causes = Vec::new();
        for policy in covering {
            let Policy { metadata, spec, .. } = &policy.stored.object;
            variables.renew_budget();
            let before = before.filter(|it| spec.match_.covers_class(it.subject.class_name()));
            let earlier = LazyCell::new(|| -> Vec<_> {
                let each = before.iter().flat_map(|it| {
                    it.accounts
                        .iter()
                        .map(|account| it.subject.variables(account, &needs))
                });
                each.collect()
            });
            for (rule, compiled) in policy.rules() {
                let is_excused = || {
                    before.is_some_and(|it| {
                        !it.changed.iter().any(|name| names(&rule.expression, name))
                    }) && earlier
                        .iter()
                        .all(|it| !holds(compiled, it).unwrap_or(false))
                };
                let trouble = match holds(compiled, &variables) {
                    Ok(true) => continue,
                    _ if is_excused() => continue,
                    Ok(false) => String::new(),
                    // The interpreter's words may quote a value.
                    Err(_) if subject.has_secret_values() => ", whose rule failed".to_owned(),
                    Err(fault) => format!(", whose rule failed: {fault}"),
                };
                let words = match rule.message.as_str() {
                    "" => format!("this must hold: {}", rule.expression),
                    message => message.to_owned(),
                };
                let message = format!("{words} (Policy {}{trouble})", metadata.name);
                causes.push(Cause::new("", CauseReason::PolicyDenied, message));
            }
        }
        causes
    }
}

fn holds(rule: &Compiled, variables: &Variables) -> Result<bool, ExpressionError> {
    rule.as_ref().map_err(Clone::clone)?.holds(variables)
}

/// Whether `name` stands in `expression` as a whole word.
fn names(expression: &str, name: &str) -> bool {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    expression.match_indices(name).any(|(at, _)| {
        !expression[..at].ends_with(is_word) && !expression[at + name.len()..].starts_with(is_word)
    })
}
