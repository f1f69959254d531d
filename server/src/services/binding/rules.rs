//! The admission rules of a ServiceBinding.

use std::collections::BTreeSet;

use async_trait::async_trait;
use sutler_api::{
    CauseReason, JsonObject, Kind, ObjectKey, SchemaUse, Secret, ServiceBinding, ServiceInstance,
    Timestamp, names::HOLDER_ANNOTATION,
};

use super::record::{BindingRecord, owner_of};
use crate::{
    catalog::record::CatalogChoice,
    core::{
        admission::{DeleteOptions, Rules, SpecField, SpecFields, Write, Writer},
        objects::{Stored, Txn},
    },
    services::{
        instance::record::Live,
        operation::rules::{ManagementFields, check_id_is_free},
        orphan::rules::{forced_by, take_over},
        parameters::{Parameters, check_schema, missing_secret},
        sharing,
    },
    support::error::{Error, Refused, Result},
};

#[async_trait]
impl Rules for ServiceBinding {
    const NEEDS_CLEANUP: bool = true;
    const SPEC_FIELDS: SpecFields = &[
        ("secretName", SpecField::Kept),
        ("externalID", SpecField::Kept),
        ("rotationRequests", SpecField::Counter),
        ("managementPolicies", SpecField::Control),
        ("revokedBelow", SpecField::Counter),
        ("expiresAt", SpecField::Standing),
    ];

    fn expires_at(&self) -> Option<Timestamp> {
        self.spec.expires_at
    }

    fn admin_only_changes(&self, old: Option<&Self>) -> Vec<&'static str> {
        management_fields(self).changes_from(old.map(management_fields))
    }

    async fn apply_defaults(write: &mut Write<Self>) -> Result<()> {
        let binding = &mut write.new.object;
        binding.spec.management_policies = management_fields(binding).settled_policies();
        if binding.spec.secret_name.is_empty() {
            binding.spec.secret_name.clone_from(&binding.metadata.name);
        }
        sharing::force_parameters(write).await
    }

    fn validate(write: &mut Write<Self>) {
        let Some(old) = &write.old else { return };
        let (old, new, faults) = (&old.object.spec, &write.new.object.spec, &mut write.faults);
        faults.fixed("spec.instanceRef", &old.instance_ref, &new.instance_ref);
        faults.fixed("spec.parameters", &old.parameters, &new.parameters);
        faults.fixed(
            "spec.parametersFrom",
            &old.parameters_from,
            &new.parameters_from,
        );
        faults.fixed("spec.secretName", &old.secret_name, &new.secret_name);
        faults.fixed("spec.externalID", &old.external_id, &new.external_id);
    }

    async fn check_references(write: &mut Write<Self>) -> Result<()> {
        check_sources(write).await?;
        if write.old.is_some() {
            return Ok(());
        }
        if let Some(id) = &write.new.object.spec.external_id {
            check_id_is_free(&write.txn, true, id, &mut write.faults).await?;
        }
        check_against_instance(write).await?;
        check_secret_name_is_free(write).await
    }

    async fn stage_consequences(write: &mut Write<Self>) -> Result<()> {
        check_holder(write)?;
        if write.abandons_cleanup() {
            let owed = write
                .new
                .record
                .deletions(&forced_by(write), write.txn.now());
            take_over(write, &write.new.object.spec.management_policies, owed).await?;
            write.new.record = BindingRecord::Released { was_unbound: false };
        }
        let secret = secret_key(&write.new.object);
        if write.removes() && write.txn.get::<Secret>(&secret).await?.is_some() {
            Writer::following(write)
                .delete::<Secret>(&secret, DeleteOptions::default())
                .await?;
        }
        Ok(())
    }
}

fn management_fields(binding: &ServiceBinding) -> ManagementFields<'_> {
    ManagementFields {
        external_id: &binding.spec.external_id,
        policies: &binding.spec.management_policies,
    }
}

fn secret_key(binding: &ServiceBinding) -> ObjectKey {
    binding.key().sibling(&binding.spec.secret_name)
}

/// A login is named after its holder, so nobody may name another.
fn check_holder(write: &Write<ServiceBinding>) -> Result<()> {
    let holder =
        |binding: &ServiceBinding| binding.metadata.annotations.get(HOLDER_ANNOTATION).cloned();
    let message = match (write.old_object().map(holder), holder(&write.new.object)) {
        (None, Some(new)) if new != write.actor.name() => {
            format!(
                "must be your own name, {:?}, or be left out",
                write.actor.name()
            )
        }
        (Some(old), new) if old != new => "is fixed; create another binding".to_owned(),
        _ => return Ok(()),
    };
    let field = format!("metadata.annotations.{HOLDER_ANNOTATION}");
    Err(Error::because(
        Refused::Invalid,
        &field,
        CauseReason::Invalid,
        message,
    ))
}

/// The class, and the plan that a bind would be sent for now.
async fn choice_of(txn: &Txn, instance: &Stored<ServiceInstance>) -> Result<CatalogChoice> {
    let (broker, resolved) = (&instance.object.spec.broker, &instance.object.spec.resolved);
    let plan_id = instance
        .record
        .applied_plan_id()
        .unwrap_or(&resolved.plan_id);
    CatalogChoice::find(txn, broker, &resolved.class_id, plan_id).await
}

