//! From a token to an actor, and keeping that true for as long as a request stays open.

use sutler_api::{Account, Kind, ServiceBinding, Timestamp};

use super::tokens::{self, PresentedToken, TokenHash};
use crate::{
    core::{access::Actor, objects::ObjectRef, registry::Registry},
    support::error::{Error, Refused, Result},
};

pub struct Authenticator {
    registry: Registry,
    first_admin: TokenHash,
}

/// An actor, and the token that it stands on.
#[derive(Clone)]
pub struct Session {
    pub actor: Actor,
    /// `None` for the first admin token, which holds for as long as the server runs.
    credential: Option<Credential>,
}

#[derive(Clone)]
struct Credential {
    token: PresentedToken,
    /// The store key of the token's Account or binding.
    owner: String,
    expires_at: Option<Timestamp>,
}

impl Authenticator {
    pub fn new(registry: Registry, first_admin: TokenHash) -> Self {
        Self {
            registry,
            first_admin,
        }
    }

    pub async fn authenticate(&self, token: &str) -> Result<Session> {
        let hash = TokenHash::of(token);
        if hash == self.first_admin {
            return Ok(Session {
                actor: Actor::first_admin(),
                credential: None,
            });
        }
        self.look_up(PresentedToken::new(token, hash).ok_or_else(unknown_token)?)
            .await
    }

    /// The session's actor as it stands now, or a refusal if its token no longer works.
    pub async fn recheck(&self, session: &Session) -> Result<Actor> {
        let Some(credential) = &session.credential else {
            return Ok(session.actor.clone());
        };
        let mut actor = self.look_up(credential.token.clone()).await?.actor;
        actor
            .author
            .request_id
            .clone_from(&session.actor.author.request_id);
        Ok(actor)
    }

    /// Resolves, with the reason, once the token stops working or its actor fails `still_allowed`.
    pub async fn until_revoked(
        &self,
        session: &Session,
        still_allowed: impl Fn(&Actor) -> Result<()> + Sync,
    ) -> Error {
        let Some(credential) = &session.credential else {
            return std::future::pending().await;
        };
        let (store, clock) = (self.registry.store(), self.registry.clock());
        let until_something_changes = || async {
            let revision = store.snapshot().await?.revision();
            let mut token = store.watch(&credential.token.store_key, revision).await?;
            let mut owner = store.watch(&credential.owner, revision).await?;
            still_allowed(&self.recheck(session).await?)?;
            tokio::select! {
                _ = token.next() => {}
                _ = owner.next() => {}
                () = clock.sleep_until(credential.expires_at.unwrap_or(Timestamp::MAX)) => {}
            }
            Ok(())
        };
        loop {
            if let Err(reason) = until_something_changes().await {
                return reason;
            }
        }
    }

    async fn look_up(&self, token: PresentedToken) -> Result<Session> {
        let view = self.registry.view().await?;
        let held = tokens::verify(&view, &token)
            .await?
            .ok_or_else(unknown_token)?;
        let ObjectRef { kind, key } = ObjectRef::parse(&held.owner).ok_or_else(unknown_token)?;
        let actor = if kind == Account::INFO {
            view.get::<Account>(&key)
                .await?
                .map(|account| Actor::account(&account.object))
        } else {
            let binding = view.get::<ServiceBinding>(&key).await?;
            binding.map(|binding| Actor::application(key, &binding.object.metadata.uid))
        };
        let credential = Credential {
            token,
            owner: held.owner,
            expires_at: held.expires_at,
        };
        Ok(Session {
            actor: actor.ok_or_else(unknown_token)?,
            credential: Some(credential),
        })
    }
}

fn unknown_token() -> Error {
    Error::refused(
        Refused::Unauthorized,
        "the token is unknown, revoked or expired; ask an admin for another",
    )
}
