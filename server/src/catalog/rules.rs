//! The admission rules of a Broker.

use async_trait::async_trait;
use sutler_api::{Broker, CauseReason, Kind, Secret, ServiceClass, ServicePlan};

use super::record;
use crate::{
    core::admission::{DeleteOptions, Rules, SpecField, SpecFields, Verb, Write, Writer},
    drivers,
    support::{
        certificates,
        error::{Error, Result},
    },
};

const MOST_USERS_NAMED: usize = 10;

#[async_trait]
impl Rules for Broker {
    const SPEC_FIELDS: SpecFields = &[("relistRequests", SpecField::Counter)];

    fn validate(write: &mut Write<Self>) {
        let bundle = write.new.object.spec.ca_bundle.as_deref();
        certificates::check_bundle("spec.caBundle", bundle, &mut write.faults);
        // A driver's faults would only repeat those that have been found.
        if write.faults.is_empty() {
            drivers::validate(&write.new.object.spec, &mut write.faults);
        }
    }

    async fn apply_defaults(write: &mut Write<Self>) -> Result<()> {
        write
            .new
            .object
            .spec
            .ca_bundle
            .take_if(|bundle| bundle.trim().is_empty());
        Ok(())
    }

    /// A missing Secret is no fault, so that the two can be applied in either order.
    async fn check_references(write: &mut Write<Self>) -> Result<()> {
        let Broker { metadata, spec, .. } = &write.new.object;
        if (write.old_object()).is_some_and(|old| !drivers::is_same_kind(&old.spec, spec))
            && !(write
                .txn
                .lookup(&record::broker_use(&metadata.name), 1)
                .await?)
                .is_empty()
        {
            let fault = "cannot change to another kind of server while the Broker has instances, which would be left behind; add another Broker";
            write.faults.invalid("spec.url", fault);
        }
        if write.faults.is_empty()
            && let Some(secret) = record::auth_secret(&write.new.object)
            && write.txn.get::<Secret>(&secret).await?.is_none()
        {
            let warning = format!("the Secret {secret} does not exist; the Broker waits for it");
            write.warnings.push(warning);
        }
        Ok(())
    }

    async fn check_deletion(write: &mut Write<Self>, _options: DeleteOptions) -> Result<()> {
        let name = &write.new.object.metadata.name;
        let users = write
            .txn
            .lookup(&record::broker_use(name), MOST_USERS_NAMED + 1)
            .await?;
        if users.is_empty() {
            return Ok(());
        }
        let mut named: Vec<_> = users
            .iter()
            .take(MOST_USERS_NAMED)
            .map(ToString::to_string)
            .collect();
        if users.len() > MOST_USERS_NAMED {
            named.push("and more".to_owned());
        }
        let message = format!(
            "Broker {name} is used by {}; delete them first",
            named.join(", ")
        );
        Err(Error::conflict("", CauseReason::InUse, message))
    }

    /// The catalog goes when deletion is asked for, so that nothing can start to use a Broker that a finalizer holds.
    async fn stage_consequences(write: &mut Write<Self>) -> Result<()> {
        if !matches!(write.verb, Verb::Delete(_)) {
            return Ok(());
        }
        let (writer, name) = (Writer::following(write), &write.new.object.metadata.name);
        let options = DeleteOptions::default();
        for plan in writer.plans_from(name).await? {
            writer
                .delete::<ServicePlan>(&plan.object.key(), options)
                .await?;
        }
        for class in writer.classes_from(name).await? {
            writer
                .delete::<ServiceClass>(&class.object.key(), options)
                .await?;
        }
        Ok(())
    }
}

// Classes and plans add no rules: only the server writes them, from a catalog that it has checked.
impl Rules for ServiceClass {}

impl Rules for ServicePlan {}
