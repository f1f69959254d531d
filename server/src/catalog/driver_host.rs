//! Lends drivers a sealed corner of the store, and the lease.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use sutler_store::Lease;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    core::{access::Actor, controller::Pass, registry::Registry},
    drivers::{Failure, Host},
    support::error::Error,
};

const RECORDS: &str = "d/";

pub struct DriverHost {
    registry: Registry,
    /// Without it, the driver only reads.
    lease: Option<Lease>,
    shutdown: CancellationToken,
    background: TaskTracker,
}

impl DriverHost {
    pub fn of_leader(pass: &Pass) -> Arc<dyn Host> {
        let leader = pass.leader();
        Arc::new(Self {
            registry: leader.registry.clone(),
            lease: Some(leader.gate.lease.clone()),
            shutdown: leader.shutdown.clone(),
            background: leader.background.clone(),
        })
    }

    /// For a preview, which any replica may serve.
    pub fn read_only(registry: &Registry) -> Arc<dyn Host> {
        Arc::new(Self {
            registry: registry.clone(),
            lease: None,
            shutdown: CancellationToken::new(),
            background: TaskTracker::new(),
        })
    }
}

fn unavailable(error: impl Into<Error>) -> Failure {
    Failure::Busy(format!("cannot use the store: {}", error.into()))
}

#[async_trait]
impl Host for DriverHost {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        let view = self.registry.view().await.map_err(unavailable)?;
        let entry = view.raw().get(&format!("{RECORDS}{key}")).await;
        (entry.map_err(unavailable)?)
            .map(|entry| view.codec().unseal(&entry).map_err(unavailable))
            .transpose()
    }

    async fn keys_under(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let view = self.registry.view().await.map_err(unavailable)?;
        let prefix = format!("{RECORDS}{prefix}");
        let entries = view.raw().scan(&prefix, usize::MAX).await;
        Ok((entries.map_err(unavailable)?.iter())
            .map(|entry| entry.key[RECORDS.len()..].to_owned())
            .collect())
    }

    async fn save(&self, key: &str, record: Option<&[u8]>) -> Result<(), Failure> {
        if self.lease.is_none() {
            return Err(Failure::Refused("a preview stores nothing".to_owned()));
        }
        let (key, server) = (&format!("{RECORDS}{key}"), Actor::server());
        let saved = self.registry.transact(&server, |writer| async move {
            match record {
                Some(record) => (writer.raw()).put(key.as_str(), writer.codec().seal(key, record)),
                None => writer.raw().delete(key.as_str()),
            }
            Ok(())
        });
        // A commit that seems to have failed may have been made.
        (saved.await).map_err(|error| Failure::Interrupted(format!("cannot save: {error}")))
    }

    fn time_left(&self) -> Duration {
        self.lease.as_ref().map_or(Duration::MAX, Lease::time_left)
    }

    fn shutdown(&self) -> &CancellationToken {
        &self.shutdown
    }

    fn spawn(&self, work: BoxFuture<'static, ()>) {
        let Some(lease) = self.lease.clone() else {
            return;
        };
        self.background.spawn(async move {
            tokio::select! {
                biased;
                () = lease.lost() => {}
                () = work => {}
            }
        });
    }
}
