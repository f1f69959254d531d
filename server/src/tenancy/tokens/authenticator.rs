//! From a token to the actor that holds it.

use async_trait::async_trait;
use sutler_api::{Account, Kind, ServiceBinding, Timestamp};
use sutler_store::Revision;

use super::{PresentedToken, StoredToken, TokenHash, verify};
use crate::{
    core::{
        access::Actor,
        http::{Authenticator, Credential, Session},
        objects::ObjectRef,
        registry::Registry,
    },
    support::error::{Error, Refused, Result},
};

pub struct TokenAuthenticator {
    pub first_admin: TokenHash,
}

#[async_trait]
impl Authenticator for TokenAuthenticator {
    async fn authenticate(&self, registry: &Registry, token: &str) -> Result<Session> {
        let hash = TokenHash::of(token);
        if hash == self.first_admin {
            return Ok(Session {
                actor: Actor::first_admin(),
                credential: None,
            });
        }
        let presented = PresentedToken::new(token, hash).ok_or_else(unknown_token)?;
        let (mut actor, stored) = look_up(registry, &presented).await?;
        actor.token_key = Some(presented.store_key.clone());
        Ok(Session {
            actor,
            credential: Some(Box::new(VerifiedToken { presented, stored })),
        })
    }
}

struct VerifiedToken {
    presented: PresentedToken,
    stored: StoredToken,
}

#[async_trait]
impl Credential for VerifiedToken {
    async fn actor(&self, registry: &Registry) -> Result<Actor> {
        Ok(look_up(registry, &self.presented).await?.0)
    }

    async fn changed_since(&self, registry: &Registry, revision: Revision) -> Result<()> {
        let (store, clock) = (registry.store(), registry.clock());
        let mut token = store.watch(&self.presented.store_key, revision).await?;
        let mut owner = store.watch(&self.stored.owner, revision).await?;
        tokio::select! {
            _ = token.next() => {}
            _ = owner.next() => {}
            () = clock.sleep_until(self.stored.expires_at.unwrap_or(Timestamp::MAX)) => {}
        }
        Ok(())
    }
}

async fn look_up(registry: &Registry, token: &PresentedToken) -> Result<(Actor, StoredToken)> {
    let view = registry.view().await?;
    let stored = verify(&view, token).await?.ok_or_else(unknown_token)?;
    let ObjectRef { kind, key } = ObjectRef::parse(&stored.owner).ok_or_else(unknown_token)?;
    let actor = if kind == Account::INFO {
        let account = view.get::<Account>(&key).await?;
        account.map(|account| Actor::account(&account.object))
    } else {
        let binding = view.get::<ServiceBinding>(&key).await?;
        binding.map(|binding| Actor::application(key, &binding.object.metadata.uid))
    };
    Ok((actor.ok_or_else(unknown_token)?, stored))
}

pub(super) fn unknown_token() -> Error {
    Error::refused(
        Refused::Unauthorized,
        "the token is unknown, revoked or expired; ask an admin for another",
    )
}
