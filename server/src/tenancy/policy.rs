//! Policies: their defaults for a new instance, and their rules for creates and spec changes.

use std::any::Any;

use serde_json::{Value, json};
use sutler_api::{
    Account, Cause, CauseReason, Kind, ObjectKey, Policy, PolicyRule, ServiceBinding,
    ServiceInstance,
};

use crate::{
    catalog::record::CatalogChoice,
    core::{
        access::Actor,
        admission::{AnyWrite, Write},
        objects::Txn,
    },
    services::binding::{record::bindings_of, rules::choice_of},
    support::{
        error::{Error, Refused, Result},
        expression::{Expression, Variables},
    },
};

pub const RULE_VARIABLES: &[&str] = &["object", "oldObject", "account", "class", "plan"];

pub async fn check(write: &dyn AnyWrite) -> Result<()> {
    let (txn, metadata) = (write.txn(), write.metadata());
    if write.actor().is_server() || metadata.is_deleting() || !write.changes_spec() {
        return Ok(());
    }
    let any: &(dyn Any + Sync) = write;
    let (instance, binding) = (
        (any as &dyn Any).downcast_ref::<Write<ServiceInstance>>(),
        (any as &dyn Any).downcast_ref::<Write<ServiceBinding>>(),
    );
    if let Some(write) = instance.filter(|write| write.old.is_none()) {
        check_waiting_bindings(write).await?;
    }
    let mut policies = txn.all::<Policy>().await?;
    policies.retain(|it| {
        !it.object.spec.rules.is_empty()
            && it
                .object
                .spec
                .match_
                .covers(write.kind(), &metadata.namespace)
    });
    if policies.is_empty() {
        return Ok(());
    }
    let mut choice = CatalogChoice::default();
    if let Some(write) = instance {
        choice = wanted_by(write).await?;
    } else if let Some(write) = binding
        && let Some(instance) = txn
            .get(
                &metadata
                    .key()
                    .sibling(&write.new.object.spec.instance_ref.name),
            )
            .await?
    {
        choice = choice_of(txn, &instance).await?;
    }
    let class = choice.class.as_ref().map(|class| &class.object);
    policies.retain(|it| {
        it.object
            .spec
            .match_
            .covers_class(class.map(|class| class.spec.external_name.as_str()))
    });
    let (old, new) = write.values();
    let values = [
        new,
        old.unwrap_or_default(),
        account(txn, write.actor()).await?,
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

async fn wanted_by(write: &Write<ServiceInstance>) -> Result<CatalogChoice> {
    let spec = &write.new.object.spec;
    CatalogChoice::find(
        &write.txn,
        &spec.broker,
        &spec.resolved.class_id,
        &spec.resolved.plan_id,
    )
    .await
}

/// A binding that came before its instance had no class, so the Policies for one have yet to judge it.
async fn check_waiting_bindings(write: &Write<ServiceInstance>) -> Result<()> {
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
    } = wanted_by(write).await?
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
        let actor = super::accounts::actor_of(txn, author).await?;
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
pub async fn apply_defaults(write: &mut Write<ServiceInstance>) -> Result<()> {
    let (txn, instance) = (&write.txn, &mut write.new.object);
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
