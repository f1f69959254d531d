//! Policies: their defaults for a new instance, and their rules for creates and spec changes.

use serde_json::{Value, json};
use sutler_api::{
    Account, Cause, CauseReason, Kind, ObjectKey, Policy, PolicyRule, ServiceBinding,
    ServiceInstance,
};

use crate::{
    core::{
        access::Actor,
        admission::{CatalogChoice, Rules, Step, Write},
        objects::Txn,
    },
    services::binding::record::bindings_of,
    support::{
        error::{Error, Refused, Result},
        expression::{Expression, Variables},
    },
};

pub const RULE_VARIABLES: &[&str] = &["object", "oldObject", "account", "class", "plan"];

#[derive(Clone)]
pub struct Policies;

impl Step for Policies {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        let metadata = write.new.object.metadata();
        if write.actor.is_server() || metadata.is_deleting() || !write.changes_spec() {
            return Ok(());
        }
        if K::INFO == ServiceInstance::INFO && write.old.is_none() {
            check_waiting_bindings(write).await?;
        }
        let mut policies = write.txn.all::<Policy>().await?;
        policies.retain(|it| {
            !it.object.spec.rules.is_empty()
                && it.object.spec.match_.covers(K::INFO, &metadata.namespace)
        });
        if policies.is_empty() {
            return Ok(());
        }
        let choice = K::catalog_choice(write).await?;
        let class = choice.class.as_ref().map(|class| &class.object);
        policies.retain(|it| {
            it.object
                .spec
                .match_
                .covers_class(class.map(|class| class.spec.external_name.as_str()))
        });
        let values = [
            write.new.object.to_value(),
            write.old_object().map(K::to_value).unwrap_or_default(),
            account(&write.txn, &write.actor).await?,
            class.map(Kind::to_value).unwrap_or_default(),
            choice
                .plan
                .map(|plan| plan.object.to_value())
                .unwrap_or_default(),
        ];
        let causes: Vec<_> = policies
            .iter()
            .flat_map(|policy| broken_rules(&policy.object, &values))
            .collect();
        if causes.is_empty() {
            Ok(())
        } else {
            Err(Error::with_causes(Refused::Forbidden, causes))
        }
    }
}

/// A binding that came before its instance had no class, so the Policies for one have yet to judge it.
async fn check_waiting_bindings<K: Rules>(write: &Write<K>) -> Result<()> {
    let (txn, key) = (&write.txn, write.new.object.key());
    let mut policies = txn.all::<Policy>().await?;
    policies.retain(|it| {
        let spec = &it.object.spec;
        !spec.rules.is_empty()
            && !spec.match_.classes.is_empty()
            && spec.match_.covers(ServiceBinding::INFO, &key.namespace)
    });
    if policies.is_empty() {
        return Ok(());
    }
    let CatalogChoice {
        class: Some(class),
        plan: Some(plan),
    } = K::catalog_choice(write).await?
    else {
        return Ok(());
    };
    let class_name = Some(class.object.spec.external_name.as_str());
    policies.retain(|it| it.object.spec.match_.covers_class(class_name));
    let mut bindings = txn.find::<ServiceBinding>(&bindings_of(&key)).await?;
    bindings.retain(|binding| !binding.object.metadata.is_deleting());
    let mut causes = Vec::new();
    for binding in bindings {
        let author = &binding.authors.spec;
        let held = txn
            .get::<Account>(&ObjectKey::server_wide(&author.name))
            .await?;
        let actor = Actor::resume(author, held.as_ref().map(|held| &held.object));
        let values = [
            binding.object.to_value(),
            Value::Null,
            account(txn, &actor).await?,
            class.object.to_value(),
            plan.object.to_value(),
        ];
        for policy in &policies {
            for mut cause in broken_rules(&policy.object, &values) {
                cause.message = format!(
                    "binding {:?} waits for this instance, and is not allowed; delete it first: {}",
                    binding.object.metadata.name, cause.message
                );
                causes.push(cause);
            }
        }
    }
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Error::with_causes(Refused::Forbidden, causes))
    }
}

fn broken_rules(policy: &Policy, values: &[Value]) -> Vec<Cause> {
    let variables = (RULE_VARIABLES.iter().zip(values))
        .fold(Variables::default(), |all, (name, value)| {
            all.with(name, value)
        });
    let broken = |rule: &PolicyRule| {
        let trouble = match Expression::compile(&rule.expression, RULE_VARIABLES)
            .and_then(|it| it.holds(&variables))
        {
            Ok(true) => return None,
            Ok(false) => String::new(),
            Err(fault) => format!(", whose rule failed: {fault}"),
        };
        let words = if rule.message.is_empty() {
            format!("this must hold: {}", rule.expression)
        } else {
            rule.message.clone()
        };
        Some(Cause::new(
            "",
            CauseReason::PolicyDenied,
            format!("{words} (Policy {}{trouble})", policy.metadata.name),
        ))
    };
    policy.spec.rules.iter().filter_map(broken).collect()
}

/// The caller's Account, with `name` as a shorthand. The first admin token has none, and gets a likeness.
async fn account(txn: &Txn, actor: &Actor) -> Result<Value> {
    let stored = txn
        .get::<Account>(&ObjectKey::server_wide(actor.name()))
        .await?;
    let own = stored.filter(|account| account.object.metadata.uid == actor.author.uid);
    let mut account = own.map_or_else(Account::default, |account| account.object.clone());
    actor.name().clone_into(&mut account.metadata.name);
    account.spec.grants = actor.grants().to_vec();
    let mut account = account.to_value();
    account["name"] = json!(actor.name());
    Ok(account)
}

/// Notes in `spec.resolved` what the Policies give a new instance, once its class is known. The first by name wins.
pub async fn apply_policy_defaults(txn: &Txn, instance: &mut ServiceInstance) -> Result<()> {
    let (namespace, spec) = (&instance.metadata.namespace, &mut instance.spec);
    // An adopted instance is what it is; a default would only misdescribe it.
    if spec.external_id.is_some() {
        return Ok(());
    }
    for policy in txn.all::<Policy>().await? {
        let (match_, defaults) = (&policy.object.spec.match_, &policy.object.spec.defaults);
        if !match_.covers(ServiceInstance::INFO, namespace)
            || !match_.covers_class(Some(&spec.class))
        {
            continue;
        }
        if spec.plan.is_empty() {
            // A Policy for several classes may name a plan that only some of them have.
            let plans = txn.plans_of(&spec.broker, &spec.resolved.class_id).await?;
            if plans
                .iter()
                .any(|plan| plan.object.spec.external_name == defaults.plan)
            {
                spec.plan.clone_from(&defaults.plan);
                spec.resolved.defaults.plan.clone_from(&defaults.plan);
            }
        }
        for (key, value) in &defaults.parameters {
            spec.resolved
                .defaults
                .parameters
                .entry(key)
                .or_insert_with(|| value.clone());
        }
    }
    Ok(())
}
