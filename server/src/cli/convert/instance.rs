//! ServiceInstance. Its twelve ways to pick a class and plan all become the catalog's names.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use sutler_api::{ObjectKey, ServiceInstance};

use super::{
    conversion::Conversion,
    export::{Entry, Export, Kind},
    managed,
    secrets::Secrets,
};
use crate::cli::output::text;

pub fn convert(
    conversion: &mut Conversion,
    export: &Export,
    secrets: &mut Secrets,
    manage: bool,
) -> Result<Value> {
    let entry = conversion.entry;
    let id = managed::adopted_id(conversion, "deprovisionStatus")?;
    let is_cluster_wide = |field: &String| field.starts_with("clusterService");
    let (prefix, namespace) = match entry.value["spec"].as_object() {
        Some(spec) if spec.keys().any(is_cluster_wide) => ("clusterService", ""),
        _ => ("service", entry.key.namespace.as_str()),
    };
    let catalog = Catalog {
        export,
        prefix,
        namespace,
    };

    let class = Choice::take(conversion, &format!("{prefix}Class"));
    let class_entry = catalog.find(Kind::Class, &class, None);
    let Some(class_name) = class.name(class_entry) else {
        bail!("its class has no external name in the input; export the classes and plans too");
    };
    let plan_name = catalog.plan_name(conversion, class_entry)?;

    let mut spec = managed::spec(conversion, secrets, id.as_deref(), manage)?;
    spec["class"] = json!(class_name);
    spec["plan"] = json!(plan_name);
    spec["broker"] = json!(class_entry.and_then(|class| catalog.broker_of(class)));
    conversion.finish::<ServiceInstance>(&entry.key, spec)
}

/// How a spec picks its class or plan.
#[derive(Default)]
struct Choice {
    object_name: Option<String>,
    external_id: Option<String>,
    external_name: Option<String>,
}

impl Choice {
    fn take(conversion: &mut Conversion, stem: &str) -> Self {
        let resolved = conversion.take(&format!("{stem}Ref"))["name"]
            .as_str()
            .map(str::to_owned);
        let mut take = |ending: &str| {
            Some(text(&conversion.take(&format!("{stem}{ending}")))).filter(|it| !it.is_empty())
        };
        Self {
            object_name: resolved.or(take("Name")),
            external_id: take("ExternalID"),
            external_name: take("ExternalName"),
        }
    }

    /// The catalog's present name wins, since an entry may have been renamed.
    fn name(&self, found: Option<&Entry>) -> Option<String> {
        let present = found.and_then(|entry| entry.value["spec"]["externalName"].as_str());
        present
            .map(str::to_owned)
            .or_else(|| self.external_name.clone())
    }
}

/// The classes and plans of one scope.
struct Catalog<'a> {
    export: &'a Export,
    /// What that scope's field names start with.
    prefix: &'a str,
    namespace: &'a str,
}

impl Catalog<'_> {
    fn find(&self, kind: Kind, choice: &Choice, class: Option<&Entry>) -> Option<&Entry> {
        if let Some(name) = &choice.object_name {
            return self.export.get(kind, ObjectKey::new(self.namespace, name));
        }
        let (field, wanted) = match &choice.external_id {
            Some(id) => ("externalID", id),
            None => ("externalName", choice.external_name.as_ref()?),
        };
        let class_ref = format!("{}ClassRef", self.prefix);
        let mut found = self.export.all(kind).filter(|entry| {
            let spec = &entry.value["spec"];
            entry.key.namespace == self.namespace
                && spec[field] == *wanted
                && class.is_none_or(|class| spec[&class_ref]["name"] == class.key.name)
        });
        found.next().filter(|_| found.next().is_none())
    }

    /// The plan that the broker has, or for a new instance the one asked for, if any.
    fn plan_name(
        &self,
        conversion: &mut Conversion,
        class: Option<&Entry>,
    ) -> Result<Option<String>> {
        let stem = format!("{}Plan", self.prefix);
        let name_of = |choice: &Choice| choice.name(self.find(Kind::Plan, choice, class));
        let asked = Choice::take(conversion, &stem);
        let properties = &conversion.entry.value["status"]["externalProperties"];
        let property = |ending: &str| {
            properties[format!("{stem}{ending}")]
                .as_str()
                .map(str::to_owned)
        };
        let accepted = Choice {
            external_id: property("ExternalID"),
            external_name: property("ExternalName"),
            ..Choice::default()
        };
        let (asked_name, accepted_name) = (name_of(&asked), name_of(&accepted));
        if let (Some(asked), Some(accepted)) = (&asked_name, &accepted_name)
            && asked != accepted
        {
            conversion.entry.report(format!(
                "the move to the plan {asked} was never accepted; {accepted} is carried over"
            ));
        }
        let name = accepted_name.or(asked_name);
        if name.is_none() && asked.object_name.or(asked.external_id).is_some() {
            bail!("its plan has no external name in the input; export the classes and plans too");
        }
        Ok(name)
    }

    fn broker_of(&self, class: &Entry) -> Option<String> {
        let name = class.value["spec"][format!("{}BrokerName", self.prefix)].as_str()?;
        Some(
            self.export
                .broker_name(&ObjectKey::new(self.namespace, name)),
        )
    }
}
