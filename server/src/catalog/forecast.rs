//! Asks a driver what a request would do. It only reads, so any replica may ask.

use std::time::Duration;

use sutler_api::{Broker, JsonObject, ObjectKey, Secret};
use uuid::Uuid;

use super::{driver_host::DriverHost, record};
use crate::{
    core::{registry::Registry, share::work},
    drivers::{Config, DriverBroker, Failure, Forecast},
    osb::BrokerRequest,
    support::error::Result,
};

/// The command line waits 90 seconds for a reply.
const LONGEST_FORECAST: Duration = Duration::from_secs(80);

/// `None` for a broker that cannot tell.
pub async fn forecast(
    registry: &Registry,
    server_id: Uuid,
    request: &BrokerRequest,
) -> Result<Option<Result<Forecast, Failure>>> {
    let (view, name) = (registry.view().await?, &request.target.broker);
    let broker = view.get::<Broker>(&ObjectKey::server_wide(name)).await?;
    let Some(broker) = broker.filter(|it| it.object.spec.driver_scheme().is_some()) else {
        return Ok(None);
    };
    let secret = match record::auth_secret(&broker.object) {
        Some(key) => (view.get::<Secret>(&key).await?).map(|it| it.object.values.clone()),
        None => Some(JsonObject::new()),
    };
    drop(view);
    let driver = secret.and_then(|secret| {
        let config = Config {
            name,
            host: &DriverHost::read_only(registry),
            spec: &broker.object.spec,
            secret: &secret,
            server_id,
            timeout: LONGEST_FORECAST,
        };
        DriverBroker::open(&config).ok()
    });
    // The Broker's own status says why it cannot be used.
    let Some(driver) = driver else {
        return Ok(None);
    };
    work::pause();
    let told = tokio::time::timeout(LONGEST_FORECAST, driver.forecast(request)).await;
    work::proceed().await;
    let too_slow = |_| {
        Err(Failure::Busy(format!(
            "it took more than {LONGEST_FORECAST:?}"
        )))
    };
    Ok(told.unwrap_or_else(too_slow).transpose())
}
