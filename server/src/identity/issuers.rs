//! One replica's dealings with issuers: the tokens that it has checked, and fetches that cannot wait.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use sutler_api::{IdentityProvider, Timestamp};
use sutler_store::Revision;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::{
    claims,
    controller::store_discovery,
    discovery::{Discovered, discover},
    jwt::Unverified,
    record::{PROVIDERS, Provider},
};
use crate::{
    core::{access::Actor, registry::Registry},
    osb::Transport,
    support::error::{Error, Refused, Result},
};

/// The least time between two fetches that tokens cause, for each provider.
const REFETCH_PAUSE: Duration = Duration::from_secs(5);
const CACHED_TOKENS: usize = 1024;
const CACHED_TOKEN_BYTES: u64 = 8 << 20;
const MOST_LOGIN_CALLS: usize = 16;

/// Who handed a token over.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Caller,
    /// To refuse its token for a key that is only late would waste a code or a refresh token.
    Issuer,
}

/// What a call to an issuer is for. Each has its own bound, so that a flood of new logins stops no refresh.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LoginCall {
    DeviceCode,
    Tokens,
    Logout,
}

/// A token that passed every check.
pub struct Accepted {
    pub token: Arc<str>,
    pub actor: Actor,
    pub expires_at: Timestamp,
    /// The state of the providers that it was checked against.
    stamp: Option<Revision>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Arc<str>, Arc<Accepted>> for ByLength {
    fn weight(&self, token: &Arc<str>, _: &Arc<Accepted>) -> u64 {
        token.len() as u64
    }
}

/// When the last fetch ended. It is locked during one, so that the others wait for its result.
type LastFetch = Arc<tokio::sync::Mutex<Option<Instant>>>;

pub struct Issuers {
    /// Not behind the lease's gate: every replica needs it, and no call changes anything of Sutler's.
    pub(super) transport: Arc<dyn Transport>,
    /// Bounds the calls that those without a token can cause, by the provider's uid.
    login_calls: Mutex<HashMap<(String, LoginCall), Arc<Semaphore>>>,
    accepted: LazyLock<Cache<Arc<str>, Arc<Accepted>, ByLength>>,
    last_fetches: Mutex<HashMap<String, LastFetch>>,
}

impl Issuers {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self {
            transport,
            login_calls: Mutex::default(),
            accepted: LazyLock::new(|| {
                Cache::with_weighter(CACHED_TOKENS, CACHED_TOKEN_BYTES, ByLength)
            }),
            last_fetches: Mutex::default(),
        }
    }

    /// Leave to call the provider's issuer, unless too many such calls are under way.
    pub(super) fn permit(
        &self,
        provider: &Provider,
        call: LoginCall,
    ) -> Result<OwnedSemaphorePermit> {
        let uid = provider.object.metadata.uid.clone();
        let new = || Arc::new(Semaphore::new(MOST_LOGIN_CALLS));
        let calls = self
            .login_calls
            .lock()
            .entry((uid, call))
            .or_insert_with(new)
            .clone();
        calls.try_acquire_owned().map_err(|_| {
            Error::refused(
                Refused::TooManyRequests,
                "too many are signing in; try again",
            )
        })
    }

    /// The token, if it was accepted before and neither time nor a provider has changed that.
    pub(super) async fn recall(
        &self,
        registry: &Registry,
        token: &str,
    ) -> Result<Option<Arc<Accepted>>> {
        let Some(known) = self.accepted.get(token) else {
            return Ok(None);
        };
        let stamp = registry.store().begin().await?.stamp(PROVIDERS);
        let holds = stamp.is_some() && stamp == known.stamp;
        Ok((holds && Timestamp::now() < known.expires_at).then_some(known))
    }

    /// Makes every check.
    pub(super) async fn check(
        &self,
        registry: &Registry,
        token: &str,
        source: Source,
    ) -> Result<Arc<Accepted>> {
        let unverified = Unverified::read(token)?;
        let (mut may_refetch, mut unstored) = (true, None);
        loop {
            let view = registry.view().await?;
            // The issuer's times are the world's, which the server's own may be ahead of.
            let (stamp, now) = (view.raw().stamp(PROVIDERS), Timestamp::now());
            let providers = view.all::<IdentityProvider>().await?;
            drop(view);
            let provider = unverified.provider(&providers)?;
            let with_fetched_keys = unstored.take().map(|found| {
                let mut provider = Provider::clone(provider);
                provider.record.discovered = Some(found);
                provider
            });
            let provider = with_fetched_keys.as_ref().unwrap_or(&**provider);
            let verified = match unverified.verify(provider, now) {
                Err(rejection) if may_refetch && rejection.may_be_for_stale_keys() => {
                    may_refetch = false;
                    unstored = self.refetch(registry, provider, source).await;
                    continue;
                }
                verified => verified?,
            };
            let accepted = Arc::new(Accepted {
                token: token.into(),
                actor: claims::actor(&provider.object, &verified.claims)?,
                expires_at: verified.expires_at,
                stamp,
            });
            (self.accepted).insert(accepted.token.clone(), accepted.clone());
            return Ok(accepted);
        }
    }

    /// Fetches and stores the provider's keys, unless a caller asks for it too soon after the last time.
    /// Gives what it could not store, as on a full disk, when an admin must still be able to sign in.
    async fn refetch(
        &self,
        registry: &Registry,
        provider: &Provider,
        source: Source,
    ) -> Option<Discovered> {
        let uid = provider.object.metadata.uid.clone();
        let last_fetch = self.last_fetches.lock().entry(uid).or_default().clone();
        let mut last_fetch = last_fetch.lock().await;
        if source == Source::Caller && last_fetch.is_some_and(|at| at.elapsed() < REFETCH_PAUSE) {
            return None;
        }
        // A request that is dropped midway counts too.
        *last_fetch = Some(Instant::now());
        let found = discover(&*self.transport, &provider.object.spec).await;
        *last_fetch = Some(Instant::now());
        let error = store_discovery(registry, provider, &found, false)
            .await
            .err()?;
        tracing::warn!(provider = provider.name(), %error, "could not store the issuer's keys");
        found.ok()
    }
}
