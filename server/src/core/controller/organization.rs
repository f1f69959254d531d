//! The server's `organization_guid`. Brokers may name things after it for ever, so it is made once.

use uuid::Uuid;

use crate::{
    core::{access::Actor, objects::keys, registry::Registry},
    support::{
        error::{Error, Result},
        ids::new_uuid,
    },
};

/// The stored id, which is made if there is none yet.
pub async fn organization_guid(registry: &Registry) -> Result<Uuid> {
    let key = &keys::server_fact("organization-guid");
    registry
        .transact(&Actor::server(), |writer| async move {
            if let Some(entry) = writer.raw().get(key).await? {
                return Uuid::try_parse_ascii(&entry.value).map_err(Error::internal);
            }
            let guid = new_uuid();
            writer.raw().put(key.as_str(), guid.to_string().into());
            Ok(guid)
        })
        .await
}
