//! The Policies of each namespace, with their rules compiled.

use std::sync::{Arc, OnceLock};

use sutler_api::{Kind, KindInfo, Policy, PolicyRule};

use super::subject::RULE_VARIABLES;
use crate::{
    core::objects::{Derived, Stored, Txn, keys},
    support::{
        error::Result,
        expression::{Expression, ExpressionError},
        patterns::ByNamespace,
    },
};

pub(super) type Compiled = Result<Expression, ExpressionError>;

pub(super) struct IndexedPolicy {
    pub stored: Arc<Stored<Policy>>,
    compiled: OnceLock<Vec<Compiled>>,
}

impl IndexedPolicy {
    pub fn rules(&self) -> impl Iterator<Item = (&PolicyRule, &Compiled)> {
        let rules = &self.stored.object.spec.rules;
        let compile = |rule: &PolicyRule| Expression::compile(&rule.expression, RULE_VARIABLES);
        let compiled = (self.compiled).get_or_init(|| rules.iter().map(compile).collect());
        rules.iter().zip(compiled)
    }
}

/// The Policies for one kind in one namespace, by name.
pub(super) async fn covering(
    txn: &Txn,
    kind: &KindInfo,
    namespace: &str,
) -> Result<Vec<Arc<IndexedPolicy>>> {
    let stamp = txn.raw().stamp(&keys::collection(Policy::INFO, ""));
    let derive = async {
        let indexed = txn.all::<Policy>().await?.into_iter().map(|stored| {
            Arc::new(IndexedPolicy {
                stored,
                compiled: OnceLock::new(),
            })
        });
        Ok(ByNamespace::new(
            indexed.collect(),
            |it: &Arc<IndexedPolicy>| &it.stored.object.spec.match_.namespaces,
        ))
    };
    let cache = txn.shared::<Derived<ByNamespace<Arc<IndexedPolicy>>>>();
    let policies = cache.at(stamp, derive).await?;
    let covers = |it: &&Arc<IndexedPolicy>| it.stored.object.spec.match_.covers(kind, namespace);
    Ok(policies
        .candidates(namespace)
        .filter(covers)
        .cloned()
        .collect())
}
