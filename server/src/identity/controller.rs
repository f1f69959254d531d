//! Keeps each provider's keys fresh, so that one which the issuer withdraws stops working.

use std::time::Duration;

use async_trait::async_trait;
use sutler_api::{Condition, IdentityProvider, IdentityProviderReason as Reason, Kind};

use super::{
    discovery::{Discovered, Failure, discover},
    record::Provider,
};
use crate::{
    core::{
        access::Actor,
        admission::Writer,
        controller::{Controller, Gate, Pass, Requeue, StatusSummary},
        objects::keys,
        registry::Registry,
    },
    osb::{Outcome, Request, Transport},
    support::{clock, error::Result},
};

const REFETCH_INTERVAL: Duration = Duration::from_mins(5);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(1);

pub struct ProviderController;

#[async_trait]
impl Controller for ProviderController {
    type Kind = IdentityProvider;

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        let view = pass.registry().view().await?;
        let provider = view.get::<IdentityProvider>(pass.key()).await?;
        drop(view);
        let Some(provider) = provider.filter(|it| it.is_live()) else {
            return Ok(Requeue::OnChange);
        };
        pass.release_worker();
        let found = discover(&Gated(pass.gate()), &provider.object.spec).await;
        store_discovery(pass.registry(), &provider, &found, true).await?;

        // The longer an outage has lasted, the longer the pause.
        let conditions = &provider.object.status.conditions;
        let outage = (conditions.get(Condition::READY))
            .filter(|_| !conditions.is_true(Condition::READY))
            .and_then(|ready| ready.last_transition_time)
            .map_or(Duration::ZERO, |since| clock::between(since, pass.now()));
        let retry = &pass.settings().retry;
        let pause = match found {
            Ok(_) => REFETCH_INTERVAL,
            Err(_) => (outage.clamp(retry.min, retry.max)).min(LONGEST_RETRY_PAUSE),
        };
        Ok(Requeue::At(clock::after(pass.now(), pause)))
    }
}

struct Gated<'a>(&'a Gate);

#[async_trait]
impl Transport for Gated<'_> {
    async fn send(&self, request: Request) -> Outcome {
        // Without the lease, nothing can be stored either.
        (self.0.send(request).await).unwrap_or_else(|lost| Outcome::NoAnswer(lost.to_string()))
    }
}

/// Stores what a fetch for `asked` found, unless the spec has changed or another fetch was stored since.
/// A failure leaves the keys as they were.
pub async fn store_discovery(
    registry: &Registry,
    asked: &Provider,
    found: &Result<Discovered, Failure>,
    is_own_pass: bool,
) -> Result<()> {
    let key = &asked.object.key();
    let work = |writer: Writer| async move {
        let stored = writer.get::<IdentityProvider>(key).await?;
        let Some(stored) =
            stored.filter(|it| it.object.spec == asked.object.spec && it.record == asked.record)
        else {
            return Ok(());
        };
        let mut provider = Provider::clone(&stored);
        provider.record.discovered = found.as_ref().ok().or(stored.discovered()).cloned();
        let held = provider.record.discovered.iter().flat_map(|it| &it.keys);
        let has_keys = held.clone().next().is_some();
        let summary = match found {
            Ok(_) if has_keys => {
                StatusSummary::current(Reason::Discovered, "The issuer's keys are known.")
            }
            Ok(_) => StatusSummary::reconciling(
                false,
                Reason::DiscoveryUnusable,
                "the issuer publishes no RSA, EC or Ed25519 signing key",
            ),
            Err(Failure { reason, message }) if has_keys => StatusSummary::reconciling(
                false,
                *reason,
                format!("{message}; the keys that were last fetched still work"),
            ),
            Err(Failure { reason, message }) => StatusSummary::reconciling(false, *reason, message),
        };
        let IdentityProvider {
            metadata, status, ..
        } = &mut provider.object;
        status.key_ids = held.filter_map(|it| it.common.key_id.clone()).collect();
        summary.apply(status, metadata.generation, writer.now());
        if is_own_pass {
            (writer.raw()).mark_echo(keys::object(IdentityProvider::INFO, key));
        }
        writer.save(provider).await.map(drop)
    };
    registry.transact(&Actor::server(), work).await
}
