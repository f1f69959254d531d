//! JWTs as bearer tokens.

use std::sync::Arc;

use async_trait::async_trait;
use sutler_store::Revision;

use super::{
    issuers::{Accepted, Issuers, Source},
    jwt::has_jwt_form,
    record::PROVIDERS,
};
use crate::{
    core::{
        access::Actor,
        http::{Authenticator, Credential, Session},
        registry::Registry,
    },
    support::{
        clock::by_server,
        error::{Refused, Result},
    },
};

pub struct JwtAuthenticator<A> {
    pub issuers: Arc<Issuers>,
    /// Judges every other kind of token.
    pub others: A,
}

#[async_trait]
impl<A: Authenticator> Authenticator for JwtAuthenticator<A> {
    async fn authenticate(&self, registry: &Registry, token: &str) -> Result<Session> {
        if !has_jwt_form(token) {
            return self.others.authenticate(registry, token).await;
        }
        let accepted = match self.issuers.recall(registry, token).await? {
            Some(accepted) => accepted,
            // The first admin token is any text, so it may have two dots too.
            None => match self.others.authenticate(registry, token).await {
                Err(error) if error.refusal() == Some(Refused::Unauthorized) => {
                    self.issuers.check(registry, token, Source::Caller).await?
                }
                other => return other,
            },
        };
        Ok(Session {
            actor: accepted.actor.clone(),
            credential: Some(Box::new(Jwt {
                issuers: self.issuers.clone(),
                accepted,
            })),
        })
    }
}

struct Jwt {
    issuers: Arc<Issuers>,
    accepted: Arc<Accepted>,
}

#[async_trait]
impl Credential for Jwt {
    async fn actor(&self, registry: &Registry) -> Result<Actor> {
        let token = &self.accepted.token;
        let accepted = match self.issuers.recall(registry, token).await? {
            Some(accepted) => accepted,
            None => self.issuers.check(registry, token, Source::Caller).await?,
        };
        Ok(accepted.actor.clone())
    }

    async fn changed_since(&self, registry: &Registry, revision: Revision) -> Result<()> {
        let mut providers = registry.store().watch(PROVIDERS, revision).await?;
        let clock = registry.clock();
        tokio::select! {
            _ = providers.next() => {}
            () = clock.sleep_until(by_server(self.accepted.expires_at)) => {}
        }
        Ok(())
    }
}
