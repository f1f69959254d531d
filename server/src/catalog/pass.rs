//! How a controller gets a client for a Broker.

use sutler_api::BrokerSpec;

use super::client::BrokerClient;
use crate::{core::controller::Pass, support::error::Result};

impl Pass {
    /// A client that holds one of the broker's slots until it is dropped. `None` as for [`Self::take_slot`].
    pub async fn broker(&self, name: &str) -> Result<Option<BrokerClient>> {
        let client = self.client_without_slot(name).await?;
        let limit = client.broker().map_or_else(
            || BrokerSpec::default().max_concurrent_requests,
            |broker| broker.object.spec.max_concurrent_requests,
        );
        Ok(self.take_slot(name, limit).map(|slot| client.holding(slot)))
    }

    /// A client that takes no slot.
    pub async fn client_without_slot(&self, name: &str) -> Result<BrokerClient> {
        let view = self.registry().view().await?;
        BrokerClient::open(self, &view, name).await
    }
}
