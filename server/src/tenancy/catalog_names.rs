//! Finds the classes and plans that a Policy or Quota names and that no broker offers.
//!
//! They are no fault, since a limit is best in place before the Broker is.

use std::sync::Arc;

use sutler_api::{ServicePlan, nearest};

use crate::{
    core::objects::{Stored, Txn},
    support::error::Result,
};

pub struct CatalogNames(Vec<Arc<Stored<ServicePlan>>>);

impl CatalogNames {
    pub async fn read(txn: &Txn) -> Result<Self> {
        txn.all().await.map(Self)
    }

    pub fn unknown_class(&self, field: &str, name: &str) -> Option<String> {
        let known = self.0.iter().map(|plan| plan.object.spec.class.as_str());
        unknown(field, "class", name, known.collect())
    }

    /// Among the plans of `classes`, or of all if there are none.
    pub fn unknown_plan(&self, field: &str, name: &str, classes: &[String]) -> Option<String> {
        let known = (self.0.iter().map(|plan| &plan.object.spec))
            .filter(|plan| classes.is_empty() || classes.contains(&plan.class))
            .map(|plan| plan.external_name.as_str());
        let what = match classes {
            [] => "plan".to_owned(),
            classes => format!("{} plan", classes.join(" or ")),
        };
        unknown(field, &what, name, known.collect())
    }
}

fn unknown(field: &str, what: &str, name: &str, known: Vec<&str>) -> Option<String> {
    (!known.contains(&name)).then(|| {
        let cure = nearest(name, known).map(|it| format!("; did you mean {it:?}?"));
        format!(
            "{field}: no broker offers the {what} {name:?}, so this has no effect for now{}",
            cure.unwrap_or_default()
        )
    })
}
