//! What every request shares.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::http::Extensions;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{request_metrics::RequestMetrics, session::Authenticator};
use crate::{
    core::{access::Actor, registry::Registry},
    support::{
        error::{Error, Refused, Result},
        metrics::Metrics,
    },
};

#[derive(Clone, Copy)]
pub struct Limits {
    /// For a request's body to arrive.
    pub body_timeout: Duration,
    pub watches_per_account: usize,
    /// The longest life of a new token, and its default.
    pub longest_token_ttl: Option<Duration>,
}

pub struct App {
    pub registry: Registry,
    pub metrics: Metrics,
    pub limits: Limits,
    /// Ends watches and held replies, so that the server can drain.
    pub shutdown: CancellationToken,
    pub(super) authenticator: Box<dyn Authenticator>,
    pub(super) request_metrics: RequestMetrics,
    shared: Extensions,
    watch_slots: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl App {
    pub fn new(
        registry: Registry,
        authenticator: impl Authenticator + 'static,
        metrics: Metrics,
        limits: Limits,

        shutdown: CancellationToken,
    ) -> Self {
        Self {
            authenticator: Box::new(authenticator),
            request_metrics: RequestMetrics::new(&metrics),
            shared: Extensions::new(),
            watch_slots: Mutex::default(),
            registry,
            metrics,
            limits,
            shutdown,
        }
    }

    /// Gives a feature's routes something that they share, by its type.
    pub fn sharing<T: Send + Sync + 'static>(mut self, value: Arc<T>) -> Self {
        self.shared.insert(value);
        self
    }

    pub fn shared<T: Send + Sync + 'static>(&self) -> Result<&T> {
        let value = self.shared.get::<Arc<T>>().map(Arc::as_ref);
        value.ok_or_else(|| Error::internal(format!("there is no {}", std::any::type_name::<T>())))
    }

    /// One of the places that an account has for open watches.
    pub(super) fn watch_slot(&self, actor: &Actor) -> Result<OwnedSemaphorePermit> {
        let limit = self.limits.watches_per_account;
        let mut slots = self.watch_slots.lock();
        if !slots.contains_key(actor.name()) {
            slots.retain(|_, slots| Arc::strong_count(slots) > 1);
        }
        let own = slots
            .entry(actor.name().to_owned())
            .or_insert_with(|| Arc::new(Semaphore::new(limit)));
        own.clone().try_acquire_owned().map_err(|_| {
            Error::refused(
                Refused::TooManyRequests,
                format!("this account has its limit of {limit} watches open; close one"),
            )
        })
    }
}