async fn check_against_instance(write: &mut Write<ServiceBinding>) -> Result<()> {
    let instance = sharing::instance_of(&write.txn, &write.new.object).await?;
    let ServiceBinding { metadata, spec, .. } = &write.new.object;
    let secrets = write
        .txn
        .secret_values(&metadata.namespace, spec.source_secrets().collect())
        .await?;
    let parameters = Parameters::merge(
        &JsonObject::new(),
        &spec.parameters,
        &spec.parameters_from,
        &secrets,
    )
    .map_err(|causes| write.faults.extend(causes));
    let name = &spec.instance_ref.name;
    let uses_share = write.new.object.uses_share();
    let Some(instance) = instance else {
        if uses_share {
            // The same words whether or not it exists.
            let message = format!(
                "no instance {} is shared with namespace {}; ask its owners to add that to its spec.sharedWith",
                write.new.object.instance_key(),
                metadata.namespace
            );
            write
                .faults
                .add("spec.instanceRef", CauseReason::NotFound, message);
            return Ok(());
        }
        write.warnings.push(format!(
            "instance {name:?} does not exist; the binding waits for it"
        ));
        return Ok(());
    };
    if instance.object.metadata.is_deleting() {
        return Err(Error::conflict(
            "spec.instanceRef",
            CauseReason::Deleting,
            format!("instance {name:?} is being deleted"),
        ));
    }
    if !instance.record.live().is_some_and(Live::is_ready) {
        write.warnings.push(format!(
            "instance {name:?} is not ready; the binding waits for it"
        ));
    }
    let CatalogChoice { class, plan } = choice_of(&write.txn, &instance).await?;
    match (plan.as_ref().map(|plan| &plan.object.spec), parameters) {
        (Some(plan), _) if !plan.bindable => {
            let message = format!(
                "plan {:?} of instance {name:?} allows no bindings",
                plan.external_name
            );
            write
                .faults
                .add("spec.instanceRef", CauseReason::NotBindable, message);
        }
        (Some(plan), Ok(parameters)) if spec.external_id.is_none() => {
            check_schema(
                plan,
                SchemaUse::Bind,
                parameters.revealed(),
                &mut write.faults,
            );
        }
        _ => {}
    }
    if uses_share && !sharing::is_shareable(class.as_deref()) {
        let message = "its broker no longer lets instances of this class be shared";
        write
            .faults
            .add("spec.instanceRef", CauseReason::NotBindable, message);
    }
    let can_fetch = class.is_some_and(|class| class.object.spec.bindings_retrievable);
    if spec.external_id.is_some() && spec.credentials_from.is_none() && !can_fetch {
        write
            .warnings
            .push("this class's bindings cannot be fetched; give spec.credentialsFrom".to_owned());
    }
    Ok(())
}

async fn check_secret_name_is_free(write: &Write<ServiceBinding>) -> Result<()> {
    let secret = secret_key(&write.new.object);
    let taken = match write.txn.lookup(&owner_of(&secret), 1).await?.first() {
        Some(owner) => format!("{owner} has reserved Secret {:?}", secret.name),
        None if write.txn.get::<Secret>(&secret).await?.is_some() => {
            format!("Secret {:?} exists already", secret.name)
        }
        None => return Ok(()),
    };
    Err(Error::conflict(
        "spec.secretName",
        CauseReason::AlreadyHeld,
        format!("{taken}; choose another secretName"),
    ))
}

/// The Secrets of `addKeysFrom` and `credentialsFrom` that this write newly names.
async fn check_sources(write: &mut Write<ServiceBinding>) -> Result<()> {
    let binding = &write.new.object;
    let known: BTreeSet<_> = write
        .old
        .iter()
        .flat_map(|old| copied_secrets(&old.object))
        .map(|(_, name)| name)
        .collect();
    for (field, name) in copied_secrets(binding).filter(|(_, name)| !known.contains(name)) {
        let source = binding.key().sibling(name);
        if leads_back(&write.txn, &source, &binding.spec.secret_name).await? {
            let message = format!(
                "Secret {name:?} is made from this binding's own; name another, or choose another secretName"
            );
            write
                .faults
                .invalid(format!("{field}.secretRef.name"), message);
        } else if write.txn.get::<Secret>(&source).await?.is_none()
            && write.txn.lookup(&owner_of(&source), 1).await?.is_empty()
        {
            write.faults.extend([missing_secret(&field, name)]);
        }
    }
    Ok(())
}

/// The Secrets whose values end up in the binding's own, each after the field that names it.
fn copied_secrets(binding: &ServiceBinding) -> impl Iterator<Item = (String, &str)> {
    let spec = &binding.spec;
    let adopted = spec.credentials_from.iter().map(|source| {
        (
            "spec.credentialsFrom".to_owned(),
            source.secret_ref.name.as_str(),
        )
    });
    adopted.chain(
        spec.added_secrets()
            .map(|(index, name)| (format!("spec.secretTransforms[{index}].addKeysFrom"), name)),
    )
}

/// Whether `source` is, or is copied from, the Secret `own`. Bindings in such a ring could rewrite each other for ever.
async fn leads_back(txn: &Txn, source: &ObjectKey, own: &str) -> Result<bool> {
    let (mut seen, mut open) = (BTreeSet::new(), vec![source.name.clone()]);
    while let Some(name) = open.pop() {
        if name == own {
            return Ok(true);
        }
        if seen.insert(name.clone()) {
            for owner in txn
                .find::<ServiceBinding>(&owner_of(&source.sibling(name)))
                .await?
            {
                open.extend(copied_secrets(&owner.object).map(|(_, name)| name.to_owned()));
            }
        }
    }
    Ok(false)
}
