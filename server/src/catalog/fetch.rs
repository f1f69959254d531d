//! Fetches a catalog, and turns each way of failing into words that say what to do.

use sutler_api::{BrokerReason, CatalogRestrictions};

use super::BrokerClient;
use crate::{
    osb::{Answer, Outcome, Redactor, catalog::Catalog},
    support::error::{Error, Result},
};

/// The catalog as far as the Broker's restrictions allow it, or why there is none. Redacted.
pub(super) type Fetched = Result<Catalog, (BrokerReason, String)>;

pub(super) async fn fetch(
    client: &BrokerClient,
    name: &str,
    restrictions: &CatalogRestrictions,
) -> Result<Fetched> {
    if let Some(fault) = client.auth_fault() {
        return Ok(Err((BrokerReason::AuthSecretUnusable, fault.to_owned())));
    }
    let redactor = client.redactor();
    let fetched = match client.fetch_catalog().await? {
        Outcome::NotReached(why) | Outcome::NoAnswer(why) => {
            Err((BrokerReason::BrokerUnreachable, redactor.clean(&why)))
        }
        Outcome::Answer(answer) if answer.status != 200 => {
            Err(refusal(&answer, &redactor, client.is_driver()))
        }
        Outcome::Answer(answer) => {
            let name = name.to_owned();
            // Megabytes of JSON and their schemas are too much work for an async thread.
            tokio::task::spawn_blocking(move || Catalog::parse(&name, &answer.body?))
                .await
                .map_err(Error::internal)?
                .map_err(|why| (BrokerReason::CatalogUnusable, why))
        }
    };
    Ok(fetched.map(|mut catalog| {
        restrict(&mut catalog, restrictions);
        catalog.warnings = catalog
            .warnings
            .iter()
            .map(|it| redactor.clean(it))
            .collect();
        catalog
    }))
}

fn refusal(answer: &Answer, redactor: &Redactor, is_driver: bool) -> (BrokerReason, String) {
    let (reason, cure) = match answer.status {
        401 | 403 => (
            BrokerReason::AuthenticationFailed,
            "; check the Secret that spec.auth names",
        ),
        300..=308 => (
            BrokerReason::CatalogRefused,
            "; redirects are not followed, so put the final address in spec.url",
        ),
        404 => (
            BrokerReason::CatalogRefused,
            "; check that spec.url ends just before /v2",
        ),
        412 => (
            BrokerReason::CatalogRefused,
            "; set spec.osbVersion to a version that it takes",
        ),
        _ => (BrokerReason::CatalogRefused, ""),
    };
    let body = answer.object().unwrap_or_default();
    let words = ["description", "error"]
        .iter()
        .find_map(|key| body.get(*key)?.as_str());
    if is_driver {
        return (reason, redactor.clean(words.unwrap_or_default()) + cure);
    }
    let words = words
        .map(|words| format!(". It said: {}", redactor.clean(words)))
        .unwrap_or_default();
    (
        reason,
        format!("the broker answered {}{cure}{words}", answer.status),
    )
}

fn restrict(catalog: &mut Catalog, restrictions: &CatalogRestrictions) {
    let (allows_class, allows_plan) = (restrictions.class_filter(), restrictions.plan_filter());
    catalog.services.retain_mut(|service| {
        service.plans.retain(&allows_plan);
        allows_class(&service.class) && !service.plans.is_empty()
    });
}
