//! All that a decision about a binding knows of other objects.

use std::{collections::BTreeMap, sync::Arc};

use sutler_api::{
    Broker, JsonObject, Kind, LifecycleReason, ObjectKey, Secret, ServiceBinding,
    ServiceBindingSpec, ServiceInstance, ServicePlan, names::HOLDER_ANNOTATION,
};

use super::record::credential_users;
use crate::{
    core::objects::{Stored, Txn},
    osb::Target,
    secrets::SecretValues,
    services::{instance::record::Live, operation::context::Decision, sharing},
    support::error::Result,
};

#[derive(Clone, Default)]
pub struct Inputs {
    pub instance: Option<Arc<Stored<ServiceInstance>>>,
    /// The plan that the instance is on, or was on when it was bound.
    pub plan: Option<Arc<Stored<ServicePlan>>>,
    /// Whether the class lets bindings be fetched.
    pub can_fetch: bool,
    pub secrets: SecretValues,
    /// What the binding's own Secret holds.
    pub published: Option<JsonObject>,
    /// For each replaced id that something is still made from, what that is.
    pub credential_users: BTreeMap<String, String>,
    /// Whom a personal binding is for, if its broker is a driver, which can name the login after them.
    pub holder: Option<String>,
}

impl Inputs {
    pub async fn gather(txn: &Txn, stored: &Stored<ServiceBinding>) -> Result<Self> {
        let (key, spec) = (stored.object.key(), &stored.object.spec);
        let published = txn.get::<Secret>(&key.sibling(&spec.secret_name)).await?;
        let mut inputs = Self {
            instance: sharing::instance_of(txn, &stored.object).await?,
            secrets: txn
                .secret_values(&key.namespace, spec.source_secrets().collect())
                .await?,
            published: published.map(|secret| secret.object.values.clone()),
            ..Self::default()
        };
        if stored.record.bound().is_some() {
            // With a single id, nothing has been replaced or is about to be.
            let ids = stored.record.targets();
            for id in ids.iter().map(|it| it.id()).filter(|_| ids.len() > 1) {
                let user = txn.lookup(&credential_users(id), 1).await?.pop();
                (inputs.credential_users)
                    .extend(user.map(|user| (id.to_owned(), user.to_string())));
            }
        }
        let target = inputs
            .live()
            .map(|live| &live.target)
            .or_else(|| stored.record.targets().pop());
        if let Some(target) = target.cloned() {
            if let Some(holder) = stored.object.metadata.annotations.get(HOLDER_ANNOTATION) {
                let broker = txn
                    .get::<Broker>(&ObjectKey::server_wide(&target.broker))
                    .await?;
                let is_driver = broker.is_some_and(|it| it.object.spec.driver_scheme().is_some());
                inputs.holder = is_driver.then(|| holder.clone());
            }
            let class = txn.class_by_id(&target.broker, &target.service_id).await?;
            inputs.can_fetch = class.is_some_and(|class| class.object.spec.bindings_retrievable);
            inputs.plan = txn
                .plan_by_id(&target.broker, &target.service_id, &target.plan_id)
                .await?;
        }
        Ok(inputs)
    }

    pub fn live(&self) -> Option<&Live> {
        self.instance.as_ref()?.record.live()
    }

    /// Gives `target` the plan that its instance has moved to since the bind.
    pub fn follow_plan(&self, target: &mut Target) {
        if let Some(live) = self
            .live()
            .filter(|live| live.target.instance_id == target.instance_id)
        {
            target.plan_id.clone_from(&live.target.plan_id);
        }
    }

    /// The instance, if it can be bound now. Its record is asked, since anyone with the right may write status.
    pub fn instance(&self, spec: &ServiceBindingSpec) -> Result<&Live, Decision> {
        let why = match (&self.instance, self.live()) {
            (None, _) => "does not exist; create it",
            (Some(instance), _) if instance.object.metadata.is_deleting() => "is being deleted",
            (_, Some(live)) if live.is_ready() => return Ok(live),
            _ if !spec.instance_ref.namespace.is_empty() => "is not ready",
            _ => "is not ready; its status says why",
        };
        Err(Decision::waiting(
            LifecycleReason::WaitingForInstance,
            format!("instance {:?} {why}", spec.instance_ref.name),
        ))
    }
}
