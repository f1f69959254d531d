//! Who is calling, and keeping that true for as long as a request stays open.

use async_trait::async_trait;
use sutler_store::Revision;

use crate::{
    core::{access::Actor, registry::Registry},
    support::error::{Error, Result},
};

#[async_trait]
pub trait Authenticator: Send + Sync {
    async fn authenticate(&self, registry: &Registry, token: &str) -> Result<Session>;
}

/// What a caller showed, if it can expire or be revoked.
#[async_trait]
pub trait Credential: Send + Sync {
    /// The actor as it stands now, or a refusal if the credential no longer works.
    async fn actor(&self, registry: &Registry) -> Result<Actor>;

    /// Returns once [`Self::actor`] may give something other than it did at `revision`.
    async fn changed_since(&self, registry: &Registry, revision: Revision) -> Result<()>;
}

pub struct Session {
    pub actor: Actor,
    /// `None` if the actor stays as it is for as long as the server runs.
    pub credential: Option<Box<dyn Credential>>,
}

impl Session {
    /// The actor as it stands now, or a refusal if its token no longer works.
    pub async fn recheck(&self, registry: &Registry) -> Result<Actor> {
        match &self.credential {
            Some(credential) => credential.actor(registry).await,
            None => Ok(self.actor.clone()),
        }
    }

    /// Resolves, with the reason, once the token stops working or its actor fails `still_allowed`.
    pub async fn until_revoked(
        &self,
        registry: &Registry,
        still_allowed: impl Fn(&Actor) -> Result<()> + Sync,
    ) -> Error {
        let Some(credential) = &self.credential else {
            return std::future::pending().await;
        };
        let until_something_changes = || async {
            let revision = registry.store().snapshot().await?.revision();
            still_allowed(&credential.actor(registry).await?)?;
            credential.changed_since(registry, revision).await
        };
        loop {
            if let Err(reason) = until_something_changes().await {
                return reason;
            }
        }
    }
}
